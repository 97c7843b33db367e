"""Prints the loop form as LLVM IR. Variables are stack slots, which LLVM turns into registers."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from vedette.compiler import loops
from vedette.compiler.loops import Buffer, Expr, Function, Kind, Scalar, Storage, Type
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
_CACHE_LINE_BYTES = 64
# Half of the smallest stack that threads commonly get. Buffers beyond it go to the workspace.
MAX_STACK_BYTES = 256 << 10


@dataclass(frozen=True)
class Module:
    ir: str
    # If not 0, the function has one last parameter more: this much memory, at any address.
    workspace_bytes: int


def print_llvm(function: Function, target: Target) -> Module:
    printer = _Printer(target, function.is_sprawling and not target.is_device)
    ir, size = printer.module(function), printer.workspace_bytes
    return Module(ir, size and size + _CACHE_LINE_BYTES)


def _whole_lines(size_bytes: int) -> int:
    return size_bytes + -size_bytes % _CACHE_LINE_BYTES


class _Printer:
    def __init__(self, target: Target, unoptimised: bool) -> None:
        self.target, self.unoptimised = target, unoptimised
        self.slots: list[str] = []
        self.lines: list[str] = []
        self.declarations: dict[str, str] = {}
        self.numbers = count()
        self.workspace_bytes = 0

    def module(self, function: Function) -> str:
        parameters, constants = [], []
        for parameter in function.parameters:
            if isinstance(parameter, Buffer):
                parameters.append(f"ptr noalias %{parameter.name}")
            else:
                parameters.append(
                    argument := f"{self.spell(parameter.type)} %{parameter.value}.passed"
                )
                self.assign(parameter, argument, declares=True)
        stack_bytes, is_device = 0, self.target.is_device
        align = f"align {min(4 * self.target.lanes, 16) if is_device else _CACHE_LINE_BYTES}"
        # With sections of its own, a function that a program does not call takes no flash.
        text, data = (
            f'section ".{kind}.{function.name}"' * is_device for kind in ("text", "rodata")
        )
        for buffer in sorted(function.buffers, key=lambda buffer: buffer.size_bytes):
            array = f"[{buffer.size_bytes} x i8]"
            if buffer.data is None:
                stack_bytes += _whole_lines(buffer.size_bytes)
                if (stack_bytes > MAX_STACK_BYTES and not is_device) or self.unoptimised:
                    self.in_workspace(buffer.name, buffer.size_bytes)
                else:
                    self.slots.append(f"%{buffer.name} = alloca {array}, {align}")
            else:
                escaped = buffer.data.tobytes().hex("\\")
                place = f"{data}, {align}" if data else align
                constants.append(
                    f'@{buffer.name} = private constant {array} c"\\{escaped}", {place}'
                )
        self.block(function.body)
        if self.workspace_bytes:
            parameters.append("ptr noalias %workspace")
            arguments = ["ptr %workspace.past", f"i64 -{_CACHE_LINE_BYTES}"]
            self.slots[:0] = [
                f"%workspace.past = getelementptr i8, ptr %workspace, i64 {_CACHE_LINE_BYTES - 1}",
                f"%workspace.aligned = {self.call('ptr', 'llvm.ptrmask', arguments)}",
            ]
        width = 32 * max(self.target.lanes, 4)
        probes = '"probe-stack"="inline-asm"' * (self.target.has_linux or not is_device)
        return "\n".join(
            [
                f'target triple = "{self.target.triple}"',
                *constants,
                f"define void @{function.name}({', '.join(parameters)}) #0 {text} {{",
                *self.slots,
                *self.lines,
                "ret void }",
                *self.declarations.values(),
                f'attributes #0 = {{ noinline nounwind "no-builtins" {probes} '
                f'"min-legal-vector-width"="{width}" "prefer-vector-width"="{width}" }}',
            ]
        )

    def block(self, statements: Sequence[loops.Statement]) -> None:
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
                case loops.If(condition, body, otherwise):
                    self.branch(condition, body, repeats=False, otherwise=otherwise)
                case loops.Either(alias, condition, first, second):
                    choice = f"{self.typed(condition)}, ptr %{first.name}, ptr %{second.name}"
                    self.slots.append(f"{(slot := f'%{alias.name}.chosen')} = alloca ptr")
                    self.lines += [
                        f"store volatile ptr {self.define(f'select {choice}')}, ptr {slot}",
                        f"%{alias.name} = load volatile ptr, ptr {slot}",
                    ]
                case loops.Prefetch(buffer, at):
                    read, into_level_1, data = "i32 0", "i32 3", "i32 1"
                    arguments = [self.address(buffer, at), read, into_level_1, data]
                    self.lines.append(self.call("void", "llvm.prefetch.p0", arguments))

    def in_workspace(self, name: str, size_bytes: int) -> None:
        place = f"getelementptr i8, ptr %workspace.aligned, i64 {self.workspace_bytes}"
        self.slots.append(f"%{name} = {place}")
        self.workspace_bytes += _whole_lines(size_bytes)

    def assign(self, variable: Expr, typed_value: str, declares: bool) -> None:
        if declares and self.unoptimised:  # it stays in memory, and there are thousands
            self.in_workspace(variable.value, variable.type.lanes * variable.type.scalar.size_bytes)
        elif declares:
            self.slots.append(f"%{variable.value} = alloca {self.spell(variable.type)}")
        self.lines.append(f"store {typed_value}, ptr %{variable.value}")

    def branch(
        self,
        condition: Expr,
        body: list[loops.Statement],
        repeats: bool,
        otherwise: Sequence[loops.Statement] = (),
    ) -> None:
        test, inside, outside, after = (f"block.{next(self.numbers)}" for _ in range(4))
        self.lines += [f"br label %{test}", f"{test}:"]
        holds = self.typed(condition)
        self.lines += [f"br {holds}, label %{inside}, label %{outside}", f"{inside}:"]
        self.block(body)
        self.lines += [f"br label %{test if repeats else after}", f"{outside}:"]
        self.block(otherwise)
        self.lines += [f"br label %{after}", f"{after}:"]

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
                name = _ARITHMETIC[kind][operand is not Scalar.F32]
                return f"{name} {self.typed(args[0])}, {self.value(args[1])}"
            case kind if kind in _COMPARISONS:
                name = _COMPARISONS[kind][0 if operand is Scalar.F32 else 2 - operand.is_unsigned]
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
