"""train, load, convert and detect."""

import operator
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vedette.atomic import atomic_write, check_output
from vedette.detect import Incident
from vedette.graph import Detector, file
from vedette.model import FilePath, Model, names
from vedette.sources import find_files
from vedette.sources.labels import choose_benign
from vedette.units import parse_seconds, parse_share, parse_size

if TYPE_CHECKING:
    from vedette.evaluate import Metrics
    from vedette.learn.results import Training

Names = str | Sequence[object] | int | None


class TrainedModel(Model):
    """A model fresh from `train`, with what the search found."""

    def __init__(self, training: "Training", test: "Metrics | None") -> None:
        super().__init__(training.detector)
        self.training, self.test = training, test


def load(path: FilePath) -> Model:
    """Open a .vdt file. Everything in it is checked, and nothing in it is run."""
    return Model(file.load(Path(path)))


def convert(fitted: Any, *, benign: Names = None) -> Model:
    """A fitted LightGBM, XGBoost or scikit-learn classifier, as a model that predicts the same.

    `benign` names the harmless classes, where their names do not say. Scores and incidents need it.
    """
    from vedette.learn.convert import to_graph

    found = to_graph(fitted)
    harmless = choose_benign(found.classes, names(benign))
    card = {"model": f"converted {type(fitted).__name__}"}
    return Model(Detector(found.graph, found.inputs, found.classes, harmless, card=card))


def detect(data: Any, *, model: Model | FilePath) -> Iterator[Incident]:
    """The incidents in a path, several paths or a frame."""
    from vedette.detect.grouping import find_incidents

    model = _as_model(model)
    return find_incidents(model.detector, model.verdicts, model.tables(data))


def _as_model(model: Model | FilePath) -> Model:
    return model if isinstance(model, Model) else load(model)


def _paths(*given: Any) -> list[Path]:
    flat = (x for entry in given for x in (entry if isinstance(entry, list | tuple) else [entry]))
    return [Path(item) for item in flat if isinstance(item, str | PathLike)]


def input_files(*given: Any) -> list[Path]:
    """The files among whatever was passed."""
    return find_files(_paths(*given))


def check_destination(path: Path, *inputs: Any) -> None:
    """For results other than a model, which must replace neither an input nor a model."""
    check_output(path, input_files(*inputs))
    file.refuse_to_replace_model(path)


def train(
    data: Any,
    *,
    test: Any = None,
    label: str | int | None = None,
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
    effort: int = 1,
    epochs: int | None = None,
    seed: int = 0,
    hidden: Names = None,
    teacher: Model | FilePath | None = None,
    select: int | str | None = None,
    prune: str | float = 0,
    prune_neurons: str | float = 0,
    int8: bool = False,
    from_model: Model | FilePath | None = None,
    report: FilePath | None = None,
) -> TrainedModel:
    """The best detector that fits the budget. The options are those of `vedette train`."""
    from vedette.evaluate import measure
    from vedette.learn.options import TrainOptions, parse_count, parse_selection
    from vedette.learn.results import Budget
    from vedette.learn.run import Task, learn
    from vedette.learn.testing import judge_on_test, training_files
    from vedette.sources.tables import open_tables
    from vedette.sources.tables.dataset import TableOptions

    label = None if label is None else str(label)
    teaches_from_file = not isinstance(teacher, str | None) or Path(teacher or "").suffix != ""
    options = TrainOptions(
        family=family.lower(),
        budget=Budget(
            None if max_size is None else parse_size(max_size),
            None if max_latency is None else parse_seconds(max_latency),
            None if max_fpr is None else parse_share(max_fpr),
        ),
        effort=effort,
        epochs=epochs,
        seed=operator.index(seed),
        hidden=tuple(parse_count(size, "--hidden") for size in names(hidden)),
        teacher=_as_model(teacher).detector if teaches_from_file else teacher,  # type: ignore[arg-type]
        select=parse_selection(select),
        prune=parse_share(prune),
        prune_neurons=parse_share(prune_neurons),
        int8=int8,
    )
    columns = TableOptions(
        label,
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
        read = data, test, from_model, teacher if teaches_from_file else None
        check_destination(Path(report), *read)
    if test is not None and (named := _paths(data)):
        data = training_files(named, input_files(test))
    tables = open_tables(data, base.profile if base else None)
    profile = tables[0].profile.name if tables[0].profile else None
    test_tables = None if test is None else open_tables(test, profile)

    training, judged = learn(tables, task, test_tables), None
    if test_tables is not None:
        training, judged = judge_on_test(training, test_tables, label)
    if report is not None:
        from vedette.report import training_report

        title = str(training.detector.card.get("model"))
        write_report(Path(report), training_report(training, judged, title))
    return TrainedModel(training, measure(judged.outcome) if judged else None)


def write_report(path: Path, page: str) -> None:
    with atomic_write(path) as output:
        output.write(page.encode(errors="backslashreplace"))
