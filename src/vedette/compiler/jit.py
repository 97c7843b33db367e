"""Compiled graphs, loaded into this process."""

from typing import Literal

import llvmlite.binding as llvm
import numpy as np

from vedette.compiler import cache
from vedette.compiler.entry import HEADER_BYTES, load_entry
from vedette.compiler.sliding import slide
from vedette.compiler.state import initial_state
from vedette.compiler.target import Layout, Target, host
from vedette.errors import VedetteError
from vedette.graph import Array, Graph


class Kernel:
    """A graph as native code. It runs on the calling thread, and a batch releases the GIL."""

    def __init__(
        self,
        graph: Graph,
        layout: Layout = Layout.ROWS,
        *,
        target: Target | None = None,
        cached: bool = True,
    ) -> None:
        self.graph, self.layout, self.target = graph, layout, target or host()
        key = cache.key(graph, self.target, layout, llvm.llvm_version_info, HEADER_BYTES)
        code = cache.read(key) if cached else None
        graph = slide(graph)
        if code is None:
            from vedette.compiler.codegen import compile_for_python

            code = compile_for_python(graph, self.target, layout)
            if cached:
                cache.write(key, code)
        # It takes what `lower_batch` says, and trusts the arrays' types, sizes and layout.
        self.unchecked = load_entry(code, self.target)
        self._initial_state = initial_state(graph)
        self._dtype = np.dtype(layout.dtype)
        self._order: Literal["C", "F"] = "F" if layout is Layout.COLUMNS else "C"
        self._output_types = [graph.types[value] for value in graph.outputs]

    def new_state(self) -> Array:
        return self._initial_state.copy()

    def new_outputs(self, count: int) -> list[Array]:
        return [np.empty((count, *type_.shape), type_.dtype) for type_ in self._output_types]

    def arranged(self, records: Array) -> Array:
        """The records as the code reads them, copied only if they must be."""
        if records.shape[1:] != self.graph.input.shape:
            raise VedetteError(
                f"expected rows of {self.graph.input.size} values, got shape {records.shape}"
            )
        records = np.asarray(records, self._dtype, self._order)
        return records if records.flags.aligned else records.copy("K")

    def __call__(self, records: Array, state: Array | None = None) -> list[Array]:
        """Each output. A graph with state continues the stream in `state`, and updates it."""
        if self.layout.has_slots:
            raise VedetteError("a kernel for several streams runs through Streams")
        arrays, has_state = [self.arranged(records)], len(self._initial_state) > 0
        if state is not None and (not has_state or state.shape != self._initial_state.shape):
            raise VedetteError("the state does not fit this graph; start from new_state()")
        if state is not None:
            arrays.append(np.require(state, np.float32, ["C", "A", "W"]))
        elif has_state:
            arrays.append(self.new_state())
        outputs = self.new_outputs(len(records))
        self.unchecked(len(records), *arrays, *outputs)
        if state is not None and state is not arrays[1]:
            state[:] = arrays[1]
        return outputs
