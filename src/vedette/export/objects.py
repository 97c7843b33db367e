"""An object file for another CPU, straight from LLVM. It has the C export's header."""

from vedette.compiler.codegen import emit_object
from vedette.compiler.llvm import print_llvm
from vedette.compiler.target import DEVICES, Target
from vedette.errors import UsageError
from vedette.export.program import Program


def device(name: str | None) -> Target:
    if name is None or name.lower() not in DEVICES:
        fault = "an object needs a --target" if name is None else f"there is no target {name!r}"
        raise UsageError(f"{fault}; the targets are {', '.join(DEVICES)}")
    return DEVICES[name.lower()]


def render_ir(program: Program, template: str, target: Target, **more: object) -> str:
    return program.render(template, target=target, size=f"i{8 * target.pointer_bytes}", **more)


def to_object(program: Program, target: Target) -> bytes:
    functions = program.lowered(target)
    return emit_object(
        render_ir(program, "model.ll", target),
        target,
        optimise=not functions[0].is_sprawling,
        private={function.name: print_llvm(function, target).ir for function in functions},
    )
