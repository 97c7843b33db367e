"""The instructions behind `memory`, as Numba extensions. Only the child process imports this."""

import operator
import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from vedette.compiler.native import memory
from vedette.compiler.native.loading import checks_bounds

_WORD, _DOUBLE_WORD, _INT = ir.IntType(64), ir.IntType(128), ir.IntType(32)
_LINE_BYTES = 64
_FOR_READING, _KEEP_IN_ALL_CACHES, _DATA_CACHE = _INT(0), _INT(3), _INT(1)


def _define(function: Any, result: Any, *parameters: Any) -> Any:
    type_callable(function)(lambda context: lambda first, second: result)
    return lower_builtin(function, *parameters)


def _element(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return array, context.cast(builder, arguments[1], signature.args[1], types.int64)


def _define_load(function: memory.Load, size_bytes: int, order: str) -> None:
    @_define(function, types.int64, types.Array, types.Integer)
    def load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, at = _element(context, builder, signature, arguments)
        if checks_bounds():
            for byte in (at, builder.add(at, _WORD(size_bytes - 1))):
                cgutils.do_boundscheck(context, builder, byte, array.nitems)
        kind = ir.IntType(8 * size_bytes)
        address = builder.bitcast(builder.gep(array.data, [at]), kind.as_pointer())
        value = builder.load(address, align=1)
        swapped = size_bytes > 1 and order != sys.byteorder
        return builder.zext(builder.bswap(value) if swapped else value, _WORD)


def register() -> None:
    for function, (size_bytes, order) in memory.LOADS.items():
        _define_load(function, size_bytes, order)

    # Numba copies a record as one wide value, which LLVM then takes seconds to split into bytes.
    @lower_builtin(operator.setitem, types.Array, types.Integer, types.Record)
    def copy_record(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, index = _element(context, builder, signature, arguments)
        if checks_bounds():
            cgutils.do_boundscheck(context, builder, index, array.nitems)
        size_bytes = _WORD(signature.args[2].size)
        cgutils.raw_memmove(builder, builder.gep(array.data, [index]), arguments[2], size_bytes, 1)
        return context.get_dummy_value()

    @_define(memory.mix, types.int64, types.Integer, types.Integer)
    def mix(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b = (
            builder.zext(context.cast(builder, value, kind, types.int64), _DOUBLE_WORD)
            for value, kind in zip(arguments, signature.args, strict=True)
        )
        product = builder.mul(a, b)
        return builder.trunc(builder.xor(product, builder.lshr(product, _DOUBLE_WORD(64))), _WORD)

    @_define(memory.prefetch, types.none, types.Array, types.Integer)
    def prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, index = _element(context, builder, signature, arguments)
        address = builder.bitcast(builder.gep(array.data, [index]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        size_bytes = context.get_abi_sizeof(array.data.type.pointee)
        # An element larger than a word may straddle one line more than its size needs.
        for offset in (*range(0, size_bytes, _LINE_BYTES), *[size_bytes - 1] * (size_bytes > 8)):
            line = builder.gep(address, [_WORD(offset)])
            builder.call(hint, [line, _FOR_READING, _KEEP_IN_ALL_CACHES, _DATA_CACHE])
        return context.get_dummy_value()
