from pathlib import Path
from typing import Annotated

import typer

from vedette.api import input_files, load
from vedette.cli.options import ModelFile
from vedette.console import listing, log, waiting
from vedette.units import format_size


def export(
    model: ModelFile,
    output: Annotated[
        str,
        typer.Option(
            "--output", "-o", metavar="PATH", help="C and objects get a header beside them."
        ),
    ],
    to: Annotated[
        str | None,
        typer.Option(metavar="c|object|onnx|tflite", help="The format; else PATH's suffix says."),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(
            metavar="CPU",
            help="For an object: x86-64, cortex-a53, cortex-a57, cortex-a72, cortex-m4, rv32imc "
            "or rv64gc.",
        ),
    ] = None,
    check: Annotated[
        list[Path] | None, typer.Option(metavar="INPUT", help="Check it on this data as well.")
    ] = None,
) -> None:
    """Write a model for a device or another runtime.

    The export is run first, and kept only if it gives the model's answers.

    \b
    Examples:
      vedette export model.vdt --to c -o detector.c
      vedette export builtin:avtp --to object --target cortex-m4 -o camera.o
      vedette export model.vdt -o detector.onnx --check flows.csv
    """
    from vedette.export import TOLERANCE, caveat
    from vedette.export import export as write

    loaded = load(model)
    detector, rows = loaded.detector, loaded.features(check) if check else None
    with waiting("Exporting and checking"):
        result = write(detector, to, output, [model, *input_files(check)], target, rows)
    if done := result.check:
        yours = f" and {done.given_rows:,} of yours" if done.given_rows else ""
        log.info(
            "Wrote %s (checked against the model on %s probe rows%s; largest difference %.1g)",
            *(listing(result.files), f"{done.probe_rows:,}", yours, done.largest_difference),
        )
        if done.largest_difference > TOLERANCE and not result.is_rounded:
            log.info(
                "That is float32 rounding, which this model magnifies on every runtime. "
                "A model fitted on scaled columns magnifies it less."
            )
    else:
        log.warning("Wrote %s, unchecked: there is no %s", listing(result.files), result.lacks)
    if result.example:
        log.info("An example and its CMake file are in %s", next(iter(result.example)).parent)
    elif result.footprint:
        log.info("The example's folder exists, and was left as it is")
    if room := result.footprint:
        log.info(
            "On a Cortex-M4, optimised: at most about %s, %s of it stack",
            room,
            format_size(room.stack_bytes),
        )
    if note := caveat(detector):
        log.info("%s", note)
    if detector.holds_training_rows:
        log.warning("this model holds training rows, and so does its export")
