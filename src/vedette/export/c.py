"""C99: a header and a source file."""

import ctypes
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import jinja2
import numpy as np

from vedette.compiler.c99 import print_c
from vedette.compiler.loops import Scalar, Storage
from vedette.compiler.lower import lower_record, lower_restart
from vedette.compiler.sliding import slide
from vedette.compiler.state import initial_state
from vedette.compiler.target import PORTABLE
from vedette.errors import VedetteError
from vedette.export.inputs import caveat, reads_frames
from vedette.graph import Array, Detector
from vedette.sources.avtp import layout
from vedette.sources.tables.meanings import describe_inputs
from vedette.sources.tables.numbers import MISSING_WORDS

# The self-check runs on the caller's stack, and a device has far less.
_MAX_STACK_BYTES = 1 << 20


def c_string(text: str) -> str:
    """Octal escapes for all but plain characters: no quote, trigraph or comment's * survives."""
    if "\0" in text:
        raise VedetteError(f"the name {text!r} holds a NUL, so it cannot be a C string")
    escaped = re.sub(rb"[^\w .,:;()&+=#/-]", lambda byte: b"\\%03o" % byte[0][0], text.encode())
    return f'"{escaped.decode()}"'


def identifier(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")


def symbol_prefix(stem: str) -> str:
    name = identifier(stem).lower()
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def _distinct_identifiers(texts: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for position, text in enumerate(texts):
        name = identifier(text).upper() or str(position)
        while name in taken:
            name += f"_{position}"
        taken[name] = None
    return list(taken)


def to_c(detector: Detector, stem: str) -> dict[str, bytes]:
    """The contents of STEM.h and STEM.c, by file name."""
    if not re.fullmatch(r"[\w .+()-]+", stem):
        raise VedetteError(f"{stem!r} cannot stand in an #include; use letters, digits, - and _")
    graph, frames = slide(detector.verdict_graph), reads_frames(detector)
    function = lower_record(graph, PORTABLE, "judge", Scalar.U8 if frames else Scalar.F32)
    functions = (
        [function, lower_restart(graph, PORTABLE, "restart")] if graph.states else [function]
    )
    if function.bytes_in(Storage.STACK) > _MAX_STACK_BYTES:
        raise VedetteError(f"as C, the model would need over {_MAX_STACK_BYTES >> 20} MB of stack")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("vedette.export"), trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters["c_string"] = c_string
    values = {
        "name": symbol_prefix(stem),
        "NAME": symbol_prefix(stem).upper(),
        "header": f"{stem}.h",
        "inputs": describe_inputs(detector),
        "missing_words": sorted(MISSING_WORDS),
        "classes": detector.classes,
        "is_attack": detector.is_attack.tolist(),
        "input_identifiers": _distinct_identifiers(i.name for i in detector.inputs),
        "class_identifiers": _distinct_identifiers(detector.classes),
        "functions": print_c(*functions),
        "frames": layout if frames else None,
        "state_length": len(initial_state(graph)),
        "caveat": caveat(detector),
        "constant_bytes": sum(each.bytes_in(Storage.CONSTANT) for each in functions),
        "stack_bytes": function.bytes_in(Storage.STACK),
    }
    return {
        f"{stem}.{kind}": templates.get_template(f"model.{kind}.jinja").render(values).encode()
        for kind in "hc"
    }


def find_compiler() -> list[str] | None:
    command = shlex.split(os.environ.get("CC", "")) or ["cc"]
    return command if shutil.which(command[0]) else None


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
    records = np.ascontiguousarray(records, np.uint8 if frames else np.float32)
    length = [ctypes.c_size_t(records.shape[1])] if frames else []
    probabilities = np.zeros((len(records), len(detector.classes)), np.float32)
    scores = np.zeros((len(records), 1), np.float32)
    chosen = [
        [judge(*stream, record.ctypes, *length, result.ctypes, score.ctypes)]
        for record, result, score in zip(records, probabilities, scores, strict=True)
    ]
    return [probabilities, scores, np.array(chosen)]
