import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from vedette.api import check_report_destination, write_report
from vedette.cli.options import Epochs, Json, Report, Seed
from vedette.console import print_table, printable


def reproduce(
    paper: Annotated[str, typer.Argument(metavar="kd-ids|liteshield|automotive|fedtranskd")],
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Searched for the paper's data sets.")
    ] = None,
    epochs: Epochs = None,
    seed: Seed = 42,
    quick: Annotated[
        bool, typer.Option("--quick", help="automotive: train and test on samples.")
    ] = False,
    watts: Annotated[
        float | None, typer.Option(metavar="W", help="automotive: this machine's power.")
    ] = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Follow a paper, and print its figures beside ours.

    \b
    Examples:
      vedette reproduce kd-ids --data datasets/
      vedette reproduce fedtranskd --data datasets/ --report paper.html
      vedette reproduce automotive
    """
    from vedette.papers import reproduce as run
    from vedette.report.paper import cells, paper_report

    if report:
        check_report_destination(report, *filter(None, [data]))
    sections = []
    for section in run(paper, data, epochs, seed, quick=quick, watts=watts):
        sections.append(section)
        if not as_json:
            print(section.title, *map(printable, section.notes), "", sep="\n")
            print_table(list(section.rows[0]), cells(section))
    if as_json:
        print(json.dumps([asdict(section) for section in sections]))
    if report:
        write_report(report, paper_report(paper, sections))
