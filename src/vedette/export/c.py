"""C99: a header and a source file."""

import ctypes
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vedette.compiler.c99 import print_c
from vedette.compiler.loops import IS_64_BIT
from vedette.compiler.sliding import slide
from vedette.compiler.state import initial_state
from vedette.compiler.target import PORTABLE
from vedette.errors import VedetteError
from vedette.export.frames import as_frames
from vedette.export.inputs import reads_frames
from vedette.export.program import Program, symbol_prefix
from vedette.graph import Array, Detector


def to_c(detector: Detector, stem: str) -> dict[str, bytes]:
    """The contents of STEM.h and STEM.c, by file name."""
    program = Program(detector, stem)
    source = program.render("model.c", functions=print_c(*program.lowered(PORTABLE)))
    return program.header() | {f"{stem}.c": source.encode()}


def find_compiler() -> list[str] | None:
    command = shlex.split(os.environ.get("CC", "")) or ["cc"]
    return command if shutil.which(command[0]) else None


def each_build(files: dict[str, bytes], compiler: list[str] | None) -> list[list[str]]:
    """A 32-bit device may run other code than this machine would."""
    if compiler and any(IS_64_BIT.value.encode() in content for content in files.values()):
        return [[*compiler, f"-D{IS_64_BIT.value}={value}"] for value in (0, 1)]
    return [compiler] if compiler else []


def build_library(files: dict[str, bytes], compiler: Sequence[str]) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        sources = [str(Path(folder, name)) for name in files if name.endswith(".c")]
        library = str(Path(folder, "model.so"))
        command = [*compiler, "-std=c99", "-shared", "-fPIC", *sources, "-o", library]
        if not any(word.startswith("-O") for word in compiler):
            command.append("-O2")
        built = subprocess.run(command, capture_output=True, errors="replace", check=False)
        if built.returncode:
            raise VedetteError(f"{compiler[0]} could not build the export: {built.stderr[:2000]}")
        try:
            return ctypes.CDLL(library)
        except OSError:
            raise VedetteError(
                f"cannot check the export: what {compiler[0]} builds does not load here; "
                "set CC to a compiler for this machine, and TMPDIR to a folder that allows programs"
            ) from None


def run_c(library: ctypes.CDLL, stem: str, detector: Detector, records: Array) -> list[Array]:
    """With state, the records are one stream from its start."""
    name, frames = symbol_prefix(stem), reads_frames(detector)
    state = np.full_like(initial_state(slide(detector.verdict_graph)), np.nan)
    stream = [state.ctypes] if len(state) else []
    if stream:
        library[f"{name}_init"](*stream)
    judge = library[f"{name}_step" if stream else f"{name}_predict"]
    given: list[tuple[object, ...]] = (
        [(frame, ctypes.c_size_t(len(frame))) for frame in as_frames(records)]
        if frames
        else [(record.ctypes,) for record in np.ascontiguousarray(records, np.float32)]
    )
    probabilities = np.zeros((len(records), len(detector.classes)), np.float32)
    scores = np.zeros((len(records), 1), np.float32)
    chosen = [
        [judge(*stream, *record, result.ctypes, score.ctypes)]
        for record, result, score in zip(given, probabilities, scores, strict=True)
    ]
    return [probabilities, scores, np.array(chosen)]
