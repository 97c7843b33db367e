"""Prints the loop form's expressions as LLVM instructions."""

import struct
from itertools import count

import numpy as np

from vedette.compiler.loops import Buffer, Expr, Kind, Scalar, Storage, Type
from vedette.compiler.target import Dot, Target

# Float, then integer.
_ARITHMETIC = {
    Kind.ADD: ("fadd", "add"),
    Kind.SUB: ("fsub", "sub"),
    Kind.MUL: ("fmul", "mul"),
    Kind.DIV: ("fdiv", ""),
    Kind.AND: ("", "and"),
    Kind.OR: ("", "or"),
    Kind.SHL: ("", "shl"),
    Kind.SHR: ("", "lshr"),
}
# Float, unsigned, signed.
_COMPARISONS = {
    Kind.LT: ("fcmp olt", "icmp ult", "icmp slt"),
    Kind.LE: ("fcmp ole", "icmp ule", "icmp sle"),
    Kind.EQ: ("fcmp oeq", "icmp eq", "icmp eq"),
}
_INTRINSICS = {Kind.MULADD: "fmuladd", Kind.SQRT: "sqrt"}
_PERMUTES = {16: "llvm.x86.avx512.permvar.sf.512", 8: "llvm.x86.avx2.permps"}
_HALF_DOTS = {
    16: "llvm.x86.avx512.pmaddw.d.512",
    8: "llvm.x86.avx2.pmadd.wd",
    4: "llvm.x86.sse2.pmadd.wd",
}


class ExpressionPrinter:
    """Appends to `lines` what computes an expression, and returns the text that names its value."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.lines: list[str] = []
        self.declarations: dict[str, str] = {}  # of the intrinsics called
        self.numbers = count()

    def define(self, instruction: str) -> str:
        self.lines.append(f"{(name := f'%t.{next(self.numbers)}')} = {instruction}")
        return name

    def call(self, result: str, name: str, arguments: list[str]) -> str:
        types = ", ".join(argument.rsplit(" ", 1)[0] for argument in arguments)
        self.declarations[name] = f"declare {result} @{name}({types})"
        return f"call {result} @{name}({', '.join(arguments)})"

    def address(self, buffer: Buffer, at: Expr) -> str:
        base = ("@" if buffer.storage is Storage.CONSTANT else "%") + buffer.name
        variable, offset = at.split_offset()
        for part in (variable, at.like(offset)):
            if not part.equals_const(0):
                step = self.typed(part)
                base = self.define(
                    f"getelementptr {self.element(buffer.scalar)}, ptr {base}, {step}"
                )
        return f"ptr {base}"

    def typed(self, expr: Expr) -> str:
        return f"{self.spell(expr.type)} {self.value(expr)}"

    def named(self, expr: Expr) -> str:
        """Like `typed`, but never a literal, so that the type is all before the last space."""
        if expr.kind is not Kind.CONST:
            return self.typed(expr)
        return f"{self.spell(expr.type)} {self.define(f'freeze {self.typed(expr)}')}"

    def value(self, expr: Expr) -> str:
        if expr.kind is Kind.CONST:
            return self.literal(expr.value, expr.type)
        return self.define(self.instruction(expr))

    def instruction(self, expr: Expr) -> str:
        result, args, lanes = self.spell(expr.type), expr.args, expr.type.lanes
        operand = args[0].type.scalar if args else expr.type.scalar
        match expr.kind:
            case Kind.VAR:
                return f"load {result}, ptr %{expr.value}"
            case Kind.LOAD:
                place = self.address(expr.value, args[0])
                return f"load {result}, {place}, align {expr.type.scalar.size_bytes}"
            case kind if kind in _ARITHMETIC:
                of_floats, of_integers = _ARITHMETIC[kind]
                name = of_floats if operand is Scalar.F32 else of_integers
                return f"{name} {self.typed(args[0])}, {self.value(args[1])}"
            case kind if kind in _COMPARISONS:
                of_floats, unsigned, signed = _COMPARISONS[kind]
                of_integers = unsigned if operand.is_unsigned else signed
                name = of_floats if operand is Scalar.F32 else of_integers
                return f"{name} {self.typed(args[0])}, {self.value(args[1])}"
            case Kind.NOT:
                return f"xor {self.typed(args[0])}, {self.literal(1, expr.type)}"
            case Kind.SELECT:
                return "select " + ", ".join(map(self.typed, args))
            case Kind.MULADD | Kind.SQRT:
                name = f"llvm.{_INTRINSICS[expr.kind]}.{f'v{lanes}' if lanes > 1 else ''}f32"
                return self.call(result, name, [self.named(arg) for arg in args])
            case Kind.CAST:
                name = self.conversion(operand, expr.type.scalar)
                return f"{name} {self.typed(args[0])} to {result}"
            case Kind.BITCAST:
                return f"bitcast {self.typed(args[0])} to {result}"
            case Kind.SPLAT:
                first = self.define(f"insertelement {result} poison, {self.typed(args[0])}, i32 0")
                everywhere = f"<{lanes} x i32> zeroinitializer"
                return f"shufflevector {result} {first}, {result} poison, {everywhere}"
            case Kind.SHUFFLE:
                picks = ", ".join(f"i32 {lane}" for lane in expr.value)
                return (
                    f"shufflevector {', '.join(map(self.typed, args))}, <{lanes} x i32> <{picks}>"
                )
            case Kind.ANY:
                name = f"llvm.vector.reduce.or.v{args[0].type.lanes}i1"
                return self.call(result, name, [self.named(args[0])])
            case Kind.PERMUTE:
                return self.permute(*args)
            case Kind.DOT:
                return self.dot(*args)
        raise AssertionError(expr.kind)

    def permute(self, table: Expr, picks: Expr) -> str:
        result, lanes = self.spell(table.type), table.type.lanes
        if lanes in _PERMUTES:
            return self.call(result, _PERMUTES[lanes], [self.named(table), self.named(picks)])
        source, wanted, built = self.typed(table), self.typed(picks & lanes - 1), "poison"
        for lane in range(lanes):
            pick = self.define(f"extractelement {wanted}, i32 {lane}")
            picked = self.define(f"extractelement {source}, i32 {pick}")
            built = self.define(f"insertelement {result} {built}, float {picked}, i32 {lane}")
        return f"freeze {result} {built}"

    def dot(self, inputs: Expr, weights: Expr, total: Expr) -> str:
        result, lanes, kind = self.spell(total.type), total.type.lanes, self.target.dot
        parts = f"<{2 * lanes} x i16>" if kind is Dot.HALVES else f"<{4 * lanes} x i8>"
        factors = [
            f"{parts} {self.define(f'bitcast {self.typed(words)} to {parts}')}"
            for words in (inputs, weights)
        ]
        if kind is Dot.HALVES:
            products = self.define(self.call(result, _HALF_DOTS[lanes], factors))
            return f"add {self.typed(total)}, {products}"
        name = f"llvm.x86.avx512.vpdpbusd.{32 * lanes}"
        if self.target.unit == "neon":
            name = f"llvm.aarch64.neon.{'usdot' if kind is Dot.MIXED_BYTES else 'sdot'}.v4i32.v16i8"
        return self.call(result, name, [self.named(total), *factors])

    def bits(self, scalar: Scalar) -> int:
        special = {Scalar.BOOL: 1, Scalar.INDEX: 8 * self.target.pointer_bytes}
        return special.get(scalar) or 8 * scalar.size_bytes

    def element(self, scalar: Scalar) -> str:
        return "float" if scalar is Scalar.F32 else f"i{self.bits(scalar)}"

    def spell(self, type_: Type) -> str:
        element = self.element(type_.scalar)
        return element if type_.lanes == 1 else f"<{type_.lanes} x {element}>"

    def literal(self, value: float, type_: Type) -> str:
        if type_.scalar is Scalar.F32:
            text = "0x" + struct.pack(">d", np.float32(value)).hex()
        else:
            text = str(int(value))
        return text if type_.lanes == 1 else f"splat ({self.element(type_.scalar)} {text})"

    def conversion(self, source: Scalar, result: Scalar) -> str:
        if source is Scalar.F32:
            return "fptoui" if result.is_unsigned else "fptosi"
        if result is Scalar.F32:
            return "uitofp" if source.is_unsigned else "sitofp"
        if self.bits(result) > self.bits(source):
            return "zext" if source.is_unsigned else "sext"
        return "trunc" if self.bits(result) < self.bits(source) else "bitcast"
