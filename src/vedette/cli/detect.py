import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from vedette import api
from vedette.cli.options import Inputs, ModelOption, open_output
from vedette.console import print_table
from vedette.detect import Incident, to_eve


def detect(
    inputs: Inputs,
    model: ModelOption,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write EVE lines here.")
    ] = None,
) -> None:
    """Group flagged records into incidents: a table on a terminal, EVE lines otherwise.

    Example: vedette detect flows.csv -m model.vdt -o eve.json
    """
    if output is None and sys.stdout.isatty():
        show_incidents(api.detect(inputs, model=model))
        return
    with open_output(output, inputs, model) as file:
        for incident in api.detect(inputs, model=model):
            file.write(
                json.dumps(to_eve(incident, model.name), separators=(",", ":")).encode() + b"\n"
            )


def _ends(address: str | None, count: int) -> str:
    return f"{count:,} hosts" if count > 1 else address or ""


def show_incidents(incidents: Iterable[Incident]) -> None:
    rows = [
        {
            "Class": incident.class_name,
            "Records": f"{incident.count:,}",
            "Score": f"{incident.score:.2f}",
            "First seen (UTC)": f"{incident.first_seen:%Y-%m-%d %H:%M:%S}"
            if incident.first_seen
            else "",
            "From": _ends(incident.src_ip, incident.sources),
            "To": _ends(incident.dst_ip, incident.destinations),
            "Why": "; ".join(map(str, incident.reasons)),
        }
        for incident in incidents
    ]
    if rows:
        header = [name for name in rows[0] if any(row[name] for row in rows)]
        cells = ([row[name] for name in header] for row in rows)
        print_table(header, cells, text_columns=(0, *range(3, len(header))))
