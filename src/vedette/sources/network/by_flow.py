"""From several looks at a flow to one record of it, in bounded memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields

import numpy as np

from vedette.graph import Array
from vedette.sources.network.flow_state import TCP_IDLE_TIMEOUT_US
from vedette.sources.network.layout import FROM_LOG, Looks
from vedette.sources.network.meter import FLOW_CAPACITY

_LOOKS_BETWEEN_MERGES = 100_000
_MOST_HELD = 2 * FLOW_CAPACITY  # the meter has forgotten any more than these


@dataclass(frozen=True)
class Records:
    flows: Array  # each one's last look, with the gravest mark of all its looks
    streams: Array  # the input that this look came from
    ranks: Array
    values: Array  # a row each: that of its look of highest rank, or of the last such

    def __getitem__(self, chosen: Array) -> "Records":
        return Records(*(getattr(self, field.name)[chosen] for field in fields(self)))


def by_flow(batches: Iterable[tuple[Looks, Array, Array]]) -> Iterator[Records]:
    """Takes looks with their ranks and values. Flows come once they can have no more packets, in
    the order they opened; in a long input, that order holds within each batch."""
    parts, count = list[Records](), 0
    for looks, ranks, values in batches:
        if len(ranks) or not parts:
            parts.append(Records(looks.flows, np.full(len(ranks), looks.stream), ranks, values))
        count += len(ranks)
        if count > len(parts[0].ranks) + _LOOKS_BETWEEN_MERGES:
            held = _merged(parts)
            is_over = _is_over(held.flows, looks.clock_us)
            yield held[is_over]
            parts = [held[~is_over]]
            count = len(parts[0].ranks)
    if parts:
        yield _merged(parts)


def _merged(parts: list[Records]) -> Records:
    flows, streams, ranks, values = (
        np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Records)
    )
    numbers = np.ascontiguousarray(flows["number"])
    in_time, by_rank = np.argsort(numbers, kind="stable"), np.lexsort((ranks, numbers))
    _, firsts, sizes = np.unique(numbers[in_time], return_index=True, return_counts=True)
    lasts = firsts + sizes - 1
    latest = flows[in_time[lasts]]
    latest["mark"] = np.maximum.reduceat(flows["mark"][in_time], firsts)
    return Records(latest, streams[in_time[lasts]], ranks[by_rank[lasts]], values[by_rank[lasts]])


def _is_over(flows: Array, clock_us: int) -> Array:
    is_idle = clock_us - flows["last_clock_us"] > 2 * TCP_IDLE_TIMEOUT_US
    is_over = np.where(flows["traits"] & FROM_LOG, flows["is_waiting"] == 0, is_idle)
    still_open = np.flatnonzero(~is_over)
    by_age = np.argsort(flows["last_clock_us"][still_open], kind="stable")
    is_over[still_open[by_age[:-_MOST_HELD]]] = True
    return is_over
