"""Arguments and options that several commands share."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import typer

from vedette.api import check_destination, check_model_destination, check_report_destination
from vedette.atomic import atomic_write
from vedette.console import printable
from vedette.errors import UsageError

Inputs = Annotated[
    list[Path],
    typer.Argument(metavar="INPUT...", help="Files, folders or -; plain or gz, bz2, xz, zst, zip."),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A .vdt file.")]
ModelOption = Annotated[Path, typer.Option("--model", "-m", metavar="MODEL", help="A .vdt file.")]
BuiltInOrModel = Annotated[
    Path | None,
    typer.Option("--model", "-m", metavar="MODEL", help="A .vdt file; else the built-in detector."),
]
TableOutput = Annotated[
    Path,
    typer.Option(
        "--output", "-o", metavar="FILE", help="CSV; or .tsv, .jsonl, .csv.gz, .parquet; or -."
    ),
]
Labels = Annotated[
    Path | None, typer.Option(metavar="FILE", help="For captures: rules, or a label per packet.")
]
Source = Annotated[
    str | None,
    typer.Option(metavar="KIND", help="table, network, avtp or uav, where the input can be two."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Seed = Annotated[int, typer.Option(metavar="N", min=0, help="The same seed gives the same result.")]
Epochs = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="The most epochs, or boosting rounds.")
]
Label = Annotated[str | None, typer.Option(metavar="COLUMN", help="The label, if it is not found.")]
Benign = Annotated[
    str | None,
    typer.Option(metavar="CLASS,...", help="The harmless classes, if their names do not say."),
]
Report = Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML report.")]


def check_outputs(output: Path, report: Path | None, *inputs: Any) -> None:
    check_model_destination(output, *inputs)
    if report and report.resolve() == output.resolve():
        raise UsageError("the report and the model need different files")
    if report:
        check_report_destination(report, *inputs)


class _Terminal(io.BytesIO):
    """Takes whole lines, and spells out the control characters in their cells."""

    def write(self, lines: Any, /) -> int:
        for line in bytes(lines).decode(errors="replace").split("\n")[:-1]:
            print(printable(line))
        return len(lines)

    def writelines(self, lines: Any, /) -> None:
        self.write(b"".join(lines))


@contextmanager
def open_output(path: Path | None, *inputs: Any) -> Iterator[BinaryIO]:
    """Standard output for None or `-`."""
    if path is None or str(path) == "-":
        yield _Terminal() if sys.stdout.isatty() else sys.stdout.buffer
        return
    check_destination(path, *inputs)
    with atomic_write(path) as file:
        yield file
