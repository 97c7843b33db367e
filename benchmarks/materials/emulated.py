"""Instruction counts under QEMU. They are not times: no board is run."""

import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vedette.compiler.target import DEVICES
from vedette.export import Program
from vedette.export.emulate import Runner, packed
from vedette.export.objects import to_object
from vedette.graph import Array

M4_GCC = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard"]
M4_GCC += ["-mfpu=fpv4-sp-d16", "-ffunction-sections", "-fdata-sections", "-w"]


@dataclass(frozen=True)
class Cost:
    instructions: float  # for each record
    flash_kb: float  # of the linked program, whose driver takes under 200 bytes


def cost(program: Program, target: str, objects: Sequence[bytes | Path], rows: Array) -> Cost:
    runner = Runner(DEVICES[target], always_emulated=True)
    with tempfile.TemporaryDirectory() as folder:
        executable, log = runner.link(program, objects, Path(folder)), Path(folder, "log")
        trace = ["-singlestep", "-d", "exec,nochain", "-D", str(log)]
        runner.start(executable, packed(program, rows), trace)
        # A line ends with the function's name. The driver's system calls have none.
        with log.open() as lines:
            count = sum(not line.endswith((" _start\n", "] \n")) for line in lines)
        code, data = subprocess.check_output(["size", executable]).splitlines()[1].split()[:2]
    return Cost(count / len(rows), (int(code) + int(data)) / 1024)


def object_cost(program: Program, target: str, rows: Array) -> Cost:
    return cost(program, target, [to_object(program, DEVICES[target])], rows)


def m4_cost(program: Program, files: dict[str, bytes], flags: list[str], rows: Array) -> Cost:
    """`files` has a model.c, which defines the program's entry."""
    libraries = [
        Path(subprocess.check_output([*M4_GCC, f"-print-file-name={name}"], text=True).strip())
        for name in ("libm.a", "libc_nano.a", "libgcc.a")
    ]
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        subprocess.run([*M4_GCC, *flags, "-c", "model.c"], cwd=folder, check=True)
        return cost(program, "cortex-m4", [Path(folder, "model.o"), *libraries], rows)
