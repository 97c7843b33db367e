import importlib
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from vedette import kinds
from vedette.atomic import check_output
from vedette.cli.options import Seed
from vedette.console import log, waiting
from vedette.graph.file import refuse_to_replace_model
from vedette.sources.inputs import LABELS_SUFFIX


class Simulated(StrEnum):
    NETWORK = kinds.NETWORK
    AVTP = kinds.AVTP
    UAV = kinds.UAV


def simulate(
    kind: Annotated[
        Simulated, typer.Argument(metavar="|".join(Simulated), help="What to generate.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Labels go to FILE.labels.csv.")
    ],
    records: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="About how many packets or samples.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Write generated traffic or flights, with their labels.

    They hold attacks among ordinary activity. Nothing is sent.

    \b
    Examples:
      vedette simulate network -o traffic.pcap --records 100000
      vedette simulate uav -o flights.ulg --seed 2
    """
    check_output(output)
    refuse_to_replace_model(output)
    with waiting(f"Writing {output}"):
        importlib.import_module(f"vedette.simulate.{kind}").write(output, records, seed)
    log.info("Wrote %s and %s", output, f"{output}{LABELS_SUFFIX}")
