from pathlib import Path
from typing import Annotated

import typer

from vedette.api import load
from vedette.cli.options import Inputs, ModelOption, open_output
from vedette.console import counted, log


def predict(
    inputs: Inputs,
    model: ModelOption,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="FILE", help="CSV; or .tsv, .jsonl, .csv.gz, .parquet; or -."
        ),
    ],
) -> None:
    """Write a class and a score for every record, in input order.

    Example: vedette predict flows.csv -m model.vdt -o verdicts.csv
    """
    from vedette.detect.predictions import OutputFormat, write_predictions

    form = OutputFormat.of(output)
    loaded = load(model)
    with open_output(output, inputs, model) as file:
        tables = loaded.tables(inputs)
        rows = write_predictions(loaded.detector, loaded.verdicts, tables, file, form)
    log.info("%s judged", counted(rows, "record"))
