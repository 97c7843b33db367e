"""Models as C99, objects, ONNX or TFLite. Each is held to the evaluator before it is kept."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from vedette.atomic import atomic_write, check_output
from vedette.errors import UsageError, VedetteError, needs_extra
from vedette.export.inputs import caveat
from vedette.export.probes import probe_rows
from vedette.export.program import Footprint, Program
from vedette.export.verify import Check, Run, verify
from vedette.graph import Array, Detector, file

__all__ = ["FORMATS", "Check", "Export", "Footprint", "Program", "caveat", "export", "probe_rows"]


@dataclass(frozen=True)
class Export:
    files: dict[Path, bytes]
    run: Run | None
    lacks: str = ""  # what this machine would need to run it
    example: dict[Path, bytes] = field(default_factory=dict)
    footprint: Footprint | None = None
    is_rounded: bool = False  # its runtime rounds integer layers in a way of its own
    check: Check | None = None


def _named(detector: Detector, path: Path, suffix: str) -> tuple[Program, Path]:
    """PATH names the code or its header, or both without a suffix, or a folder for them."""
    if path.is_dir():
        path /= "model"
    return Program(detector, path.stem if path.suffix in (suffix, ".h") else path.name), path.parent


def _within(folder: Path, files: dict[str, bytes]) -> dict[Path, bytes]:
    return {folder / name: content for name, content in files.items()}


def _c(detector: Detector, path: Path, target: str | None) -> Export:
    from vedette.export import c

    program, folder = _named(detector, path, ".c")
    files, compiler = c.to_c(detector, program.stem), c.find_compiler()
    library = c.build_library(files, compiler) if compiler else None
    return Export(
        _within(folder, files),
        (lambda rows: c.run_c(library, program.stem, detector, rows)) if library else None,
        "C compiler",
        _within(folder, program.example(".c")),
        program.footprint,
    )


def _object(detector: Detector, path: Path, target: str | None) -> Export:
    from vedette.export import emulate, objects

    runner, (program, folder) = emulate.Runner(objects.device(target)), _named(detector, path, ".o")
    code = objects.to_object(program, runner.target)
    return Export(
        _within(folder, program.header() | {f"{program.stem}.o": code}),
        None if runner.lacks else lambda rows: runner.run(program, [code], rows),
        runner.lacks,
        _within(folder, program.example(".o")),
        program.footprint,
    )


def _onnx(detector: Detector, path: Path, target: str | None) -> Export:
    with needs_extra("export"):
        from vedette.export import onnx

    model = onnx.to_onnx(detector)
    return Export({path: model}, lambda rows: onnx.run_onnx(model, rows))


def _tflite(detector: Detector, path: Path, target: str | None) -> Export:
    with needs_extra("export"):
        from vedette.export import tflite

    model, is_rounded = tflite.to_tflite(detector), tflite.has_integer_layers(detector.graph)
    return Export({path: model}, lambda rows: tflite.run_tflite(model, rows), is_rounded=is_rounded)


FORMATS: dict[str, Callable[[Detector, Path, str | None], Export]] = {
    "c": _c,
    "onnx": _onnx,
    "tflite": _tflite,
    "object": _object,
}


def export(
    detector: Detector,
    to: str,
    path: Path,
    inputs: Iterable[Path] = (),
    target: str | None = None,
    rows: Array | None = None,
) -> Export:
    """Write the files, unless one of them is among `inputs` or would replace a model.

    `rows` are the user's own, to check the export on as well.
    """
    if (to := to.lower()) not in FORMATS:
        raise UsageError(f"cannot export to {to!r}; the formats are {', '.join(FORMATS)}")
    if target is not None and to != "object":
        raise UsageError(f"--target goes with --to object; {to} is the same for every CPU")
    if rows is not None and not len(rows):
        raise VedetteError("the data to check the export on holds no records")
    result, inputs = FORMATS[to](detector, path, target), list(inputs)
    for output in result.files:
        check_output(output, inputs)
        file.refuse_to_replace_model(output)
    if result.run:
        result = replace(result, check=verify(detector, result.run, rows, result.is_rounded))
    with ExitStack() as files:
        for output, content in result.files.items():
            files.enter_context(atomic_write(output)).write(content)
    return replace(result, example=_write_example(result.example))


def _write_example(files: dict[Path, bytes]) -> dict[Path, bytes]:
    """Only into a new folder, as an earlier example may have grown into the user's program."""
    if not files or os.path.lexists(folder := next(iter(files)).parent):
        return {}
    folder.mkdir()
    for path, content in files.items():
        with atomic_write(path) as output:
            output.write(content)
    return files
