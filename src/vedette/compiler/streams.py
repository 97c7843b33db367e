"""Runs a graph over records that belong to many streams, each with a state of its own."""

from functools import cache, partial

import numpy as np

from vedette.compiler.jit import Kernel
from vedette.compiler.target import Layout
from vedette.errors import VedetteError
from vedette.graph import Array, Graph


class Streams:
    """A table of `slots` states. Memory is touched only for the slots in use. Not for threads."""

    def __init__(self, graph: Graph, slots: int = 1) -> None:
        self._kernel_for = cache(partial(Kernel, graph))
        self._started = np.zeros(slots, np.uint8)
        self._states: Array | None = None

    def restart(self, slots: int | slice | Array = slice(None)) -> None:
        """The next record of each of these slots begins a new stream."""
        self._started[slots] = False

    def __call__(self, records: Array, slots: Array | None = None) -> list[Array]:
        """Each output, for records in the order they came. uint8 records are read as they are.

        A record continues the stream in its slot, or in slot 0 if there are no `slots`. Giving
        `~slot` begins a new stream there.
        """
        kernel = self._kernel_for(
            Layout.BYTE_STREAMS if records.dtype == np.uint8 else Layout.STREAMS
        )
        records, count = kernel.arranged(records), len(self._started)
        if slots is None:
            slots = np.zeros(len(records), np.int32)
        elif slots.shape != records.shape[:1] or slots.dtype.kind not in "iu":
            raise VedetteError("each record needs a slot, as an integer")
        elif len(slots) and not -count <= int(slots.min()) <= int(slots.max()) < count:
            raise VedetteError(f"a slot is out of range; there are {count:,}")
        if self._states is None:
            self._states = np.empty((count, len(kernel.new_state())), np.float32)
        slots, outputs = np.ascontiguousarray(slots, np.int32), kernel.new_outputs(len(records))
        kernel.unchecked(len(records), records, slots, self._started, self._states, *outputs)
        return outputs
