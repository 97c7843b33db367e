"""From several looks at a flow to one record of it, in bounded memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from vedette.graph import Array
from vedette.sources.network.flow_state import IDLE_TIMEOUT_US, TCP_IDLE_TIMEOUT_US
from vedette.sources.network.layout import (
    BATCH_LOOKS,
    FLOW,
    FROM_LOG,
    LOOK_DELAY_US,
    Looks,
    as_bytes,
)
from vedette.sources.network.meter import FLOW_CAPACITY
from vedette.sources.packets.layout import TCP

_LOOKS_BETWEEN_MERGES = 100_000
_MOST_HELD = 2 * FLOW_CAPACITY  # the meter has forgotten any more than these
_RECORDS_AT_ONCE = 16_384


@dataclass(frozen=True)
class Records:
    flows: Array  # each one's last look, with the gravest mark of all its looks
    streams: Array  # the input that this look came from
    ranks: Array
    values: Array  # a row each: that of its look of highest rank, or of the last such


def by_flow(batches: Iterable[tuple[Looks, Array, Array]]) -> Iterator[Records]:
    """Takes looks with their ranks and values. Flows come once they can have no more packets, in
    the order they opened; in a long input, that order holds within each batch."""
    if not (first := next(batches := iter(batches), None)):
        return
    pool, unmerged = _Pool(*first[1:]), 0
    for looks, ranks, values in chain([first], batches):
        pool.add(looks, ranks, values)
        if (unmerged := unmerged + len(ranks)) > _LOOKS_BETWEEN_MERGES:
            yield from pool.release(int(looks.flows["look_clock_us"][-1]))
            unmerged = 0
    yield from pool.release(None)


class _Pool:
    """Looks stay where they are put, and only their slots are sorted."""

    def __init__(self, ranks: Array, values: Array) -> None:
        """The two arrays are examples."""
        capacity = _MOST_HELD + _LOOKS_BETWEEN_MERGES + BATCH_LOOKS
        self._flows, self._streams = np.empty(capacity, FLOW), np.empty(capacity, np.int64)
        self._ranks = np.empty(capacity, ranks.dtype)
        self._values = np.empty((capacity, values.shape[1]), values.dtype)
        self._slots, self._held = np.arange(capacity), 0  # those in use come first, as they came

    def add(self, looks: Looks, ranks: Array, values: Array) -> None:
        slots = self._slots[self._held : self._held + len(ranks)]
        as_bytes(self._flows)[slots], self._streams[slots] = as_bytes(looks.flows), looks.stream
        self._ranks[slots], self._values[slots] = ranks, values
        self._held += len(ranks)

    def release(self, clock_us: int | None) -> Iterator[Records]:
        """The flows that are over by then, or all. There is always a batch, if an empty one."""
        slots = self._merge()
        is_over = np.ones(len(slots), bool) if clock_us is None else self._is_over(slots, clock_us)
        over, kept = slots[is_over], slots[~is_over]
        for start in range(0, len(over) or 1, _RECORDS_AT_ONCE):
            some = over[start : start + _RECORDS_AT_ONCE]
            columns = self._flows, self._streams, self._ranks, self._values
            yield Records(*(column.take(some, axis=0) for column in columns))
        # The lowest free slots are used first, and pages that are never used cost nothing.
        is_free = np.ones(len(self._slots), bool)
        is_free[kept] = False
        self._slots, self._held = np.r_[kept, np.flatnonzero(is_free)], len(kept)

    def _merge(self) -> Array:
        """Into the slot of each flow's last look. Gives those, in the order the flows opened."""
        slots = self._slots[: self._held]
        numbers = self._flows["number"][slots]
        in_time = np.argsort(numbers, kind="stable")
        _, firsts, sizes = np.unique(numbers[in_time], return_index=True, return_counts=True)
        by_rank = np.lexsort((self._ranks[slots], numbers))
        last, best = (slots[order[firsts + sizes - 1]] for order in (in_time, by_rank))
        marks, moves = self._flows["mark"], last != best
        marks[last] = np.maximum.reduceat(marks[slots[in_time]], firsts)
        for column in self._ranks, self._values:
            column[last[moves]] = column[best[moves]]
        return last

    def _is_over(self, slots: Array, clock_us: int) -> Array:
        traits, is_waiting, protocol, last_us = (
            self._flows[name][slots]
            for name in ("traits", "is_waiting", "protocol", "last_clock_us")
        )
        timeout_us = np.where(protocol == TCP, TCP_IDLE_TIMEOUT_US, IDLE_TIMEOUT_US)
        is_idle = clock_us - last_us > timeout_us + LOOK_DELAY_US
        is_over = np.where(traits & FROM_LOG, is_waiting == 0, is_idle)
        still_open = np.flatnonzero(~is_over)
        is_over[still_open[np.argsort(last_us[still_open], kind="stable")[:-_MOST_HELD]]] = True
        return is_over
