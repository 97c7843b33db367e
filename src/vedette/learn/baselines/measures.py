"""What is measured of each habit, and the limits that follow from the most seen."""

from vedette.graph import Array
from vedette.sources.network import habits
from vedette.sources.network.features import COLUMNS
from vedette.sources.network.habits import Habit

# A limit is the most ever seen, times the margin, plus what any device may do without notice.
_MARGIN = 3
ALLOWANCES = {
    "channel_flows_10s": 12,
    "channel_flows_100s": 24,
    "channel_open_100s": 24,
    "channel_packets_10s": 500,
    "client_bytes_10s": 200_000,
    "pair_ports_100s": 12,
    "src_service_hosts_100s": 16,
    "dst_flows_10s": 200,
    "new_server_bytes": 500_000,
    "arp_changes_100s": 2,
    "arp_unasked_100s": 10,
}
# A download is no anomaly, and neither are its acknowledgements.
_TCP_PACKETS, _DOWNLOAD_BYTES = 50_000, 1e12
MEASURES = [COLUMNS[name] for name in ALLOWANCES]


def limits_for(habit: Habit, most: Array) -> Array:
    own: dict[str, float] = dict(ALLOWANCES)
    if habit.may_be_tcp:
        own["channel_packets_10s"] = _TCP_PACKETS
    if habit.side == habits.TO_REMOTE:
        own["new_server_bytes"] = _DOWNLOAD_BYTES
    return _MARGIN * most + [*own.values()]
