"""train, load, convert and detect."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vedette import kinds
from vedette.atomic import atomic_write, check_output
from vedette.detect import Incident
from vedette.detect.allow import AllowList
from vedette.detect.watch import Watch
from vedette.errors import UsageError, VedetteError
from vedette.graph import Detector, file
from vedette.kinds.content import is_recording
from vedette.model import FilePath, Model, labelled, names
from vedette.sources import find_files
from vedette.sources.labels import choose_benign
from vedette.sources.reading import Reading
from vedette.units import parse_seconds, parse_share, parse_size

if TYPE_CHECKING:
    from vedette.evaluate.labelled import Judged
    from vedette.learn.results import Training

Names = str | Sequence[object] | int | None
_PAGE_START = b"<!doctype html"


class TrainedModel(Model):
    """A model fresh from `train`, with what the search found."""

    def __init__(self, training: Training, judged: Judged | None) -> None:
        super().__init__(training.detector)
        self.training, self._judged = training, judged
        self.test = judged.metrics if judged else None

    def save_report(self, path: FilePath) -> None:
        from vedette.report import training_report

        page = training_report(self.training, self._judged, str(self.card.get("model")))
        write_report(Path(path), page)


def load(path: FilePath) -> Model:
    """Open a .vdt file. Everything in it is checked, and nothing in it is run.

    "builtin:network", "builtin:avtp" and "builtin:uav" are the detectors that come with Vedette.
    """
    return Model(file.load(kinds.model_path(path)))


def convert(fitted: Any, *, benign: Names = None) -> Model:
    """A fitted LightGBM, XGBoost or scikit-learn classifier, as a model that predicts the same.

    `benign` names the harmless classes, where their names do not say. Scores and incidents need it.
    """
    from vedette.learn.convert import to_graph

    found = to_graph(fitted)
    harmless = choose_benign(found.classes, names(benign))
    card = {"model": f"converted {type(fitted).__name__}"}
    return Model(Detector(found.graph, found.inputs, found.classes, harmless, card=card))


def detect(
    data: Any = None,
    *,
    model: Model | FilePath | None = None,
    interface: str | None = None,
    bpf: str | None = None,
    follow: bool = False,
    allow: FilePath | None = None,
    updates: bool | None = None,
) -> Iterator[Incident]:
    """The incidents in a path, several paths, a frame or a live interface.

    With `updates`, an incident comes as soon as it is seen and again as it grows; without, once at
    its end. Inputs that may never end have updates unless told otherwise.
    """
    reading, watch = start_watch(data, model, interface, bpf, follow, allow)
    with_updates = reading.is_live if updates is None else updates
    return (found for found in watch_for(reading, watch) if with_updates or found.ended)


def start_watch(
    data: Any,
    model: Model | FilePath | None,
    interface: str | None = None,
    bpf: str | None = None,
    follow: bool = False,
    allow: FilePath | None = None,
) -> tuple[Reading, Watch]:
    """Opens the inputs, the model and the allow-list, and checks that they go together."""
    _require_one(data, interface)
    reading = Reading(interface=interface) if interface else Reading.of(data)
    reading = replace(reading, bpf=bpf, follow=follow)
    # The network sensor passes any automotive frames on to their own detector.
    watch = Watch(model_for(reading, model, kinds.NETWORK).detector, is_built_in=model is None)
    kinds.choose(reading, watch.detector.source)
    if allow is not None:
        watch.allow = AllowList(Path(allow))
        watch.allow.require_classes(watch.detector.classes)
    return reading, watch


def _require_one(data: Any, interface: str | None) -> None:
    if (data is None) == (interface is None):
        raise UsageError("name inputs or an interface" + ", not both" * (data is not None))


def watch_for(reading: Reading, watch: Watch) -> Iterator[Incident]:
    return kinds.module(watch.detector.source).incidents(reading, watch)


def model_for(reading: Reading, model: Model | FilePath | None, liked: str | None = None) -> Model:
    """With none named, the built-in detector for that kind of input."""
    if model is None:
        return Model(kinds.built_in(kinds.choose(reading, liked=liked), reading))
    return _as_model(model)


def _as_model(model: Model | FilePath) -> Model:
    return model if isinstance(model, Model) else load(model)


def _paths(*given: Any) -> list[Path]:
    flat = (x for entry in given for x in (entry if isinstance(entry, list | tuple) else [entry]))
    return [kinds.model_path(item) for item in flat if isinstance(item, str | PathLike)]


def input_files(*given: Any) -> list[Path]:
    """The files among whatever was passed."""
    return find_files(_paths(*given))


def check_model_destination(path: Path, *inputs: Any) -> None:
    """In `-o *.pcap`, the first capture is taken for the output."""
    check_output(path, input_files(*inputs))
    if is_recording(path):
        raise VedetteError(f"{path}: is a capture or a flight log; choose another output")


def check_destination(path: Path, *inputs: Any) -> None:
    """For results other than a model, which must not replace one either."""
    check_model_destination(path, *inputs)
    file.refuse_to_replace_model(path)


def check_report_destination(path: Path, *inputs: Any) -> None:
    """`--report` is easily taken for a flag, and would then swallow the first input."""
    check_destination(path, *inputs)
    if path.is_file() and ".htm" not in path.suffix.lower():
        with path.open("rb") as earlier:
            if not _PAGE_START.startswith(earlier.read(len(_PAGE_START))):
                raise VedetteError(f"{path}: is not a report; name one such as report.html")


def train(
    data: Any = None,
    *,
    interface: str | None = None,
    test: Any = None,
    label: str | int | None = None,
    labels: FilePath | None = None,
    source: str | None = None,
    benign: Names = None,
    binary: bool = False,
    benign_only: bool = False,
    families: bool | None = None,
    features: Names = None,
    keep: Names = None,
    drop: Names = None,
    family: str = "auto",
    max_size: str | int | None = None,
    max_latency: str | float | None = None,
    max_fpr: str | float | None = None,
    max_flash: str | int | None = None,
    max_ram: str | int | None = None,
    effort: int = 1,
    epochs: int | None = None,
    seed: int = 0,
    hidden: Names = None,
    leaves: int | None = None,
    balance: float | None = None,
    teacher: Model | FilePath | None = None,
    select: int | str | None = None,
    prune: str | float = 0,
    prune_neurons: str | float = 0,
    int8: bool = False,
    from_model: Model | FilePath | None = None,
    report: FilePath | None = None,
) -> TrainedModel:
    """The best detector that fits the budget. The options are those of `vedette train`."""
    from vedette.learn.options import TrainOptions, parse_count, parse_selection
    from vedette.learn.results import Budget
    from vedette.learn.task import Task
    from vedette.sources.options import TableOptions

    teaches_from_file = not isinstance(teacher, str | None) or Path(teacher or "").suffix != ""
    options = TrainOptions(
        family=family.lower(),
        budget=Budget(
            None if max_size is None else parse_size(max_size),
            None if max_latency is None else parse_seconds(max_latency),
            None if max_fpr is None else parse_share(max_fpr),
            None if max_flash is None else parse_size(max_flash),
            None if max_ram is None else parse_size(max_ram),
        ),
        effort=effort,
        epochs=epochs,
        seed=operator.index(seed),
        hidden=tuple(parse_count(size, "--hidden") for size in names(hidden)),
        leaves=leaves,
        balance=balance,
        teacher=_as_model(teacher).detector if teaches_from_file else teacher,  # type: ignore[arg-type]
        select=parse_selection(select),
        prune=parse_share(prune),
        prune_neurons=parse_share(prune_neurons),
        int8=int8,
    )
    columns = TableOptions(
        None if label is None else str(label),
        names(benign),
        binary,
        families,
        names(features),
        names(keep),
        names(drop),
        benign_only,
    )
    base = None if from_model is None else _as_model(from_model).detector
    task = Task(columns, options, base)
    if report is not None:
        read = data, test, labels, from_model, teacher if teaches_from_file else None
        check_report_destination(Path(report), *read)
    if test is not None:
        from vedette.learn.testing import training_files, with_test_scores

        if named := _paths(data):
            data = training_files(named, input_files(test))
        task = replace(task, test=labelled(test, label, labels, None))
    _require_one(data, interface)
    reading = Reading(interface=interface) if interface else labelled(data, label, labels, benign)
    wanted = base.source if base else source and kinds.named(source)
    # A Zeek log is a table too, and only traffic takes its labels from outside.
    kind = kinds.choose(reading, wanted, liked=None if labels else kinds.TABLE)
    if interface and (kind != kinds.NETWORK or labels or not benign_only):
        raise UsageError("-i is for --benign-only on network traffic, with no labels")
    if task.test:
        kinds.choose(task.test, kind)

    training, judged = kinds.module(kind).train(reading, task), None
    options.budget.require_device_room(training.detector)
    if task.test:
        judged = Model(training.detector).judge(task.test)
        training = with_test_scores(training, judged)
    model = TrainedModel(training, judged)
    if report is not None:
        model.save_report(report)
    return model


def write_report(path: Path, page: str) -> None:
    file.refuse_to_replace_model(path)
    with atomic_write(path) as output:
        output.write(page.encode(errors="backslashreplace"))
