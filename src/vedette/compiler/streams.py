"""Runs a graph over records that belong to many streams, each with a state of its own."""

import numpy as np

from vedette.compiler.jit import Kernel
from vedette.compiler.target import Layout
from vedette.errors import VedetteError
from vedette.graph import Array, Graph

_BYTE = np.dtype(np.uint8)


class Streams:
    """A table of `slots` states. Memory is touched only for the slots in use. Not for threads."""

    def __init__(self, graph: Graph, slots: int = 1) -> None:
        if slots < 1:
            raise VedetteError("there must be at least one slot")
        self._graph = graph
        self._kernels: dict[bool, Kernel] = {}
        self._started = np.zeros(slots, np.uint8)

    def restart(self, slots: int | slice | Array = slice(None)) -> None:
        """The next record of each of these slots begins a new stream."""
        self._started[slots] = False

    def __call__(self, records: Array, slots: Array | None = None) -> list[Array]:
        """Each output, for records in the order they came. uint8 records are read as they are.

        A record continues the stream in its slot, or in slot 0 if there are no `slots`. Giving
        `~slot` begins a new stream there.
        """
        is_bytes = records.dtype == _BYTE
        kernel = self._kernels.get(is_bytes) or self._compile(is_bytes)
        records, count = kernel.arranged(records), len(records)
        slots = np.zeros(count, np.int32) if slots is None else self._checked(slots, count)
        outputs = kernel.new_outputs(count)
        kernel.unchecked(count, records, slots, self._started, self._states, *outputs)
        return outputs

    def _compile(self, is_bytes: bool) -> Kernel:
        kernel = Kernel(self._graph, Layout.BYTE_STREAMS if is_bytes else Layout.STREAMS)
        if not self._kernels:
            self._states = np.empty((len(self._started), len(kernel.new_state())), np.float32)
        self._kernels[is_bytes] = kernel
        return kernel

    def _checked(self, slots: Array, count: int) -> Array:
        limit = len(self._started)
        if slots.shape != (count,) or slots.dtype.kind not in "iu":
            raise VedetteError("each record needs a slot, as an integer")
        if count and not -limit <= int(slots.min()) <= int(slots.max()) < limit:
            raise VedetteError(f"a slot is out of range; there are {limit:,}")
        return slots.astype(np.int32)
