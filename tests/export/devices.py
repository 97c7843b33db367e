"""Builds for other CPUs, and the models that between them stand for every family."""

import shutil
import subprocess
from dataclasses import replace
from functools import cache

import pytest

import vedette
from tests import graphs
from vedette.compiler.target import DEVICES
from vedette.export import Program, c, probe_rows
from vedette.export.emulate import Runner
from vedette.graph.detector import SAVES_FLASH

M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
M4_GCC = ["arm-none-eabi-gcc", *M4]
COMPILERS = {
    "cortex-m4": M4_GCC,
    "cortex-a72": ["aarch64-linux-gnu-gcc", "-mcpu=cortex-a72"],
    "rv32imc": ["clang", "--target=riscv32", "-march=rv32imc", "-mno-relax"],
}
# A compiler may call these for a loop, even where there is no C library.
MEMORY_ROUTINES = """
typedef __SIZE_TYPE__ size_t;
void *memset(void *to, int byte, size_t count)
{
    while (count--) ((volatile char *)to)[count] = (char)byte;
    return to;
}
void *memcpy(void *to, const void *from, size_t count)
{
    while (count--) ((volatile char *)to)[count] = ((const char *)from)[count];
    return to;
}
"""


def in_tables(detector):
    return replace(detector, card={SAVES_FLASH: True})


MODELS = {
    **{kind: lambda kind=kind: graphs.detector(kind, 1, 23) for kind in graphs.KINDS},
    "boosted_tables": lambda: in_tables(graphs.detector("boosted", 1, 23)),
    "forest_tables": lambda: in_tables(graphs.detector("forest", 1, 23)),
    "tracker": graphs.tracker,
    "int8_frames": lambda: graphs.frame_detector(in_integers=True),
    "automotive": lambda: vedette.load("builtin:avtp").detector,
    "drone": lambda: vedette.load("builtin:uav").detector,
}


@cache
def case(name):
    program = Program(MODELS[name]())
    return program, probe_rows(program.detector, 128)


def need(*programs):
    if absent := [name for name in programs if not shutil.which(name)]:
        pytest.skip(f"no {absent[0]}")


def runner(target):
    found = Runner(DEVICES[target])
    if found.lacks:
        pytest.skip(f"no {found.lacks}")
    return found


def cross_compiled(detector, compiler, folder, *flags):
    """The model's object, and one with the routines that it may call. GCC is left to fuse."""
    need(compiler[0])
    for name, content in c.to_c(detector, "model").items():
        (folder / name).write_bytes(content)
    (folder / "memory.c").write_text(MEMORY_ROUTINES)
    command = [*compiler, *graphs.STRICT_C, "-ffreestanding", *flags, "-c", "model.c", "memory.c"]
    subprocess.run(command, cwd=folder, check=True)
    return [folder / "model.o", folder / "memory.o"]
