import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vedette import api, kinds
from vedette.atomic import check_output
from vedette.cli.options import Benign, Inputs, Label, Labels, ModelOption, Report, Seed, Source
from vedette.console import listing, log, print_table
from vedette.errors import UsageError, VedetteError, needs_extra
from vedette.federate.settings import AGGREGATORS, Settings
from vedette.graph import Detector, file
from vedette.model import labelled, names
from vedette.sources.options import TableOptions
from vedette.units import format_size, parse_seconds, parse_share, parse_size

if TYPE_CHECKING:
    from vedette.federate.gains import Gain
    from vedette.federate.history import Record
    from vedette.federate.site_data import SiteData

federate = typer.Typer(
    help="Train across sites that cannot share their traffic.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
_DEFAULT = Settings()
_SITES_FROM_ONE_INPUT = 5


def _option(metavar: str, help: str, *flags: str, **more: Any) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, **more)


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
    sites: Annotated[int | None, _option("N", "Split all the inputs over N sites.", min=1)] = None,
    dirichlet: Annotated[
        float | None, _option("0.3", "Split each class unevenly; lower is less even.", min=0.01)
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
    """Run a whole federation on this machine. The sites' models go beside the shared one.

    Example: vedette federate simulate north.csv south.csv west.csv -o shared.vdt
    """
    settings = Settings(aggregator, network, binary, rounds, steps, seed)
    work = _SiteWork(locals())
    with needs_extra("federate"):
        from vedette.federate import simulation
        from vedette.federate.gains import everyones_rows
        from vedette.federate.partition import partition, site_inputs

    parts = site_inputs(inputs)
    if sites or dirichlet or len(parts) == 1:
        everyone = partition(
            work.read("all", inputs), sites or _SITES_FROM_ONE_INPUT, dirichlet, seed
        )
    else:
        everyone = []
        for name, path in parts.items():
            try:
                everyone.append(work.read(name, [path]))
            except VedetteError as error:
                if isinstance(error, UsageError) or not path.exists():
                    raise
                log.warning("left out %s: %s", name, error)
    if not everyone:
        raise VedetteError("no site has rows to train on, so no model was written")
    if poisons := simulation.poisons_for(everyone, poisoned, poison):
        log.info("Poisoned: %s", listing(f"{name} ({kind})" for name, kind in poisons.items()))
    history = simulation.simulate(everyone, settings, poisons)
    _save(shared := history.detector, output)
    judged, gains = everyones_rows(everyone, shared), []
    for each in everyone:
        try:
            gains.append(work.finish(each, shared, _beside(output, each.name), judged))
        except VedetteError as error:
            log.warning("no model for %s", error)
    _conclude(output, report, history.record, gains, poisons)
    for gain in gains:
        work.distil(gain, _beside(output, gain.name))


@federate.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="For the keys.")],
    sites: Annotated[list[str], typer.Argument(metavar="SITE...", help="The sites' names.")],
    address: Annotated[
        str | None, _option("HOST:PORT", "Of the server, as sites reach it; else 127.0.0.1:9443.")
    ] = None,
) -> None:
    """Make the keys of a federation, or of further sites.

    Example: vedette federate init keys north south west --address ids.example.org:9443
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
    timeout: Annotated[float, _option("SECONDS", "How long to wait for a site.", min=1)] = 120,
    listen: Annotated[str | None, _option("HOST:PORT", "Listen only here.")] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Forget the earlier rounds.")] = False,
    seed: Seed = 0,
    report: Report = None,
) -> None:
    """Run the server until the shared model is trained. Run again, it resumes.

    Example: vedette federate server keys/server -o shared.vdt
    """
    settings = Settings(aggregator, network, binary, rounds, steps, seed)
    _check_outputs(output, report)
    with needs_extra("federate"):
        from vedette.federate.deployment import run_server
        from vedette.federate.keys import Address, Keys

    keys, address = Keys.open(folder, of_server=True), Address.parse(listen) if listen else None
    history = run_server(keys, settings, timeout, address, restart=restart)
    _save(history.detector, output)
    _conclude(output, report, history.record, [])


@federate.command()
def site(
    folder: Folder,
    inputs: Inputs,
    output: Output,
    wait: Annotated[float, _option("SECONDS", "How long to retry a refused key.", min=0)] = 75,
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
    """Take part as one site, then train its own model. The shared one goes beside it.

    Example: vedette federate site keys/north flows.csv -o north.vdt
    """
    work = _SiteWork(locals())
    with needs_extra("federate"):
        from vedette.federate.deployment import run_site
        from vedette.federate.keys import Keys

    keys = Keys.open(folder, of_server=False)
    own = work.read(keys.folder.name, inputs)
    _save(shared := run_site(keys, own, wait), _beside(output, "shared"))
    _conclude(output, report, None, [gain := work.finish(own, shared, output)])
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
    """Join later: train a site's own model from the shared one, with no server.

    Example: vedette federate transfer flows.csv -m shared.vdt -o east.vdt
    """
    given, shared = locals(), file.load(model)
    work = _SiteWork(given | {"source": shared.source})
    own = work.read(output.stem, inputs)
    _conclude(output, report, None, [gain := work.finish(own, shared, output)])
    work.distil(gain, output)


class _SiteWork:
    """What three commands do for a site, with the options that they share."""

    def __init__(self, given: dict[str, Any]) -> None:
        from vedette.learn.results import Budget

        self.given = given = dict(given)
        limits = (parse_size, "max_size"), (parse_seconds, "max_latency"), (parse_share, "max_fpr")
        asked: list[Any] = [given[name] and parse(given[name]) for parse, name in limits]
        self.budget = Budget(*asked) if any(limit is not None for limit in asked) else None
        self.inputs = given["inputs"], given["labels"], given.get("model")
        _check_outputs(given["output"], given["report"], *self.inputs)
        with needs_extra("federate"):
            for module in ("torch", "lightgbm"):
                if not find_spec(module):
                    raise ModuleNotFoundError(name=module)

    def read(self, name: str, paths: list[Path]) -> "SiteData":
        from vedette.federate.site_data import read_site

        given = self.given
        reading = labelled(paths, given["label"], given["labels"], given["benign"])
        wanted = given["source"] and kinds.named(given["source"])
        kind = kinds.choose(reading, wanted, liked=None if given["labels"] else kinds.TABLE)
        lists: dict[str, Any] = {n: names(given[n]) for n in ("benign", "features", "keep", "drop")}
        return read_site(name, reading, kind, TableOptions(given["label"], **lists), given["seed"])

    def finish(
        self, own: "SiteData", shared: Detector, output: Path, everyone: Any = None
    ) -> "Gain":
        from vedette.federate.gains import measure_gain
        from vedette.federate.transfer import describe, transfer

        check_output(output, api.input_files(*self.inputs))
        result = transfer(shared, own, self.given["seed"], binary=self.given.get("binary", False))
        describe(own.name, result)
        gain = measure_gain(own, shared, result, everyone)
        _save(gain.transfer.detector, output)
        return gain

    def distil(self, gain: "Gain", output: Path) -> None:
        if self.budget:
            from vedette.federate.student import distil

            student = distil(gain.name, gain.transfer, self.budget, self.given["seed"])
            _save(student, _beside(output, "student"))


def _check_outputs(output: Path, report: Path | None, *inputs: Any) -> None:
    check_output(output, api.input_files(*inputs))
    if report and report.resolve() == output.resolve():
        raise UsageError("the report and the model need different files")
    if report:
        api.check_destination(report, *inputs)


def _beside(output: Path, name: str) -> Path:
    return output.with_name(f"{output.stem}.{name}.vdt")


def _save(detector: Detector, path: Path) -> None:
    file.save(detector, path)
    log.info("Wrote %s (%s)", path, format_size(len(file.to_bytes(detector))))


def _conclude(
    output: Path,
    report: Path | None,
    record: "Record | None",
    gains: list["Gain"],
    poisons: dict[str, str] | None = None,
) -> None:
    from vedette.report.federation import federation_page, gain_tables

    for title, header, rows in gain_tables(gains):
        print(f"\n{title}", file=sys.stderr)
        print_table(header, rows, file=sys.stderr)
    if report:
        api.write_report(report, federation_page(output.name, record, gains, poisons or {}))
        log.info("Wrote %s", report)
