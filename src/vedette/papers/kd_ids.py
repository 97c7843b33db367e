"""KD-IDS: a four-layer teacher distilled into a two-layer student, on five data sets."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from vedette.console import listing, log
from vedette.errors import VedetteError
from vedette.graph import Array, Detector
from vedette.graph.file import to_bytes
from vedette.learn.encoding import min_max_encoding
from vedette.learn.families import STUDENT_LAYERS, TEACHER_LAYERS
from vedette.learn.neural.layers import float_graph
from vedette.learn.neural.network import Examples, Schedule, fit_network, initial_layers
from vedette.learn.options import TrainOptions
from vedette.learn.recipe import probabilities
from vedette.learn.results import Budget
from vedette.learn.supervised import train_supervised
from vedette.papers import protocol, splits
from vedette.papers.sections import Row, Section, accuracy_cells, judge, ns_a_row, percent
from vedette.papers.uav_table import attack_flights
from vedette.sources import Dataset
from vedette.sources.tables import Table
from vedette.units import format_size

MODELS = ("Teacher", "Student", "Distilled student")
# Tables 8 to 12: accuracy, weighted precision and weighted F1 for each of MODELS.
PUBLISHED = {
    "NSL-KDD": ((77.22, 82.16, 73.05), (75.96, 82.06, 70.97), (76.73, 82.62, 71.83)),
    "UNSW-NB15": ((75.45, 81.12, 76.40), (69.66, 78.12, 71.10), (75.78, 80.98, 76.10)),
    "CIC-IDS2017": ((98.22, 98.30, 98.20), (97.81, 97.97, 97.79), (97.88, 97.95, 97.85)),
    "IoTID20": ((92.95, 94.04, 93.13), (87.15, 88.51, 86.20), (93.24, 93.42, 93.13)),
    "UAV IDS": ((99.93, 99.93, 99.93), (97.97, 98.02, 97.86), (98.63, 98.65, 98.59)),
}
# The same tables: parameters of the teacher and a student, then microseconds a row for each model.
PUBLISHED_COSTS = {
    "NSL-KDD": (224_657, 13_649, 29.35, 26.30, 25.99),
    "UNSW-NB15": (280_448, 20_816, 27.22, 25.02, 24.51),
    "CIC-IDS2017": (191_063, 9_527, 26.02, 23.82, 23.98),
    "IoTID20": (191_633, 9_521, 26.51, 23.86, 24.62),
    "UAV IDS": (194_507, 9_803, 26.50, 23.86, 24.62),
}
# Tables 2 to 6: training and test rows together.
PUBLISHED_ROWS = dict(zip(PUBLISHED, (148_517, 257_673, 2_827_829, 625_415, 10_067), strict=True))
# The paper names only Adam. The rate is Keras's default, and the rest are this project's choice.
_SCHEDULE = Schedule(epochs=30, batch_rows=256, learning_rate=1e-3, patience=5, anneal=False)
_EARLY_STOPPING_SHARE = 0.1
_UAV_SIZE_BYTES = 16 * 1024


class _Published(NamedTuple):
    accuracy: float | None = None
    precision: float | None = None
    f1: float | None = None
    parameters: int | None = None
    row_us: float | None = None


def _train(data: Dataset, epochs: int | None, seed: int) -> Iterator[tuple[Detector, int]]:
    """Each of MODELS, with its number of parameters."""
    encoding = min_max_encoding(data)
    stopping = protocol.stratified(data, _EARLY_STOPPING_SHARE, seed)
    parts = [(rows, data.rows(rows)) for rows in (~stopping, stopping)]
    inputs = encoding.numeric_width + encoding.one_hot_width
    schedule, teacher = replace(_SCHEDULE, epochs=epochs or _SCHEDULE.epochs), None
    # Our look-up tables also have rows for unseen and missing categories, which the paper's lack.
    extra_rows = encoding.one_hot_width - sum(len(entry.vocabulary or ()) for entry in data.inputs)
    for name, hidden in zip(MODELS, (TEACHER_LAYERS, STUDENT_LAYERS, STUDENT_LAYERS), strict=True):
        log.info("  %s", name)
        soft = probabilities(teacher, data.features) if teacher and name == MODELS[-1] else None
        train, validation = (
            Examples(part.features, part.labels, part.weights, None if soft is None else soft[rows])
            for rows, part in parts
        )
        start = initial_layers([inputs, *hidden, len(data.classes)], seed)
        layers, _ = fit_network(name, encoding, start, train, validation, schedule, seed)
        graph = float_graph(encoding, layers, halve=False)
        teacher = teacher or graph
        size = sum(x.weights.size + x.bias.size for x in layers) - extra_rows * hidden[0]
        yield Detector(graph, data.inputs, data.classes, data.benign), size


def _row(
    name: str,
    trials: Sequence[tuple[Detector, Dataset]],
    parameters: int | None,
    paper: _Published,
) -> Row:
    ours = judge(*trials)
    return {
        "Model": name,
        "Parameters": parameters,
        "Paper's parameters": paper.parameters,
        **accuracy_cells(ours),
        "Paper's accuracy": paper.accuracy,
        "Precision": percent(ours.weighted.precision),
        "Paper's precision": paper.precision,
        "F1": percent(ours.weighted.f1),
        "Paper's F1": paper.f1,
        "ns a row": ns_a_row(*trials[0]),
        "Paper's ns": paper.row_us and round(paper.row_us * 1000),
    }


def _rows(
    data: Dataset,
    folds: Sequence[Array],
    published: Sequence[_Published],
    epochs: int | None,
    seed: int,
) -> Iterator[Row]:
    trains, tests = zip(*(splits.sides(data, is_test) for is_test in folds), strict=True)
    models = zip(*(_train(train, epochs, seed) for train in trains), strict=True)
    for name, paper, by_fold in zip(MODELS, published, models, strict=True):
        detectors, sizes = zip(*by_fold, strict=True)
        yield _row(name, list(zip(detectors, tests, strict=True)), sizes[0], paper)


def _own_row(split: splits.Split, epochs: int | None, seed: int) -> Row:
    """What `vedette train --max-size` makes of the paper's training rows."""
    log.info("  Vedette's own search")
    train, test = splits.sides(split.data, split.is_test)
    options = TrainOptions(budget=Budget(_UAV_SIZE_BYTES), epochs=epochs, seed=seed)
    detector = train_supervised(train, options).detector
    return _row(
        f"Vedette, {format_size(len(to_bytes(detector)))}", [(detector, test)], None, _Published()
    )


def _section(name: str, split: splits.Split, epochs: int | None, seed: int) -> Section:
    log.info("%s", name)
    notes = [split.note]
    if not (split.is_papers and protocol.is_whole(len(split.is_test), PUBLISHED_ROWS[name])):
        notes.append(
            f"NOT COMPARABLE: this is a sample or another split. "
            f"The paper has {PUBLISHED_ROWS[name]:,} rows."
        )
    notes.append("The paper's parameters include Adam's state; its times are on its own machine.")
    teacher, student, *times = PUBLISHED_COSTS[name]
    each = zip(PUBLISHED[name], (teacher, student, student), times, strict=True)
    published = [_Published(*scores, size, time) for scores, size, time in each]
    rows = list(_rows(split.data, [split.is_test], published, epochs, seed))
    if name == "UAV IDS":
        rows.append(_own_row(split, epochs, seed))
    if honest := split.leak_free:
        notes.append(honest.note)
        more = _rows(honest.data, honest.folds, [_Published()] * len(MODELS), epochs, seed)
        rows += [row | {"Model": f"{row['Model']}, {honest.name}"} for row in more]
    return Section(f"KD-IDS on {name}", notes, rows)


def reproduce(folder: Path, epochs: int | None, seed: int) -> Iterator[Section]:
    def uav(tables: Sequence[Table], seed: int) -> splits.Split | None:
        return splits.uav(attack_flights(folder, tables), seed)

    absent, tables = [], protocol.known_tables(folder)
    finders = splits.nsl_kdd, splits.unsw_nb15, splits.cic_ids2017, splits.iotid20, uav
    for name, find in zip(PUBLISHED, finders, strict=True):
        if split := find(tables, seed):
            yield _section(name, split, epochs, seed)
        else:
            absent.append(name)
    if len(absent) == len(PUBLISHED):
        raise VedetteError(f"{folder}: holds none of the paper's data sets: {listing(absent)}")
    if absent:
        log.info("Not in the folder: %s", listing(absent))
