"""From a graph to an object file: lower, print, optimise, emit."""

from collections.abc import Mapping

import llvmlite.binding as llvm

from vedette.compiler.entry import print_entry
from vedette.compiler.llvm import print_llvm
from vedette.compiler.lower import lower_batch
from vedette.compiler.target import Layout, Target, machine_for
from vedette.graph import Graph


def emit_object(
    ir: str, target: Target, *, optimise: bool = True, private: Mapping[str, str] | None = None
) -> bytes:
    """`private` holds the modules of functions that only `ir` may call, by their names."""
    machine = machine_for(target, optimise=optimise)
    module = llvm.parse_assembly(ir, context := llvm.create_context())
    module.data_layout = str(machine.target_data)
    for name, text in (private or {}).items():
        part = llvm.parse_assembly(text, context)
        part.data_layout = module.data_layout
        module.link_in(part)
        module.get_function(name).linkage = "internal"
    module.verify()
    if optimise:
        # The schedule is already chosen. Unrolling it further costs compile time and gains nothing.
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_unrolling = tuning.loop_interleaving = tuning.slp_vectorization = False
        # For the element-wise loops of one row. It reorders no sum.
        tuning.loop_vectorization = True
        passes = llvm.create_pass_builder(machine, tuning)
        passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


def compile_for_python(graph: Graph, target: Target, layout: Layout) -> bytes:
    function = lower_batch(graph, target, "score", layout)
    module = print_llvm(function, target)
    entry = print_entry(function.name, len(function.parameters) - 1, module.workspace_bytes)
    return emit_object(module.ir + entry, target, optimise=not function.is_sprawling)
