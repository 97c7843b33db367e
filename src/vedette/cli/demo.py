import sys
from pathlib import Path
from typing import Annotated

import typer

from vedette import api
from vedette.atomic import atomic_write
from vedette.cli.bench import measure_speed, show_speed
from vedette.cli.detect import show_incidents
from vedette.cli.train import show_training
from vedette.console import log
from vedette.errors import VedetteError
from vedette.units import format_size

_TRAINING_ROWS, _NEW_ROWS = 40_000, 20_000


def demo(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FOLDER", help="Keep the files in this new folder."),
    ] = None,
) -> None:
    """Train, compile and detect on generated flows.

    Example: vedette demo -o vedette-demo
    """
    from vedette.simulate import simulate_flows

    if output and output.exists() and any(output.iterdir()):
        raise VedetteError(f"{output}: is not empty; name a new folder")
    known, new = simulate_flows(_TRAINING_ROWS, seed=1), simulate_flows(_NEW_ROWS, seed=2)

    _heading("1. Train on a day of generated flows, and test on another")
    if output:
        output.mkdir(parents=True, exist_ok=True)
    model = api.train(known, test=new, max_fpr="0.1%", report=output and output / "report.html")
    show_training(model)
    _heading(f"2. Compile the model ({format_size(model.size_bytes)}) to native code")
    show_speed(measure_speed(model))
    _heading("3. Detect in the second day, with its labels removed")
    show_incidents(api.detect(new.drop("label"), model=model))
    log.info("These flows are generated, so the figures say nothing about a real network.")
    if output:
        model.save(output / "model.vdt")
        for name, flows in (("flows.csv", known), ("new-flows.csv", new)):
            with atomic_write(output / name) as file:
                flows.write_csv(file)
        log.info("The flows, the model and its report are in %s", output)


def _heading(text: str) -> None:
    sys.stdout.flush()
    print(f"\n{text}\n", file=sys.stderr)
