"""Prints the loop form as LLVM IR. Variables are stack slots, which LLVM turns into registers."""

from collections.abc import Sequence
from dataclasses import dataclass

from vedette.compiler import loops
from vedette.compiler.llvm_expressions import ExpressionPrinter
from vedette.compiler.loops import Buffer, Expr, Function
from vedette.compiler.target import Target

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


class _Printer(ExpressionPrinter):
    def __init__(self, target: Target, unoptimised: bool) -> None:
        super().__init__(target)
        self.unoptimised = unoptimised
        self.slots: list[str] = []
        self.workspace_bytes = 0

    def parameter(self, parameter: Buffer | Expr) -> str:
        if isinstance(parameter, Buffer):
            return f"ptr noalias %{parameter.name}"
        argument = f"{self.spell(parameter.type)} %{parameter.value}.passed"
        self.assign(parameter, argument, declares=True)
        return argument

    def section(self, kind: str, function: Function) -> str:
        """With sections of its own, a function that a program does not call takes no flash."""
        return f'section ".{kind}.{function.name}"' if self.target.is_device else ""

    def place_buffers(self, function: Function) -> list[str]:
        """Gives each working buffer its room, and returns the definitions of the constants."""
        constants, stack_bytes, is_device = [], 0, self.target.is_device
        align = f"align {min(4 * self.target.lanes, 16) if is_device else _CACHE_LINE_BYTES}"
        data = self.section("rodata", function)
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
        return constants

    def module(self, function: Function) -> str:
        parameters = [self.parameter(each) for each in function.parameters]
        constants, text = self.place_buffers(function), self.section("text", function)
        self.block(function.body)
        if self.workspace_bytes:
            parameters.append("ptr noalias %workspace")
            arguments = ["ptr %workspace.past", f"i64 -{_CACHE_LINE_BYTES}"]
            self.slots[:0] = [
                f"%workspace.past = getelementptr i8, ptr %workspace, i64 {_CACHE_LINE_BYTES - 1}",
                f"%workspace.aligned = {self.call('ptr', 'llvm.ptrmask', arguments)}",
            ]
        width = 32 * max(self.target.lanes, 4)
        probes = '"probe-stack"="inline-asm"' * (self.target.has_linux or not self.target.is_device)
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
