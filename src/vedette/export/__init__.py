"""Models as C99, objects, ONNX or TFLite. Each is held to the evaluator before it is kept."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from vedette.atomic import atomic_write, check_output
from vedette.console import log
from vedette.errors import UsageError, VedetteError, needs_extra
from vedette.export.inputs import caveat
from vedette.export.probes import probe_rows
from vedette.export.program import Footprint, Program
from vedette.export.verify import TOLERANCE, Check, Run, verify
from vedette.graph import Array, Detector, file

__all__ = [
    "FORMATS",
    "TOLERANCE",
    "Check",
    "Export",
    "Footprint",
    "Program",
    "caveat",
    "export",
    "probe_rows",
]

_CODE_SUFFIXES = (".c", ".o")


@dataclass(frozen=True)
class Export:
    files: dict[Path, bytes]
    runs: list[Run]  # one for each way that it can be built; none if this machine cannot run it
    lacks: str = ""  # what this machine would need to run it
    example: dict[Path, bytes] = field(default_factory=dict)
    footprint: Footprint | None = None
    is_rounded: bool = False  # its runtime rounds integer layers in a way of its own
    check: Check | None = None


def _named(detector: Detector, path: Path) -> tuple[Program, Path]:
    """PATH names the code or its header, or both without a suffix, or a folder for them."""
    if path.is_dir():
        path /= "model"
    stem = path.stem if path.suffix in (*_CODE_SUFFIXES, ".h") else path.name
    return Program(detector, stem), path.parent


def _within(folder: Path, files: dict[str, bytes]) -> dict[Path, bytes]:
    return {folder / name: content for name, content in files.items()}


def _c(detector: Detector, path: Path, target: str | None) -> Export:
    from vedette.export import c

    program, folder = _named(detector, path)
    files, compiler = c.to_c(detector, program.stem), c.find_compiler()
    libraries = [c.build_library(files, each) for each in c.each_build(files, compiler)]
    return Export(
        _within(folder, files),
        [partial(c.run_c, library, program.stem, detector) for library in libraries],
        "C compiler",
        _within(folder, program.example(".c")),
        program.footprint,
    )


def _object(detector: Detector, path: Path, target: str | None) -> Export:
    from vedette.export import emulate, objects

    runner, (program, folder) = emulate.Runner(objects.device(target)), _named(detector, path)
    code = objects.to_object(program, runner.target)
    return Export(
        _within(folder, program.header() | {f"{program.stem}.o": code}),
        [] if runner.lacks else [partial(runner.run, program, [code])],
        runner.lacks,
        _within(folder, program.example(".o")),
        program.footprint,
    )


def _onnx(detector: Detector, path: Path, target: str | None) -> Export:
    with needs_extra("export"):
        from vedette.export import onnx

    model = onnx.to_onnx(detector)
    return Export({path: model}, [partial(onnx.run_onnx, model)])


def _tflite(detector: Detector, path: Path, target: str | None) -> Export:
    with needs_extra("export"):
        from vedette.export import tflite

    model, is_rounded = tflite.to_tflite(detector), tflite.has_integer_layers(detector.graph)
    return Export({path: model}, [partial(tflite.run_tflite, model)], is_rounded=is_rounded)


FORMATS: dict[str, Callable[[Detector, Path, str | None], Export]] = {
    "c": _c,
    "onnx": _onnx,
    "tflite": _tflite,
    "object": _object,
}
_FORMAT_OF_SUFFIX = {".c": "c", ".o": "object", ".onnx": "onnx", ".tflite": "tflite"}


def export(
    detector: Detector,
    to: str | None,
    path: str | os.PathLike[str],
    inputs: Iterable[Path] = (),
    target: str | None = None,
    rows: Array | None = None,
) -> Export:
    """Write the files, unless one of them is among `inputs` or would replace a model.

    `rows` are the user's own, to check the export on as well.
    """
    if to is None and (to := _FORMAT_OF_SUFFIX.get(Path(path).suffix)) is None:
        raise UsageError(
            f"{path}: name the format with --to, or end the name in {', '.join(_FORMAT_OF_SUFFIX)}"
        )
    if (to := to.lower()) not in FORMATS:
        raise UsageError(f"cannot export to {to!r}; the formats are {', '.join(FORMATS)}")
    if target is not None and to != "object":
        raise UsageError(f"--target goes with --to object; {to} is the same for every CPU")
    if rows is not None and not len(rows):
        raise VedetteError("the data to check the export on holds no records")
    if os.fspath(path).endswith(("/", os.sep)) and not Path(path).is_dir():
        raise VedetteError(f"{path}: the folder does not exist")
    result, inputs = FORMATS[to](detector, Path(path), target), list(inputs)
    for output in result.files:
        check_output(output, inputs)
        file.refuse_to_replace_model(output)
        _refuse_to_replace_source(output)
    checks = [verify(detector, run, rows, result.is_rounded) for run in result.runs]
    check = max(checks, key=lambda each: each.largest_difference, default=None)
    with ExitStack() as files:
        for output, content in result.files.items():
            files.enter_context(atomic_write(output)).write(content)
    _warn_of_other_code(result)
    return replace(result, check=check, example=_write_example(result.example))


def _refuse_to_replace_source(path: Path) -> None:
    """The header's name is not even the user's choice."""
    text = path.read_bytes() if path.suffix in (".c", ".h") and path.is_file() else b""
    if text and b"written by vedette" not in text.lower():
        raise VedetteError(f"{path}: was not written by Vedette; move it, or use another name")


def _warn_of_other_code(result: Export) -> None:
    """Code of the other format may lie beside the new header, and an old example builds it."""
    for header in (path for path in result.files if result.example and path.suffix == ".h"):
        for other in map(header.with_suffix, _CODE_SUFFIXES):
            if other not in result.files and other.exists():
                log.warning("%s is from an earlier build or export, and was not replaced", other)


def _write_example(files: dict[Path, bytes]) -> dict[Path, bytes]:
    """Only into a new folder, as an earlier example may have grown into the user's program."""
    if not files or os.path.lexists(folder := next(iter(files)).parent):
        return {}
    folder.mkdir()
    for path, content in files.items():
        with atomic_write(path) as output:
            output.write(content)
    return files
