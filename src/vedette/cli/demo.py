import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from vedette import api
from vedette.atomic import atomic_write
from vedette.cli.bench import measure_speed, show_speed
from vedette.cli.train import show_training
from vedette.console import counted, log
from vedette.detect.terminal import show_incidents
from vedette.errors import VedetteError, install_command
from vedette.units import format_size

_TRAINING_ROWS, _NEW_ROWS = 40_000, 20_000
_TRAINING_LIBRARIES = "torch", "lightgbm", "sklearn"


def demo(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FOLDER", help="Keep the files in this new folder."),
    ] = None,
) -> None:
    """Show what Vedette does, on generated data.

    It finds the attacks in a capture. With the `train` extra, it then trains a model on flows,
    compiles it and detects with it.

    \b
    Example:
      vedette demo -o demo
    """
    if output and output.exists() and any(output.iterdir()):
        raise VedetteError(f"{output}: is not empty; name a new folder")
    if output:
        output.mkdir(parents=True, exist_ok=True)
    _watch_a_home(output)
    if all(map(find_spec, _TRAINING_LIBRARIES)):
        _train_on_flows(output)
    else:
        log.info("To see training from labels too, run: %s", install_command("train"))
    log.info("This traffic is generated, so the figures say nothing about a real network.")
    if output:
        log.info("The files are in %s", output)


def _watch_a_home(output: Path | None) -> None:
    import tempfile

    from vedette.simulate.network import write_home

    _heading("1. Detect in a capture of a home network, with the built-in detector")
    with tempfile.TemporaryDirectory(prefix="vedette-") as folder:
        write_home(capture := Path(output or folder, "home.pcap"))
        show_incidents(api.detect(capture))


def _train_on_flows(output: Path | None) -> None:
    from vedette.simulate import simulate_flows

    known, new = simulate_flows(_TRAINING_ROWS, seed=1), simulate_flows(_NEW_ROWS, seed=2)
    _heading("2. Train on a day of generated flows, and test on another")
    model = api.train(known, test=new, max_fpr="0.1%", report=output and output / "report.html")
    show_training(model)
    _heading(f"3. Compile the model ({format_size(model.size_bytes)}) to native code")
    show_speed(measure_speed(model))
    _heading("4. Detect in the second day, with its labels removed")
    found = list(api.detect(new.drop("label"), model=model))
    show_incidents(several := [incident for incident in found if incident.count > 1])
    log.info("Not shown: %s of a single flow", counted(len(found) - len(several), "incident"))
    if output:
        model.save(output / "model.vdt")
        for name, flows in (("flows.csv", known), ("new-flows.csv", new)):
            with atomic_write(output / name) as file:
                flows.write_csv(file)


def _heading(text: str) -> None:
    sys.stdout.flush()
    print(f"\n{text}\n", file=sys.stderr)
