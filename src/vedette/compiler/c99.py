"""Prints the loop form as C99, for schedules with one lane. It needs no heap and no libm."""

import math
import re
import textwrap
from collections.abc import Iterator

import numpy as np

from vedette.compiler import loops
from vedette.compiler.loops import Buffer, Expr, Function, Kind, Scalar, Storage

_OPERATORS = {
    Kind.ADD: "+",
    Kind.SUB: "-",
    Kind.MUL: "*",
    Kind.DIV: "/",
    Kind.AND: "&",
    Kind.OR: "|",
    Kind.SHL: "<<",
    Kind.SHR: ">>",
    Kind.LT: "<",
    Kind.LE: "<=",
    Kind.EQ: "==",
}
_LOGICAL = {Kind.AND: "&&", Kind.OR: "||"}
_PREAMBLE = """\
#include <stdint.h>

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "Compile this file without -ffast-math: it relies on NaN and on the order of sums."
#endif

/* Left to itself, GCC fuses steps that must be rounded one by one. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off")
#endif
#if defined(__GNUC__) && defined(__FP_FAST_FMAF)
#define MULADD(a, b, c) __builtin_fmaf(a, b, c)
#else
#define MULADD(a, b, c) ((a) * (b) + (c))
#endif

/* A bare toolchain has no math.h. */
#if !defined(__GNUC__)
#include <math.h>
#elif !defined(NAN)
#define NAN __builtin_nanf("")
#define INFINITY __builtin_inff()
#endif

typedef int_fast32_t index_t;"""
_HELPERS = {
    loops.IS_64_BIT.value: """\
/* Some steps are written in two ways: 1 is faster on a large CPU, and 0 needs less room. */
#ifndef VEDETTE_64_BIT
#define VEDETTE_64_BIT (sizeof(void *) > 4)
#endif""",
    "float_to_bits": """\
static uint32_t float_to_bits(float value)
{
    union { float value; uint32_t bits; } word;
    word.value = value;
    return word.bits;
}""",
    "bits_to_float": """\
static float bits_to_float(uint32_t bits)
{
    union { float value; uint32_t bits; } word;
    word.bits = bits;
    return word.value;
}""",
    "square_root": """\
/* The same bits as sqrtf, by long division, so that nothing need be linked. */
static float square_root(float value)
{
    union { float value; uint32_t bits; } word;
    uint32_t rest, root = 0, exponent = 126;
    if (!(value > 0.0f && value < INFINITY)) {
        return value < 0.0f ? NAN : value;
    }
    if (value < 0x1p-126f) {
        value *= 0x1p24f;
        exponent -= 24;
    }
    word.value = value;
    exponent += word.bits >> 23;
    rest = ((word.bits & 0x7FFFFFu) | 0x800000u) << (2 - (exponent & 1));
    for (uint32_t bit = 0x1000000u; bit; bit >>= 1) {
        if (2 * root + bit <= rest) {
            rest -= 2 * root + bit;
            root += bit;
        }
        rest <<= 1;
    }
    word.bits = (((exponent - 1) >> 1) << 23) + ((root + 1) >> 1);
    return word.value;
}""",
}
_INDENT = "    "


def print_c(*functions: Function) -> str:
    """The constants, the helpers in use, and the functions, all static."""
    text = "\n\n".join(map(_definition, functions))
    buffers = [buffer for function in functions for buffer in function.buffers]
    return "\n\n".join(
        [
            _PREAMBLE,
            *(_constant(buffer) for buffer in buffers if buffer.data is not None),
            *(helper for name, helper in _HELPERS.items() if name in text),
            text,
        ]
    )


def _definition(function: Function) -> str:
    body = [
        f"{_INDENT}{_spell(buffer.scalar)} {buffer.name}[{buffer.length}];"
        for buffer in function.buffers
        if buffer.storage is Storage.STACK
    ]
    text = "\n".join([*body, *_block(function.body, _INDENT)])
    for parameter in function.parameters:
        if isinstance(parameter, Buffer) and not re.search(rf"\b{parameter.name}\b", text):
            text = f"{_INDENT}(void){parameter.name};\n{text}"
    parameters = ", ".join(map(_parameter, function.parameters))
    return f"static void {function.name}({parameters})\n{{\n{text}\n}}"


def literal(value: float, scalar: Scalar = Scalar.F32) -> str:
    if scalar is not Scalar.F32:
        return f"0x{int(value):X}u" if scalar is Scalar.U32 else str(int(value))
    if math.isfinite(value):
        return f"{np.float32(value)!s}f"  # the shortest digits that give the same float back
    return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"


def _spell(scalar: Scalar) -> str:
    special = {Scalar.F32: "float", Scalar.BOOL: "int", Scalar.INDEX: "index_t"}
    return special.get(scalar) or f"{scalar.value}_t"


def _parameter(parameter: Buffer | Expr) -> str:
    if isinstance(parameter, Expr):
        return f"{_spell(parameter.type.scalar)} {parameter.value}"
    qualifier = "const " if parameter.storage is Storage.INPUT else ""
    return f"{qualifier}{_spell(parameter.scalar)} *restrict {parameter.name}"


def _constant(buffer: Buffer) -> str:
    assert buffer.data is not None
    values = [literal(value, buffer.scalar) + "," for value in buffer.data.tolist()]
    per_line = 96 // (max(map(len, values)) + 1)
    lines = (" ".join(values[i : i + per_line]) for i in range(0, len(values), per_line))
    table = textwrap.indent("\n".join(lines), _INDENT)
    return f"static const {_spell(buffer.scalar)} {buffer.name}[{buffer.length}] = {{\n{table}\n}};"


def _block(statements: list[loops.Statement], indent: str) -> Iterator[str]:
    for statement in statements:
        match statement:
            case loops.Assign(variable, value, declares):
                declaration = f"{_spell(variable.type.scalar)} " if declares else ""
                yield f"{indent}{declaration}{variable.value} = {_bare(value)};"
            case loops.Store(buffer, at, value):
                yield f"{indent}{buffer.name}[{_bare(at)}] = {_bare(value)};"
            case loops.Either(alias, condition, first, second):
                choice = f"{_operand(condition)} ? {first.name} : {second.name}"
                start = f"{indent}const {_spell(alias.scalar)} *"
                yield f"{start}volatile {alias.name}_chosen = {choice};"
                yield f"{start}{alias.name} = {alias.name}_chosen;"
            case loops.Comment(text):
                yield f"{indent}/* {text} */"
            case loops.For(counter, start, stop, step, _):
                name = counter.value
                header = (
                    f"index_t {name} = {_bare(start)}; {_bare(counter < stop)}; {name} += {step}"
                )
                yield f"{indent}for ({header}) {{"
            case loops.While(condition, _):
                yield f"{indent}while ({_bare(condition)}) {{"
            case loops.If(condition, _):
                yield f"{indent}if ({_bare(condition)}) {{"
        if isinstance(statement, loops.For | loops.While | loops.If):
            yield from _block(statement.body, indent + _INDENT)
            if isinstance(statement, loops.If) and statement.otherwise:
                yield f"{indent}}} else {{"
                yield from _block(statement.otherwise, indent + _INDENT)
            yield f"{indent}}}"


def _operand(expr: Expr) -> str:
    compound = expr.kind in _OPERATORS or expr.kind in (Kind.SELECT, Kind.NOT)
    return f"({_bare(expr)})" if compound else _bare(expr)


def _bare(expr: Expr) -> str:
    assert expr.type.lanes == 1, "C has no vectors: lower for the portable target"
    scalar, args = expr.type.scalar, expr.args
    match expr.kind:
        case Kind.CONST:
            return literal(expr.value, scalar)
        case Kind.VAR:
            return str(expr.value)
        case Kind.LOAD:
            return f"{expr.value.name}[{_bare(args[0])}]"
        case kind if kind in _OPERATORS:
            operator = _LOGICAL.get(kind) if scalar is Scalar.BOOL else None
            return f"{_operand(args[0])} {operator or _OPERATORS[kind]} {_operand(args[1])}"
        case Kind.NOT:
            return f"!{_operand(args[0])}"
        case Kind.SELECT:
            return "{} ? {} : {}".format(*map(_operand, args))
        case Kind.MULADD:
            return "MULADD({}, {}, {})".format(*map(_bare, args))
        case Kind.SQRT:
            return f"square_root({_bare(args[0])})"
        case Kind.CAST:
            return f"({_spell(scalar)}){_operand(args[0])}"
        case Kind.BITCAST:
            helper = "bits_to_float" if scalar is Scalar.F32 else "float_to_bits"
            return f"{helper}({_bare(args[0])})"
    raise AssertionError(expr.kind)
