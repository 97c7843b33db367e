"""The child process: `build MODULE.NAME...` prints each entry's object file as a line of hex."""

import gc
import pkgutil
import sys
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.extending import register_jitable

from vedette.compiler.entry import print_entry
from vedette.compiler.native import intrinsics
from vedette.compiler.native.loading import FIRST_ARGUMENT, RAISED, RESULT, Entry
from vedette.compiler.native.marks import KERNELS
from vedette.compiler.target import host, machine_for

_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
_EXPORTED = ("entry", "workspace_bytes")


def _print_call(entry: Entry, callee: str) -> str:
    """IR that calls a function by Numba's convention (numba/core/callconv.py): the result's and
    the exception's addresses come first, then an array as its seven members. Zero is success."""
    pointers, loads, arguments = ["ptr %call"], [], ["ptr %result", "ptr %exception"]
    for i, dtype in enumerate(entry.dtypes):
        loads.append(f"%at.{i} = getelementptr i64, ptr %call, i64 {FIRST_ARGUMENT + i}")
        loads.append(f"%number.{i} = load i64, ptr %at.{i}")
        number = f"i64 %number.{i}"
        if dtype is None:
            arguments.append(number)
        else:
            data, size = f"ptr %data.{i}", f"i64 {dtype.itemsize}"
            pointers.append(f"ptr noalias %data.{i}")
            arguments += ["ptr null", "ptr null", number, size, data, number, size]
    declared = ", ".join(argument.split()[0] for argument in arguments)
    return f"""
    declare i32 @"{callee}"({declared})
    define void @call(i64 %count, {", ".join(pointers)}) {{
        %exception = alloca ptr
        %result = getelementptr i64, ptr %call, i64 {RESULT}
        {" ".join(loads)}
        %status = call i32 @"{callee}"({", ".join(arguments)})
        %raised = getelementptr i64, ptr %call, i64 {RAISED}
        store i32 %status, ptr %raised
        ret void
    }}""" + print_entry("call", len(pointers), 0)


def build(entry: Entry) -> bytes:
    kinds = [numba.int64 if d is None else numba.from_dtype(d)[::1] for d in entry.dtypes]
    (compiled,) = numba.njit(numba.int64(*kinds), **_OPTIONS)(entry.function).overloads.values()

    machine, context = machine_for(host()), llvm.create_context()
    module = llvm.parse_assembly(compiled.library.get_llvm_str(), context)
    module.link_in(llvm.parse_assembly(_print_call(entry, compiled.fndesc.mangled_name), context))
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name not in _EXPORTED:
            symbol.linkage = "internal"
            if symbol.is_function:
                symbol.add_function_attribute("alwaysinline")
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    # Loops over records would become gathers and scatters, which cost more than they save.
    tuning.loop_vectorization, tuning.slp_vectorization = False, True
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


def main() -> None:
    gc.disable()  # collecting as it goes takes a fifth of the time
    entries = [*map(pkgutil.resolve_name, sys.argv[1:])]
    intrinsics.register()
    for function in KERNELS:
        register_jitable(**_OPTIONS)(function)
    for entry in entries:
        gc.collect()
        print(build(entry).hex())


if __name__ == "__main__":
    main()
