import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from vedette.cli.options import Epochs, Json, Seed
from vedette.console import print_table, printable


def reproduce(
    paper: Annotated[str, typer.Argument(metavar="kd-ids|liteshield")],
    data: Annotated[Path, typer.Option(metavar="DIR", help="Searched for the paper's data sets.")],
    epochs: Epochs = None,
    seed: Seed = 42,
    as_json: Json = False,
) -> None:
    """Follow a paper's protocol, and print its figures beside ours.

    Example: vedette reproduce kd-ids --data datasets/
    """
    from vedette.papers import reproduce as run

    sections = run(paper, data, epochs, seed)
    if as_json:
        print(json.dumps([asdict(section) for section in sections]))
        return
    for section in sections:
        print(section.title, *map(printable, section.notes), "", sep="\n")
        print_table(
            list(section.rows[0]), ([_cell(v) for v in row.values()] for row in section.rows)
        )


def _cell(value: object) -> str:
    if isinstance(value, tuple):
        return " to ".join(map(_cell, value))
    return "" if value is None else f"{value:,.2f}" if isinstance(value, float) else str(value)
