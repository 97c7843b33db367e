"""Compiled code as a built-in function of Python, which takes the NumPy arrays themselves.

A call through ctypes costs several times more than scoring a row, and so does asking an array for
its address. This needs only CPython's stable ABI, and NumPy's, which puts the data pointer straight
after the object header.
"""

import ctypes
import struct
from collections.abc import Callable

import llvmlite.binding as llvm
import numpy as np

from vedette.compiler.target import Target, machine_for

HEADER_BYTES = object.__basicsize__
_METH_FASTCALL = 0x80
_NAME = ctypes.create_string_buffer(b"score")
_IMPORTS = {
    "PyLong_AsSsize_t": "i64 @{}(ptr)",
    "PyEval_SaveThread": "ptr @{}()",
    "PyEval_RestoreThread": "void @{}(ptr)",
    "Py_IncRef": "void @{}(ptr)",
}
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_char_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def print_entry(function: str, arrays: int, workspace_bytes: int) -> str:
    """LLVM IR for `entry(count, *arrays)`. The workspace, if there is one, is one array more."""
    positions = range(1, 1 + arrays + bool(workspace_bytes))
    unpack = "".join(
        f"""
        %slot.{i} = getelementptr ptr, ptr %arguments, i64 {i}
        %array.{i} = load ptr, ptr %slot.{i}
        %field.{i} = getelementptr i8, ptr %array.{i}, i64 {HEADER_BYTES}
        %data.{i} = load ptr, ptr %field.{i}"""
        for i in positions
    )
    score = f"call void @{function}(i64 %count, {', '.join(f'ptr %data.{i}' for i in positions)})"
    imports = "\n".join(f"declare {kind.format(name)}" for name, kind in _IMPORTS.items())
    return f"""
    {imports}
    @workspace_bytes = constant i64 {workspace_bytes}
    define ptr @entry(ptr %self, ptr %arguments, i64 %given) nounwind {{
        %number = load ptr, ptr %arguments
        %count = call i64 @PyLong_AsSsize_t(ptr %number)
        {unpack}
        call void @Py_IncRef(ptr %self)
        %is_batch = icmp sgt i64 %count, 1
        br i1 %is_batch, label %batch, label %row
    row:
        {score}
        ret ptr %self
    batch:
        %thread = call ptr @PyEval_SaveThread()
        {score}
        call void @PyEval_RestoreThread(ptr %thread)
        ret ptr %self
    }}"""


def load_entry(code: bytes, target: Target) -> Callable[..., object]:
    """The entry of an object file. It trusts its arguments, and its result means nothing."""
    for name in _IMPORTS:
        llvm.add_symbol(name, ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine_for(target))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address = engine.get_function_address("entry")
    method_def = struct.pack("PPiP", ctypes.addressof(_NAME), address, _METH_FASTCALL, 0)
    # The function owns its engine, so the code outlives every call, even if its Kernel does not.
    entry = _new_builtin(method_def, (method_def, engine, _NAME), None)
    size = ctypes.c_int64.from_address(engine.get_global_value_address("workspace_bytes")).value
    if not size:
        return entry
    return lambda *arguments: entry(*arguments, np.empty(size, np.uint8))
