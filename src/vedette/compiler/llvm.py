"""Prints the loop form as LLVM IR. Variables are stack slots, which LLVM turns into registers."""

import struct
from itertools import count

import numpy as np

from vedette.compiler import loops
from vedette.compiler.loops import Buffer, Expr, Function, Kind, Scalar, Storage, Type
from vedette.compiler.target import Target

# Float, then integer.
_ARITHMETIC = {
    Kind.ADD: ("fadd", "add"),
    Kind.SUB: ("fsub", "sub"),
    Kind.MUL: ("fmul", "mul"),
    Kind.DIV: ("fdiv", ""),
    Kind.AND: ("", "and"),
    Kind.OR: ("", "or"),
    Kind.SHL: ("", "shl"),
}
# Float, unsigned, signed.
_COMPARISONS = {
    Kind.LT: ("fcmp olt", "icmp ult", "icmp slt"),
    Kind.LE: ("fcmp ole", "icmp ule", "icmp sle"),
    Kind.EQ: ("fcmp oeq", "icmp eq", "icmp eq"),
}
_PERMUTES = {16: "llvm.x86.avx512.permvar.sf.512", 8: "llvm.x86.avx2.permps"}
_CACHE_LINE_BYTES = 64


def print_llvm(function: Function, target: Target) -> str:
    return _Printer(target).module(function)


def _element(scalar: Scalar) -> str:
    special = {Scalar.F32: "float", Scalar.BOOL: "i1"}
    return special.get(scalar) or f"i{8 * scalar.size_bytes}"


def _spell(type_: Type) -> str:
    element = _element(type_.scalar)
    return element if type_.lanes == 1 else f"<{type_.lanes} x {element}>"


def _literal(value: float, type_: Type) -> str:
    if type_.scalar is Scalar.F32:
        text = "0x" + struct.pack(">d", np.float32(value)).hex()
    else:
        text = str(int(value))
    return text if type_.lanes == 1 else f"splat ({_element(type_.scalar)} {text})"


class _Printer:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.slots: list[str] = []
        self.lines: list[str] = []
        self.declarations: dict[str, str] = {}
        self.numbers = count()

    def module(self, function: Function) -> str:
        parameters, constants = [], []
        for parameter in function.parameters:
            if isinstance(parameter, Buffer):
                parameters.append(f"ptr noalias %{parameter.name}")
            else:
                parameters.append(argument := f"{_spell(parameter.type)} %{parameter.value}.passed")
                self.assign(parameter, argument, declares=True)
        for buffer in function.buffers:
            array, align = f"[{buffer.size_bytes} x i8]", f"align {_CACHE_LINE_BYTES}"
            if buffer.data is None:
                self.slots.append(f"%{buffer.name} = alloca {array}, {align}")
            else:
                escaped = buffer.data.tobytes().hex("\\")
                constants.append(
                    f'@{buffer.name} = private constant {array} c"\\{escaped}", {align}'
                )
        self.block(function.body)
        width = 32 * max(self.target.lanes, 4)
        return "\n".join(
            [
                f'target triple = "{self.target.triple}"',
                *constants,
                f"define void @{function.name}({', '.join(parameters)}) #0 {{",
                *self.slots,
                *self.lines,
                "ret void }",
                *self.declarations.values(),
                f'attributes #0 = {{ noinline nounwind "no-builtins" "probe-stack"="inline-asm" '
                f'"min-legal-vector-width"="{width}" "prefer-vector-width"="{width}" }}',
            ]
        )

    def block(self, statements: list[loops.Statement]) -> None:
        for statement in statements:
            match statement:
                case loops.Assign(variable, value, declares):
                    self.assign(variable, self.typed(value), declares)
                case loops.Store(buffer, at, value):
                    stored, place = self.typed(value), self.address(buffer, at)
                    self.lines.append(f"store {stored}, {place}, align {buffer.scalar.size_bytes}")
                case loops.For(counter, start, stop, step, body):
                    self.assign(counter, self.typed(start), declares=True)
                    advance = loops.Assign(counter, counter + step, declares=False)
                    self.branch(counter < stop, [*body, advance], repeats=True)
                case loops.While(condition, body):
                    self.branch(condition, body, repeats=True)
                case loops.If(condition, body):
                    self.branch(condition, body, repeats=False)
                case loops.Prefetch(buffer, at):
                    read, into_level_2, data = "i32 0", "i32 2", "i32 1"
                    arguments = [self.address(buffer, at), read, into_level_2, data]
                    self.lines.append(self.call("void", "llvm.prefetch.p0", arguments))

    def assign(self, variable: Expr, typed_value: str, declares: bool) -> None:
        if declares:
            self.slots.append(f"%{variable.value} = alloca {_spell(variable.type)}")
        self.lines.append(f"store {typed_value}, ptr %{variable.value}")

    def branch(self, condition: Expr, body: list[loops.Statement], repeats: bool) -> None:
        test, inside, after = (f"block.{next(self.numbers)}" for _ in range(3))
        self.lines += [f"br label %{test}", f"{test}:"]
        holds = self.typed(condition)
        self.lines += [f"br {holds}, label %{inside}, label %{after}", f"{inside}:"]
        self.block(body)
        self.lines += [f"br label %{test if repeats else after}", f"{after}:"]

    def define(self, instruction: str) -> str:
        self.lines.append(f"{(name := f'%t.{next(self.numbers)}')} = {instruction}")
        return name

    def call(self, result: str, name: str, arguments: list[str]) -> str:
        types = ", ".join(argument.rsplit(" ", 1)[0] for argument in arguments)
        self.declarations[name] = f"declare {result} @{name}({types})"
        return f"call {result} @{name}({', '.join(arguments)})"

    def address(self, buffer: Buffer, at: Expr) -> str:
        base = ("@" if buffer.storage is Storage.CONSTANT else "%") + buffer.name
        offset = self.typed(at)
        return "ptr " + self.define(
            f"getelementptr {_element(buffer.scalar)}, ptr {base}, {offset}"
        )

    def typed(self, expr: Expr) -> str:
        return f"{_spell(expr.type)} {self.value(expr)}"

    def named(self, expr: Expr) -> str:
        """Like `typed`, but never a literal, so that the type is all before the last space."""
        if expr.kind is not Kind.CONST:
            return self.typed(expr)
        return f"{_spell(expr.type)} {self.define(f'freeze {self.typed(expr)}')}"

    def value(self, expr: Expr) -> str:
        if expr.kind is Kind.CONST:
            return _literal(expr.value, expr.type)
        return self.define(self.instruction(expr))

    def instruction(self, expr: Expr) -> str:
        result, args, lanes = _spell(expr.type), expr.args, expr.type.lanes
        operand = args[0].type.scalar if args else expr.type.scalar
        match expr.kind:
            case Kind.VAR:
                return f"load {result}, ptr %{expr.value}"
            case Kind.LOAD:
                place = self.address(expr.value, args[0])
                return f"load {result}, {place}, align {expr.type.scalar.size_bytes}"
            case kind if kind in _ARITHMETIC:
                name = _ARITHMETIC[kind][operand is not Scalar.F32]
                return f"{name} {self.typed(args[0])}, {self.value(args[1])}"
            case kind if kind in _COMPARISONS:
                name = _COMPARISONS[kind][0 if operand is Scalar.F32 else 2 - operand.is_unsigned]
                return f"{name} {self.typed(args[0])}, {self.value(args[1])}"
            case Kind.NOT:
                return f"xor {self.typed(args[0])}, {_literal(1, expr.type)}"
            case Kind.SELECT:
                return "select " + ", ".join(map(self.typed, args))
            case Kind.MULADD:
                name = f"llvm.fmuladd.{f'v{lanes}' if lanes > 1 else ''}f32"
                return self.call(result, name, [self.named(arg) for arg in args])
            case Kind.CAST:
                return f"{_conversion(operand, expr.type.scalar)} {self.typed(args[0])} to {result}"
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
            case Kind.DOT4:
                return self.dot4(*args)
        raise AssertionError(expr.kind)

    def permute(self, table: Expr, picks: Expr) -> str:
        result, lanes = _spell(table.type), table.type.lanes
        if lanes in _PERMUTES:
            return self.call(result, _PERMUTES[lanes], [self.named(table), self.named(picks)])
        source, wanted, built = self.typed(table), self.typed(picks & lanes - 1), "poison"
        for lane in range(lanes):
            pick = self.define(f"extractelement {wanted}, i32 {lane}")
            picked = self.define(f"extractelement {source}, i32 {pick}")
            built = self.define(f"insertelement {result} {built}, float {picked}, i32 {lane}")
        return f"freeze {result} {built}"

    def dot4(self, unsigned: Expr, signed: Expr, total: Expr) -> str:
        result, lanes, features = _spell(total.type), total.type.lanes, self.target.features
        as_bytes = f"<{4 * lanes} x i8>"
        sums = self.named(total)
        left, right = (
            f"{as_bytes} {self.define(f'bitcast {self.typed(words)} to {as_bytes}')}"
            for words in (unsigned, signed)
        )
        if "avx512vnni" in features or ("avxvnni" in features and lanes == 8):
            return self.call(result, f"llvm.x86.avx512.vpdpbusd.{32 * lanes}", [sums, left, right])
        if "i8mm" in features:
            return self.call(result, "llvm.aarch64.neon.usdot.v4i32.v16i8", [sums, left, right])
        wide = f"<{4 * lanes} x i32>"
        left, right = self.define(f"zext {left} to {wide}"), self.define(f"sext {right} to {wide}")
        products = f"{wide} {self.define(f'mul {wide} {left}, {right}')}"
        for byte in range(4):
            picks = ", ".join(f"i32 {4 * lane + byte}" for lane in range(lanes))
            part = self.define(
                f"shufflevector {products}, {wide} poison, <{lanes} x i32> <{picks}>"
            )
            sums = f"{result} {self.define(f'add {sums}, {part}')}"
        return f"freeze {sums}"


def _conversion(source: Scalar, result: Scalar) -> str:
    if source is Scalar.F32:
        return "fptoui" if result.is_unsigned else "fptosi"
    if result is Scalar.F32:
        return "uitofp" if source.is_unsigned else "sitofp"
    if source is Scalar.BOOL or result.size_bytes > source.size_bytes:
        return "zext" if source.is_unsigned else "sext"
    return "trunc" if result.size_bytes < source.size_bytes else "bitcast"
