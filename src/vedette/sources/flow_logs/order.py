"""A log is written as flows expire. This puts their looks back in the order of the clock."""

from collections.abc import Iterator

import numpy as np

from vedette.graph import Array
from vedette.sources.network.layout import BATCH_LOOKS, FLOW, as_bytes

HORIZON_LOOKS = 1 << 18  # a look can be moved ahead of this many that were logged before it


class Sorter:
    """Looks stay where they are put, and only their slots are sorted. Ties keep the log's order."""

    def __init__(self, horizon: int = HORIZON_LOOKS) -> None:
        self._horizon, capacity = horizon, horizon + horizon // 4
        self._pool = np.empty(capacity, FLOW)  # pages that are never used cost nothing
        self._slots = np.arange(capacity)  # those in use come first
        self._clocks = np.empty(capacity, np.int64)  # in the order of the slots
        self._held = 0
        # At the latest release: the middle of what was held, and the last of what was let go.
        self.typical_clock_us = self.last_clock_us = 0

    def add(self, looks: Array) -> Iterator[Array]:
        """Yields the earliest looks, when there is no more room."""
        while len(looks):
            room = len(self._pool) - self._held
            some, looks = looks[:room], looks[room:]
            span = slice(self._held, self._held + len(some))
            as_bytes(self._pool)[self._slots[span]] = as_bytes(some)
            self._clocks[span] = some["look_clock_us"]
            self._held += len(some)
            if self._held == len(self._pool):
                yield from self._release(self._held - self._horizon)

    def flush(self) -> Iterator[Array]:
        return self._release(self._held) if self._held else iter(())

    def _release(self, count: int) -> Iterator[Array]:
        held, self._held = self._held, self._held - count
        order = np.argsort(self._clocks[:held], kind="stable")
        slots, clocks = self._slots[order], self._clocks[order]
        self.typical_clock_us, self.last_clock_us = int(clocks[held // 2]), int(clocks[count - 1])
        self._slots[:held], self._clocks[:held] = np.roll(slots, -count), np.roll(clocks, -count)
        for start in range(0, count, BATCH_LOOKS):
            yield self._pool.take(slots[start : min(count, start + BATCH_LOOKS)])
