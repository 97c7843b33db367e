import math
from pathlib import Path
from typing import Annotated, Any

import typer

from vedette.cli.federate_steps import SiteWork, beside, conclude, save
from vedette.cli.options import (
    Benign,
    Inputs,
    Label,
    Labels,
    ModelOption,
    Report,
    Seed,
    Source,
    check_outputs,
)
from vedette.console import listing, log
from vedette.errors import VedetteError, needs_extra
from vedette.federate.settings import AGGREGATORS, Settings
from vedette.graph import file

federate = typer.Typer(
    help="Train across sites that cannot share their traffic.",
    epilog="Example: vedette federate simulate north.csv south.csv west.csv -o shared.vdt",
    no_args_is_help=True,
    rich_markup_mode=None,
)
_DEFAULT = Settings()
_SITES_FROM_ONE_INPUT, _MOST_SITES = 5, 1_000


def _option(metavar: str, help: str, *flags: str, **more: Any) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, **more)


def _finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter("must be a finite number")
    return value


def _number(metavar: str, help: str, least: float) -> Any:
    return _option(metavar, help, min=least, callback=_finite)


Output = Annotated[Path, _option("MODEL", "The .vdt to write.", "--output", "-o")]
Folder = Annotated[Path, typer.Argument(metavar="FOLDER", help="Of keys, from `federate init`.")]
Binary = Annotated[bool, typer.Option("--binary", help="Only attack against benign.")]
Aggregator = Annotated[str, _option("NAME", ", ".join(AGGREGATORS) + ".")]
Network = Annotated[str, _option("NAME", "mlp, or the paper's cnn.")]
Rounds = Annotated[int, _option("N", "Of training.")]
Steps = Annotated[int, _option("N", "Of gradient descent, at each site in each round.")]
Features = Annotated[str | None, _option("COLUMN,...", "Use just these columns, or `shared`.")]
Keep = Annotated[str | None, _option("COLUMN,...", "Use these although they would be dropped.")]
Drop = Annotated[str | None, _option("COLUMN,...", "Leave these out too.")]
MaxSize = Annotated[str | None, _option("16KB", "Also distil a student of at most this size.")]
MaxLatency = Annotated[str | None, _option("1us", "Also distil a student at least this fast.")]
MaxFpr = Annotated[str | None, _option("1%", "Also distil a student under this ceiling.")]


@federate.command()
def simulate(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="SITE_FILE...", help="A file or folder for each site.")
    ],
    output: Output,
    sites: Annotated[
        int | None, _option("N", "Split all the inputs over N sites.", min=1, max=_MOST_SITES)
    ] = None,
    dirichlet: Annotated[
        float | None, _number("0.3", "Split each class unevenly; lower is less even.", 0.01)
    ] = None,
    poisoned: Annotated[int, _option("N", "The last N sites send bad updates.", min=0)] = 0,
    poison: Annotated[str, _option("KIND", "labels, signs, scaling, noise, or mixed.")] = "mixed",
    aggregator: Aggregator = _DEFAULT.aggregator,
    network: Network = _DEFAULT.network,
    binary: Binary = False,
    rounds: Rounds = _DEFAULT.rounds,
    steps: Steps = _DEFAULT.steps,
    label: Label = None,
    labels: Labels = None,
    benign: Benign = None,
    source: Source = None,
    features: Features = None,
    keep: Keep = None,
    drop: Drop = None,
    max_size: MaxSize = None,
    max_latency: MaxLatency = None,
    max_fpr: MaxFpr = None,
    seed: Seed = 0,
    report: Report = None,
) -> None:
    """Run a whole federation on this machine.

    The sites' models go beside the shared one.

    \b
    Examples:
      vedette federate simulate north.csv south.csv west.csv -o shared.vdt
      vedette federate simulate flows.csv --sites 20 --dirichlet 0.3 -o shared.vdt
      vedette federate simulate flows.csv --poisoned 2 --binary -o shared.vdt
    """
    settings = Settings(aggregator, network, binary, rounds, steps, seed)
    work = SiteWork(locals())
    with needs_extra("federate"):
        from vedette.federate import simulation
        from vedette.federate.gains import everyones_rows, without_copies
        from vedette.federate.partition import partition, site_inputs

    if sites or dirichlet or len(inputs) == 1:
        whole = work.read("all", inputs)
        everyone = partition(whole, sites or _SITES_FROM_ONE_INPUT, dirichlet, seed)
    else:
        everyone = work.read_each(site_inputs(inputs))
    if poisons := simulation.poisons_for(everyone, poisoned, poison):
        log.info("Poisoned: %s", listing(f"{name} ({kind})" for name, kind in poisons.items()))
    history = simulation.simulate(everyone, settings, poisons)
    save(shared := history.detector, output)
    everyone = without_copies(everyone, shared)
    judged, gains = everyones_rows(everyone, shared), []
    for each in everyone:
        try:
            gains.append(work.finish(each, shared, beside(output, each.name), judged))
        except VedetteError as error:
            log.warning("no model for %s", error)
    conclude(output, report, history.record, gains, poisons)
    work.distil_each(gains, output)


@federate.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="For the keys.")],
    sites: Annotated[list[str], typer.Argument(metavar="SITE...", help="The sites' names.")],
    address: Annotated[
        str | None, _option("HOST:PORT", "Of the server, as sites reach it; else 127.0.0.1:9443.")
    ] = None,
) -> None:
    """Make the keys of a federation, or of further sites.

    \b
    Examples:
      vedette federate init keys north south west --address ids.example.org:9443
      vedette federate init keys east
    """
    with needs_extra("federate"):
        from vedette.federate.keys import SERVER, Address, initialise

    initialise(folder, sites, Address.parse(address) if address else None)
    log.info("Keep %s on the server. Give each site its own folder, and no other:", folder / SERVER)
    log.info("%s", listing(folder / name for name in sites))


@federate.command()
def server(
    folder: Folder,
    output: Output,
    aggregator: Aggregator = _DEFAULT.aggregator,
    network: Network = _DEFAULT.network,
    binary: Binary = False,
    rounds: Rounds = _DEFAULT.rounds,
    steps: Steps = _DEFAULT.steps,
    timeout: Annotated[float, _number("SECONDS", "How long to wait for a site.", 1)] = 120,
    listen: Annotated[str | None, _option("HOST:PORT", "Listen only here.")] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Forget the earlier rounds.")] = False,
    seed: Seed = 0,
    report: Report = None,
) -> None:
    """Run the server until the shared model is trained.

    Run again, it resumes.

    \b
    Examples:
      vedette federate server keys/server -o shared.vdt
      vedette federate server keys/server -o shared.vdt --binary --restart
    """
    settings = Settings(aggregator, network, binary, rounds, steps, seed)
    check_outputs(output, report)
    with needs_extra("federate"):
        from vedette.federate.deployment import run_server
        from vedette.federate.keys import Address, Keys

    keys, address = Keys.open(folder, of_server=True), Address.parse(listen) if listen else None
    history = run_server(keys, settings, timeout, address, restart=restart)
    save(history.detector, output)
    conclude(output, report, history.record, [])


@federate.command()
def site(
    folder: Folder,
    inputs: Inputs,
    output: Output,
    wait: Annotated[float, _number("SECONDS", "How long to retry a refused key.", 0)] = 75,
    label: Label = None,
    labels: Labels = None,
    benign: Benign = None,
    source: Source = None,
    features: Features = None,
    keep: Keep = None,
    drop: Drop = None,
    max_size: MaxSize = None,
    max_latency: MaxLatency = None,
    max_fpr: MaxFpr = None,
    seed: Seed = 0,
    report: Report = None,
) -> None:
    """Take part as one site, then train its own model.

    The shared model goes beside it.

    \b
    Examples:
      vedette federate site keys/north flows.csv -o north.vdt
      vedette federate site keys/north flows.csv -o north.vdt --max-size 16KB
    """
    work = SiteWork(locals())
    with needs_extra("federate"):
        from vedette.federate.deployment import run_site
        from vedette.federate.keys import Keys

    keys = Keys.open(folder, of_server=False)
    own = work.read(keys.folder.name, inputs)
    save(shared := run_site(keys, own, wait), beside(output, "shared"))
    conclude(output, report, None, [gain := work.finish(own, shared, output)])
    work.distil(gain, output)


@federate.command()
def transfer(
    inputs: Inputs,
    model: ModelOption,
    output: Output,
    binary: Binary = False,
    label: Label = None,
    labels: Labels = None,
    benign: Benign = None,
    features: Features = None,
    keep: Keep = None,
    drop: Drop = None,
    max_size: MaxSize = None,
    max_latency: MaxLatency = None,
    max_fpr: MaxFpr = None,
    seed: Seed = 0,
    report: Report = None,
) -> None:
    """Train a site's own model from the shared one.

    This needs no server, so a site can join later.

    \b
    Examples:
      vedette federate transfer flows.csv -m shared.vdt -o east.vdt
      vedette federate transfer flows.csv -m shared.vdt -o east.vdt --max-size 16KB
    """
    given, shared = locals(), file.load(model)
    work = SiteWork(given | {"source": shared.source})
    own = work.read(output.stem, inputs)
    conclude(output, report, None, [gain := work.finish(own, shared, output)])
    work.distil(gain, output)
