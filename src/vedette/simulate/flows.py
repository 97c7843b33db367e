"""A labelled flow table from an imagined office network, for the demo and for tests."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from vedette.sources.labels import BENIGN

_START_S = 1_767_322_800
_DAY_S = 86_400
_ATTACK_S = 240


@dataclass(frozen=True)
class _Activity:
    """Sizes and times are the medians of log-normal spreads, wide enough for kinds to overlap."""

    label: str
    share: float
    protocol: str
    ports: tuple[int, ...]  # none: any port
    states: tuple[str, ...]
    duration_s: float
    packets_out: float
    packets_back: float
    packet_bytes_out: float
    packet_bytes_back: float
    recent_flows: float


_ACTIVITIES = (
    _Activity(BENIGN, 0.42, "tcp", (443, 443, 80), ("SF",) * 9 + ("RSTO",), 2, 14, 18, 130, 900, 6),
    _Activity(BENIGN, 0.22, "udp", (53, 53, 123), ("SF",) * 19 + ("S0",), 0.03, 1, 1, 70, 130, 9),
    _Activity(BENIGN, 0.08, "tcp", (1883, 8883), ("SF", "S1"), 60, 30, 24, 95, 60, 2),
    _Activity(BENIGN, 0.03, "tcp", (22,), ("SF",), 40, 70, 65, 110, 190, 2),
    _Activity(BENIGN, 0.02, "tcp", (80, 443, 445), ("REJ", "S0"), 0.5, 2, 0.5, 60, 40, 5),
    _Activity("port scan", 0.09, "tcp", (), ("REJ", "REJ", "S0"), 0.002, 1, 0.8, 44, 40, 300),
    _Activity("SYN flood", 0.08, "tcp", (80,), ("S0",), 0.4, 1.4, 0.1, 52, 40, 1500),
    _Activity("password guessing", 0.04, "tcp", (22,), ("SF", "RSTO"), 4, 17, 19, 115, 150, 25),
    _Activity("exfiltration", 0.02, "tcp", (443,), ("SF",), 90, 900, 450, 1100, 55, 2),
)


def simulate_flows(records: int, seed: int = 0) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    counts = random.multinomial(records, [activity.share for activity in _ACTIVITIES])
    parts = [_flows(random, *entry) for entry in zip(_ACTIVITIES, counts, strict=True) if entry[1]]
    return pl.concat(parts).sort("timestamp", maintain_order=True)


def _flows(random: np.random.Generator, activity: _Activity, count: int) -> pl.DataFrame:
    def around(median: float, spread: float = 0.7) -> np.ndarray:
        return random.lognormal(np.log(median), spread, count)

    def hosts(prefix: str, many: bool) -> pl.Series:
        numbers = random.integers(2, 250, count if many else 1)
        return prefix + pl.Series(np.resize(numbers, count)).cast(pl.String)

    is_benign = activity.label == BENIGN
    start, length = (0, _DAY_S) if is_benign else (random.uniform(0, _DAY_S), _ATTACK_S)
    out = np.maximum(1, np.rint(around(activity.packets_out))).astype(int)
    back = np.rint(around(activity.packets_back)).astype(int)
    return pl.DataFrame(
        {
            "timestamp": np.round(_START_S + start + random.uniform(0, length, count), 3),
            "src_ip": hosts("192.0.2.", many=is_benign or "flood" in activity.label),
            "src_port": random.integers(32768, 61000, count),
            "dst_ip": hosts("198.51.100.", many=is_benign),
            "dst_port": random.choice(activity.ports or np.arange(1, 10_000), count),
            "protocol": np.full(count, activity.protocol),
            "state": random.choice(activity.states, count),
            "duration": np.round(around(activity.duration_s, 1.2), 6),
            "src_packets": out,
            "dst_packets": back,
            "src_bytes": np.rint(out * around(activity.packet_bytes_out, 0.25)).astype(int),
            "dst_bytes": np.rint(back * around(activity.packet_bytes_back, 0.25)).astype(int),
            "recent_flows_to_host": np.rint(around(activity.recent_flows, 1.0)).astype(int),
            "label": np.full(count, activity.label),
        }
    )
