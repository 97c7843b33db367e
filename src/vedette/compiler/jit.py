"""Compiled graphs, loaded into this process."""

import ctypes

import llvmlite.binding as llvm
import numpy as np

from vedette.compiler import cache
from vedette.compiler.target import Layout, Target, host, machine_for
from vedette.graph import Array, Graph

_ENTRY = "score_arrays"


class Kernel:
    """A graph as native code. It runs on the calling thread, with the GIL released."""

    def __init__(
        self,
        graph: Graph,
        layout: Layout = Layout.ROWS,
        *,
        target: Target | None = None,
        cached: bool = True,
    ) -> None:
        self.graph, self.layout, self.target = graph, layout, target or host()
        key = cache.key(graph, self.target, layout, llvm.llvm_version_info)
        code = cache.read(key) if cached else None
        if code is None:
            from vedette.compiler.codegen import compile_for_python

            code = compile_for_python(graph, self.target, layout, _ENTRY)
            if cached:
                cache.write(key, code)
        empty_module = llvm.parse_assembly("")
        self._engine = llvm.create_mcjit_compiler(empty_module, machine_for(self.target))
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        arrays = [ctypes.py_object] * (1 + bool(graph.states) + len(graph.outputs))
        prototype = ctypes.CFUNCTYPE(None, ctypes.c_ssize_t, *arrays)
        # (count, input, [state,] outputs...). It trusts the arrays' types, sizes and layout.
        self.unchecked = prototype(self._engine.get_function_address(_ENTRY))

    def new_state(self) -> Array:
        return np.concatenate([state.initial for state in self.graph.states])

    def __call__(self, records: Array, state: Array | None = None) -> list[Array]:
        """Each output. A graph with state continues the stream in `state`, and updates it."""
        if records.shape[1:] != self.graph.input.shape:
            raise ValueError(f"expected rows of {self.graph.input.size}, got shape {records.shape}")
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
