"""Runs an object file: links it to a small driver, then starts that here or under QEMU."""

import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vedette.compiler.codegen import emit_object
from vedette.compiler.target import Target
from vedette.errors import VedetteError
from vedette.export.frames import LONGEST_FRAME_BYTES, as_frames
from vedette.export.inputs import reads_frames
from vedette.export.objects import render_ir
from vedette.export.program import Program
from vedette.graph import Array


@dataclass(frozen=True)
class _Machine:
    name: str  # as QEMU and Linux call it
    linkers: tuple[str, ...]  # the prefixes of GNU linkers for it
    # Machine code, as llvmlite assembles only for its own CPU. The call's number is argument 4.
    system_call: bytes
    read: int = 63
    write: int = 64
    exit: int = 93
    entry_offset: int = 0  # Thumb code is called at an odd address


_RISCV_LINKERS = ("riscv64-unknown-elf-", "riscv64-linux-gnu-")
_RISCV_CALL = bytes.fromhex("b688 73000000 8280")  # mv a7, a3; ecall; ret
_MACHINES = {
    # mov eax, ecx; syscall; ret
    "x86_64": _Machine("x86_64", ("x86_64-linux-gnu-",), bytes.fromhex("89c8 0f05 c3"), 0, 1, 60),
    # mov x8, x3; svc 0; ret
    "aarch64": _Machine(
        "aarch64", ("aarch64-linux-gnu-",), bytes.fromhex("e80303aa 010000d4 c0035fd6")
    ),
    # push {r7, lr}; mov r7, r3; svc 0; pop {r7, pc}
    "thumbv7em": _Machine(
        "arm", ("arm-none-eabi-",), bytes.fromhex("80b5 1f46 00df 80bd"), 3, 4, 1, entry_offset=1
    ),
    "riscv32": _Machine("riscv32", _RISCV_LINKERS, _RISCV_CALL),
    "riscv64": _Machine("riscv64", _RISCV_LINKERS, _RISCV_CALL),
}


def _first_found(*names: str) -> str | None:
    return next(filter(None, map(shutil.which, names)), None)


class Runner:
    def __init__(self, target: Target, *, always_emulated: bool = False) -> None:
        self.target, self._machine = target, _MACHINES[target.triple.partition("-")[0]]
        name = self._machine.name
        is_here = sys.platform == "linux" and platform.machine() == name
        linkers = [
            "ld.lld",
            *(f"{prefix}ld" for prefix in self._machine.linkers),
            *["ld"] * is_here,
        ]
        self._linker = _first_found(*linkers)
        self._qemu = _first_found(f"qemu-{name}", f"qemu-{name}-static")
        self.is_emulated = always_emulated or not is_here
        lacking = ["ld.lld"] * (not self._linker)
        lacking += [f"qemu-{name}"] * (self.is_emulated and not self._qemu)
        self.lacks = " or ".join(lacking)  # the programs that it needs and cannot find

    def link(self, program: Program, objects: Sequence[bytes | Path], folder: Path) -> Path:
        """The objects must define the program's header, and anything that they call."""
        assert self._linker is not None
        driver = render_ir(
            program,
            "driver.ll",
            self.target,
            machine=self._machine,
            frame_bytes=LONGEST_FRAME_BYTES,
        )
        paths = []
        for number, code in enumerate([emit_object(driver, self.target), *objects]):
            paths.append(folder / f"part_{number}.o" if isinstance(code, bytes) else code)
            if isinstance(code, bytes):
                paths[-1].write_bytes(code)
        # Relaxing would lean on a register that only a C library's start-up code sets.
        options = ["-static", "--gc-sections", "--no-relax"]
        options += ["-m", "elf32lriscv"] * (self._machine.name == "riscv32")
        _run([self._linker, *options, *paths, "-o", folder / "driver"])
        return folder / "driver"

    def start(self, executable: Path, records: bytes, qemu_options: Sequence[str] = ()) -> bytes:
        command: list[str | Path] = [executable]
        if self.is_emulated:
            assert self._qemu is not None
            cpu = ["-cpu", self.target.cpu] * (self._machine.name == "aarch64")
            command = [self._qemu, *cpu, *qemu_options, executable]
        # From a file, unlike a pipe, every read gives a whole record.
        (given := executable.with_name("records")).write_bytes(records)
        with given.open("rb") as source:
            return _run(command, source.fileno())

    def run(self, program: Program, objects: Sequence[bytes | Path], rows: Array) -> list[Array]:
        """Probabilities, scores and classes. With state, the rows are one stream from its start."""
        with tempfile.TemporaryDirectory() as folder:
            output = self.start(self.link(program, objects, Path(folder)), packed(program, rows))
        words = np.frombuffer(output, "<f4").reshape(len(rows), -1)
        return [words[:, :-2], words[:, -2:-1], words[:, -1:].view("<i4")]


def packed(program: Program, rows: Array) -> bytes:
    """What the driver reads. A frame is padded, and its length follows."""
    if reads_frames(program.detector):
        return b"".join(f.ljust(LONGEST_FRAME_BYTES) + bytes([len(f)]) for f in as_frames(rows))
    return rows.astype("<f4").tobytes()


def _run(command: Sequence[str | Path], source: int = subprocess.DEVNULL) -> bytes:
    failure = f"cannot check the export: {Path(command[0]).name}"
    try:
        done = subprocess.run(command, stdin=source, capture_output=True, check=False)
    except OSError as error:
        raise VedetteError(f"{failure} does not start: {error.strerror}") from None
    if done.returncode:
        complaint = done.stderr[:2000].decode(errors="replace").strip()
        raise VedetteError(f"{failure} ended with status {done.returncode}. {complaint}")
    return done.stdout
