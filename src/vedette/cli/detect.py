import heapq
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from vedette import api
from vedette.cli.options import Inputs, ModelOption, open_output
from vedette.console import log, print_table
from vedette.detect import Incident, to_eve

_MOST_SHOWN = 50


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
    """The largest first."""
    shown = heapq.nlargest(_MOST_SHOWN + 1, incidents, key=lambda incident: incident.count)
    shown, more = shown[:_MOST_SHOWN], shown[_MOST_SHOWN:]
    rows = [
        {
            "Class": incident.class_name,
            "Records": f"{incident.count:,}",
            "First seen (UTC)": f"{seen:%Y-%m-%d %H:%M}" if (seen := incident.first_seen) else "",
            "From": _ends(incident.src_ip, incident.sources),
            "To": _ends(incident.dst_ip, incident.destinations),
            "Protocol": "" if incident.src_ip or incident.dst_ip else incident.protocol or "",
        }
        for incident in shown
    ]
    if rows:
        header = [name for name in rows[0] if any(row[name] for row in rows)]
        print_table(
            header,
            ([row[name] for name in header] for row in rows),
            text_columns=(0, *range(2, len(header))),
            details=["; ".join([f"score {i.score:.2f}", *map(str, i.reasons)]) for i in shown],
        )
    if more:
        log.info("These are the %d largest; -o FILE or a pipe gets them all", _MOST_SHOWN)
