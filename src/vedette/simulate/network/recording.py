"""A capture and its labels, written a scene at a time."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import BinaryIO

import numpy as np

from vedette.atomic import atomic_write
from vedette.graph import Array
from vedette.simulate.network.frames import IPV6_PREFIX, SNAP_BYTES, write_packets
from vedette.simulate.network.scene import Rule, Scene, join
from vedette.simulate.pcap import write_header
from vedette.sources.inputs import LABELS_SUFFIX
from vedette.sources.labels import BENIGN
from vedette.sources.packets.layout import ARP, ICMP, ICMPV6
from vedette.sources.places import protocol_name

_START_S = 1_767_322_800
PAUSE_S = 900  # between scenes, so that one's flows end and its counts fade before the next


@dataclass(frozen=True)
class Episode:
    """An attack, placed in its scene."""

    rule: Rule
    packets: Array
    begin_s: float

    @property
    def end_s(self) -> float:
        return float(self.packets["time_s"].max())


def stage(rule: Rule, packets: Array, at_s: float) -> Episode:
    packets["time_s"] += at_s
    return Episode(rule, packets, at_s + rule.after_s)


class Recording:
    def __init__(self, capture: BinaryIO) -> None:
        self.packets = 0
        self.labels = [("start", "end", "src_ip", "dst_ip", "dst_port", "protocol", "label")]
        self._capture, self._now_s = capture, _START_S
        write_header(capture, SNAP_BYTES)

    def add(self, scene: Scene, ordinary: list[Array], episodes: list[Episode]) -> None:
        packets = join(ordinary + [episode.packets for episode in episodes])
        if not len(packets):
            return
        packets = packets[np.argsort(packets["time_s"], kind="stable")]
        write_packets(self._capture, packets, self._now_s * 10**6, scene.is_ipv6)
        # Labels with a port go first, so that a wider one does not take their flows.
        for episode in sorted(episodes, key=lambda episode: episode.rule.port is None):
            self._label(episode, scene.is_ipv6 and episode.rule.protocol != ARP)
        self.packets += len(packets)
        self._now_s += int(packets["time_s"][-1]) + PAUSE_S

    def _label(self, episode: Episode, is_ipv6: bool) -> None:
        rule, icmp = episode.rule, ICMPV6 if is_ipv6 else ICMP
        # A millisecond either side covers the rounding of the packets' times.
        span_s = episode.begin_s - 1e-3, episode.end_s + 1e-3
        start, end = (f"{self._now_s + time_s:.3f}" for time_s in span_s)
        where = start, end, _address(rule.src, is_ipv6), _address(rule.dst, is_ipv6)
        if rule.protocol is None and (episode.packets["protocol"] == ICMP).any():
            self.labels.append((*where, "", protocol_name(icmp), BENIGN))  # the victim's errors
        protocol = icmp if rule.protocol == ICMP else rule.protocol
        port = "" if rule.port is None else str(rule.port)
        self.labels.append((*where, port, protocol_name(protocol) if protocol else "", rule.label))


def _address(hosts: IPv4Network | int, is_ipv6: bool) -> str:
    block = IPv4Network(hosts)
    first = IPV6_PREFIX + block.network_address.packed
    shown = IPv6Network((first, 8 * len(IPV6_PREFIX) + block.prefixlen)) if is_ipv6 else block
    return str(shown if shown.num_addresses > 1 else shown.network_address)


@contextmanager
def record(path: Path) -> Iterator[Recording]:
    with atomic_write(Path(f"{path}{LABELS_SUFFIX}")) as labels, atomic_write(path) as capture:
        yield (recording := Recording(capture))
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(recording.labels)
        labels.write(text.getvalue().encode())
