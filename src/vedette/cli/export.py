from pathlib import Path
from typing import Annotated

import typer

from vedette.api import load
from vedette.cli.options import ModelFile
from vedette.console import listing, log


def export(
    model: ModelFile,
    to: Annotated[str, typer.Option(metavar="c|onnx", help="The format.")],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="PATH", help="For C, NAME.c and NAME.h are written."
        ),
    ],
) -> None:
    """Write a model as C99 or ONNX, and check that it gives the same answers.

    Example: vedette export model.vdt --to c -o detector.c
    """
    from vedette.export import caveat
    from vedette.export import export as write

    detector = load(model).detector
    result = write(detector, to, output, [model])
    verdict = "checked against the model" if result.checked else "unchecked: there is no C compiler"
    log.info("Wrote %s (%s)", listing(result.files), verdict)
    if note := caveat(detector):
        log.info("%s", note)
    if detector.holds_training_rows:
        log.warning("this model holds training rows, and so does its export")
