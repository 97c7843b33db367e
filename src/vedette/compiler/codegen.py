"""From a graph to an object file: lower, print, optimise, emit."""

import llvmlite.binding as llvm

from vedette.compiler.llvm import print_llvm
from vedette.compiler.loops import Buffer, Function
from vedette.compiler.lower import lower_batch
from vedette.compiler.target import Layout, Target, machine_for
from vedette.graph import Graph


def emit_object(ir: str, target: Target) -> bytes:
    machine = machine_for(target)
    module = llvm.parse_assembly(ir, llvm.create_context())
    module.data_layout = str(machine.target_data)
    module.verify()
    # The schedule is already chosen. Unrolling it further costs compile time and gains nothing.
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = False
    tuning.loop_vectorization = tuning.slp_vectorization = False
    tuning.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


def compile_for_python(graph: Graph, target: Target, layout: Layout, entry: str) -> bytes:
    function = lower_batch(graph, target, "score", layout)
    return emit_object(print_llvm(function, target) + _array_entry(function, entry), target)


def _array_entry(function: Function, entry: str) -> str:
    """An entry that takes the NumPy arrays themselves.

    Asking Python for an array's address costs more than scoring a row. NumPy's ABI puts the data
    pointer straight after the object header, which is where its own PyArray_DATA reads it.
    """
    names = [p.name for p in function.parameters if isinstance(p, Buffer)]
    lines = [f"\ndefine void @{entry}(i64 %count, {', '.join(f'ptr %{n}' for n in names)}) {{"]
    for name in names:
        lines.append(f"%{name}.field = getelementptr i8, ptr %{name}, i64 {object.__basicsize__}")
        lines.append(f"%{name}.data = load ptr, ptr %{name}.field")
    arguments = ", ".join(f"ptr %{name}.data" for name in names)
    return "\n".join([*lines, f"call void @{function.name}(i64 %count, {arguments})", "ret void }"])
