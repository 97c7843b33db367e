"""The room that a function takes on a Cortex-M4, estimated from above without compiling it.

A search asks this of hundreds of models. Tests hold it to what GCC, Clang and LLVM really make.
"""

from vedette.compiler import loops
from vedette.compiler.loops import Expr, Function, Kind, Scalar, Storage, every_statement

_FUNCTION_BYTES, _LOOP_BYTES, _BRANCH_BYTES = 160, 14, 4
# A float comparison moves its flags, and a choice is an IT block. Others are one instruction.
_EXPRESSION_BYTES = {Kind.VAR: 0, Kind.BITCAST: 0, Kind.SELECT: 6, Kind.MULADD: 8, Kind.SQRT: 160}
_INSTRUCTION_BYTES = 4
# Every register that a callee saves, the caller's frame and copy of the input, and spilled values.
_FRAME_BYTES = 384
_STATEMENTS_PER_SPILLED_BYTE = 4
_MAX_SPILLED_BYTES = 512


def _expression_bytes(expr: Expr) -> int:
    own = _EXPRESSION_BYTES.get(expr.kind, _INSTRUCTION_BYTES)
    if expr.kind is Kind.CONST:
        is_short = expr.type.scalar is not Scalar.F32 and abs(expr.value) < 256
        own = 0 if is_short else 6
    elif expr.kind is Kind.CAST and Scalar.F32 not in (expr.type.scalar, expr.args[0].type.scalar):
        own = 0
    return own + sum(map(_expression_bytes, expr.args))


def code_bytes(function: Function) -> int:
    total = _FUNCTION_BYTES
    for statement in every_statement(function.body):
        parts = [part for part in vars(statement).values() if isinstance(part, Expr)]
        total += sum(map(_expression_bytes, parts))
        if isinstance(statement, loops.For | loops.While):
            total += _LOOP_BYTES
        elif isinstance(statement, loops.If | loops.Store):
            total += _BRANCH_BYTES
    return total


def stack_bytes(function: Function) -> int:
    statements = sum(isinstance(each, loops.Assign) for each in every_statement(function.body))
    spilled = min(statements // _STATEMENTS_PER_SPILLED_BYTE, _MAX_SPILLED_BYTES)
    return function.bytes_in(Storage.STACK) + _FRAME_BYTES + spilled
