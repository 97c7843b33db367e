"""Compiled graphs, loaded into this process."""

import llvmlite.binding as llvm
import numpy as np

from vedette.compiler import cache
from vedette.compiler.entry import HEADER_BYTES, load_entry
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
        if code is None:
            from vedette.compiler.codegen import compile_for_python

            code = compile_for_python(graph, self.target, layout)
            if cached:
                cache.write(key, code)
        # (count, input, [state,] outputs...). It trusts the arrays' types, sizes and layout.
        self.unchecked = load_entry(code, self.target)

    def new_state(self) -> Array:
        return np.concatenate([state.initial for state in self.graph.states])

    def __call__(self, records: Array, state: Array | None = None) -> list[Array]:
        """Each output. A graph with state continues the stream in `state`, and updates it."""
        if records.shape[1:] != self.graph.input.shape:
            raise VedetteError(
                f"expected rows of {self.graph.input.size} values, got shape {records.shape}"
            )
        state_size = sum(len(entry.initial) for entry in self.graph.states)
        if state is not None and (not state_size or state.shape != (state_size,)):
            raise VedetteError("the state does not fit this graph; start from new_state()")
        order = "F" if self.layout is Layout.COLUMNS else "C"
        arrays = [np.require(records, np.float32, [order, "ALIGNED"])]  # type: ignore[list-item]
        if self.graph.states:
            arrays.append(self.new_state())
            if state is not None:
                arrays[-1][:] = state
        types = [self.graph.types[value] for value in self.graph.outputs]
        outputs = [np.empty((len(records), *type_.shape), type_.dtype) for type_ in types]
        self.unchecked(len(records), *arrays, *outputs)
        if state is not None:
            state[:] = arrays[1]
        return outputs
