"""Models as C99 or ONNX. Each export is run and compared with the evaluator before it is kept."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from vedette.atomic import atomic_write, check_output
from vedette.errors import UsageError, needs_extra
from vedette.export.inputs import caveat
from vedette.export.verify import probe_rows, verify
from vedette.graph import Detector, file

__all__ = ["FORMATS", "Export", "caveat", "export", "probe_rows"]


@dataclass(frozen=True)
class Export:
    files: dict[Path, bytes]
    checked: bool  # False if nothing here can run it


def _c(detector: Detector, path: Path) -> Export:
    """PATH names the .c or the .h file, or both without a suffix, or a folder for them."""
    from vedette.export import c

    if path.is_dir():
        path /= "model"
    stem = path.stem if path.suffix in (".c", ".h") else path.name
    files, compiler = c.to_c(detector, stem), c.find_compiler()
    if compiler:
        rows, library = probe_rows(detector), c.build_library(files, compiler)
        verify(detector, rows, c.run_c(library, stem, detector, rows), "C")
    return Export({path.with_name(name): text for name, text in files.items()}, bool(compiler))


def _onnx(detector: Detector, path: Path) -> Export:
    with needs_extra("export"):
        from vedette.export import onnx

    model, rows = onnx.to_onnx(detector), probe_rows(detector)
    verify(detector, rows, onnx.run_onnx(model, rows), "ONNX")
    return Export({path: model}, checked=True)


FORMATS: dict[str, Callable[[Detector, Path], Export]] = {"c": _c, "onnx": _onnx}


def export(detector: Detector, to: str, path: Path, inputs: Iterable[Path] = ()) -> Export:
    """Write the files, unless one of them is among `inputs` or would replace a model."""
    if to.lower() not in FORMATS:
        raise UsageError(f"cannot export to {to!r}; the formats are {', '.join(FORMATS)}")
    result = FORMATS[to.lower()](detector, path)
    for output in result.files:
        check_output(output, inputs)
        file.refuse_to_replace_model(output)
    with ExitStack() as files:
        for output, content in result.files.items():
            files.enter_context(atomic_write(output)).write(content)
    return result
