"""KD-IDS: a four-layer teacher distilled into a two-layer student, on five data sets."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vedette.compiler.timing import latency_s
from vedette.console import log
from vedette.errors import VedetteError
from vedette.evaluate import Outcome, measure
from vedette.graph import Array, Graph
from vedette.graph.file import to_bytes
from vedette.learn.encoding import min_max_encoding
from vedette.learn.families import STUDENT_LAYERS, TEACHER_LAYERS
from vedette.learn.layers import float_graph
from vedette.learn.network import Examples, Schedule, fit_network, initial_layers
from vedette.learn.options import TrainOptions
from vedette.learn.recipe import probabilities
from vedette.learn.results import Budget
from vedette.learn.supervised import train_supervised
from vedette.learn.vocabulary import trim_vocabularies
from vedette.papers import protocol
from vedette.papers.protocol import Section, percent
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
PUBLISHED_ROWS = {"NSL-KDD": 148_517, "UNSW-NB15": 257_673, "CIC-IDS2017": 2_827_829} | {
    "IoTID20": 625_415,
    "UAV IDS": 10_067,
}
_NSL_KDD_TRAINING_ROWS = 125_973
# The paper names only Adam. The rate is Keras's default, and the rest are this project's choice.
_SCHEDULE = Schedule(epochs=30, batch_rows=256, learning_rate=1e-3, patience=5, anneal=False)
_EARLY_STOPPING_SHARE = 0.1
_UAV_SIZE_BYTES = 16 * 1024
_UNPUBLISHED = (None,) * 5
_PLACE_OR_TIME = re.compile(r"(time|lat|lon|ref_|alt|terrain_alt|dist_bottom).*|[xyz]")


@dataclass(frozen=True)
class _Setup:
    tables: Sequence[Table]
    data: Dataset
    is_test: Array
    split: str
    # The same rows with the protocol's leaks closed, each fold's test rows, and what was closed.
    leak_free: tuple[Dataset, Sequence[Array], str] | None = None
    leak_free_name: str = "leak-free"
    is_papers_split: bool = True
    own_size_bytes: int | None = None  # also run the search, under this budget


def _random_split(tables: Sequence[Table], data: Dataset, share: float, seed: int) -> _Setup:
    honest = protocol.without_identities(data, tables[0])
    closed = "identity columns dropped, duplicates kept on one side"
    leak_free = honest, [protocol.stratified(honest, share, seed, leak_free=True)], closed
    split = f"a stratified {1 - share:.0%} to {share:.0%} split"
    return _Setup(tables, data, protocol.stratified(data, share, seed), split, leak_free)


def _finite_rows(data: Dataset) -> Dataset:
    """The paper's class counts are those left after dropping rows with NaN or infinity."""
    return data.rows(np.asarray(np.isfinite(data.features).all(axis=1)))


def _nsl_kdd(tables: Sequence[Table], seed: int) -> _Setup | None:
    # Only the text files have the attack names; the ARFF copies are binary.
    found = [t for t in protocol.of_profile(tables, "NSL-KDD") if t.find("label")]
    by_size = {protocol.count_rows(table): table for table in found}
    sizes = _NSL_KDD_TRAINING_ROWS, PUBLISHED_ROWS["NSL-KDD"] - _NSL_KDD_TRAINING_ROWS
    if set(sizes) <= set(by_size):
        pair = [by_size[size] for size in sizes]
        data = protocol.read_as_published(pair, "difficulty")
        return _Setup(pair, data, np.arange(len(data.labels)) >= sizes[0], "the official split")
    if not found:
        return None
    largest = [by_size[max(by_size)]]
    data = protocol.read_as_published(largest, "difficulty")
    return replace(_random_split(largest, data, 0.2, seed), is_papers_split=False)


def _unsw_nb15(tables: Sequence[Table], seed: int) -> _Setup | None:
    found, training_rows = protocol.unsw_files(tables)
    if not found:
        return None
    data = protocol.read_as_published(found, "id")
    if training_rows is None:
        return replace(_random_split(found, data, 0.2, seed), is_papers_split=False)
    is_test = np.arange(len(data.labels)) >= training_rows
    leak_free = protocol.without_identities(data, found[0]), [is_test], "TTL columns dropped"
    return _Setup(found, data, is_test, "the official split", leak_free)


def _cic_ids2017(tables: Sequence[Table], seed: int) -> _Setup | None:
    # The paper's MachineLearningCSV files, not the labelled flows or the corrected release.
    found = [t for t in protocol.of_profile(tables, "CIC-IDS2017") if not t.find("flow_id")]
    if not found:
        return None
    data = _finite_rows(protocol.read_as_published(found, "", families=True))
    return _random_split(
        found, protocol.without_classes(data, ["Infiltration", "Heartbleed"]), 0.2, seed
    )


def _iotid20(tables: Sequence[Table], seed: int) -> _Setup | None:
    if not (found := protocol.of_profile(tables, "IoTID20")):
        return None
    widest = [max(found, key=lambda table: table.raw.width)]
    data = protocol.read_as_published(widest, "flow_id src_ip dst_ip timestamp")
    return _random_split(widest, _finite_rows(data), 0.2, seed)


def _uav(found: Sequence[Table], seed: int) -> _Setup | None:
    """The merged tables of the two attack flights, whose labels say only `malicious`."""
    if not found:
        return None
    data = protocol.read_as_published(found, "")
    flight = (np.arange(len(data.labels)) >= protocol.count_rows(found[0])).astype(int)
    labels = np.where(data.is_attack[data.labels], 1 + flight, 0)
    classes = ("Benign", "Jamming", "Spoofing")
    data = replace(data, labels=labels, kinds=labels, classes=classes, benign=classes[:1])
    kept = [i for i, entry in enumerate(data.inputs) if not _PLACE_OR_TIME.fullmatch(entry.name)]
    closed = (
        "no clock or position; each flight is judged by a model of the other, and the two are "
        "pooled. With one flight for each attack, that can only tell attack from benign"
    )
    return replace(
        _random_split(found, data, 0.45, seed),
        leak_free=(data.columns(kept).binary(), [flight == 0, flight == 1], closed),
        leak_free_name="flight-wise",
        own_size_bytes=_UAV_SIZE_BYTES,
    )


_SETUPS: dict[str, Callable[[Sequence[Table], int], _Setup | None]] = dict(
    zip(PUBLISHED, (_nsl_kdd, _unsw_nb15, _cic_ids2017, _iotid20, _uav), strict=True)
)


def _train(data: Dataset, epochs: int | None, seed: int) -> Iterator[tuple[Graph, int]]:
    """Each of MODELS, with its number of parameters."""
    encoding = min_max_encoding(data)
    stopping = protocol.stratified(data, _EARLY_STOPPING_SHARE, seed)
    inputs = encoding.numeric_width + encoding.one_hot_width
    schedule, teacher = replace(_SCHEDULE, epochs=epochs or _SCHEDULE.epochs), None
    # Our look-up tables also have rows for unseen and missing categories, which the paper's lack.
    extra_rows = encoding.one_hot_width - sum(len(entry.vocabulary or ()) for entry in data.inputs)
    for name, hidden in zip(MODELS, (TEACHER_LAYERS, STUDENT_LAYERS, STUDENT_LAYERS), strict=True):
        log.info("  %s", name)
        soft = probabilities(teacher, data.features) if teacher and name == MODELS[-1] else None
        train, validation = (
            Examples(
                data.features[rows],
                data.labels[rows],
                data.weights[rows],
                None if soft is None else soft[rows],
            )
            for rows in (~stopping, stopping)
        )
        start = initial_layers([inputs, *hidden, len(data.classes)], seed)
        layers, _ = fit_network(name, encoding, start, train, validation, schedule, seed)
        graph = float_graph(encoding, layers, halve=False)
        teacher = teacher or graph
        yield graph, sum(x.weights.size + x.bias.size for x in layers) - extra_rows * hidden[0]


def _parts(data: Dataset, is_test: Array) -> tuple[Dataset, Dataset]:
    train = trim_vocabularies(data.rows(~is_test), min_rows=1)
    test = replace(data, features=data.features_for(train.inputs), inputs=train.inputs)
    return train, test.rows(is_test)


def _row(
    name: str,
    trials: Sequence[tuple[Graph, Dataset]],
    parameters: int | None,
    paper: Sequence[float | None] = _UNPUBLISHED,
) -> dict[str, object]:
    """Over the test rows of all the trials together."""
    graph, test = trials[0]
    scores = np.concatenate([probabilities(each, rows.features) for each, rows in trials])
    labels = np.concatenate([rows.labels for _, rows in trials])
    is_attack = test.is_attack
    ours = measure(Outcome(test.classes, is_attack, labels, scores.argmax(1), scores @ is_attack))
    return {
        "Model": name,
        "Parameters": parameters,
        "Paper's parameters": paper[3],
        "Accuracy": percent(ours.accuracy),
        "95% interval": tuple(map(percent, ours.accuracy_interval)),
        "Paper's accuracy": paper[0],
        "Precision": percent(ours.weighted.precision),
        "Paper's precision": paper[1],
        "F1": percent(ours.weighted.f1),
        "Paper's F1": paper[2],
        "ns a row": round(latency_s(graph, test.features) * 1e9),
        "Paper's ns": paper[4] and round(paper[4] * 1000),
    }


def _rows(
    data: Dataset,
    folds: Sequence[Array],
    published: Sequence[Sequence[float | None]],
    epochs: int | None,
    seed: int,
) -> Iterator[dict[str, object]]:
    trains, tests = zip(*(_parts(data, is_test) for is_test in folds), strict=True)
    models = zip(*(_train(train, epochs, seed) for train in trains), strict=True)
    for name, paper, by_fold in zip(MODELS, published, models, strict=True):
        graphs, sizes = zip(*by_fold, strict=True)
        yield _row(name, list(zip(graphs, tests, strict=True)), sizes[0], paper)


def _own_row(setup: _Setup, epochs: int | None, seed: int) -> dict[str, object]:
    """What `vedette train --max-size` makes of the paper's training rows."""
    log.info("  Vedette's own search")
    train, test = _parts(setup.data, setup.is_test)
    options = TrainOptions(budget=Budget(setup.own_size_bytes), epochs=epochs, seed=seed)
    detector = train_supervised(train, options).detector
    test = replace(test, features=test.features_for(detector.inputs), inputs=detector.inputs)
    return _row(f"Vedette, {format_size(len(to_bytes(detector)))}", [(detector.graph, test)], None)


def reproduce(folder: Path, epochs: int | None, seed: int) -> Iterator[Section]:
    absent, tables = [], protocol.known_tables(folder)
    for name, find in _SETUPS.items():
        if (
            setup := find(attack_flights(folder, tables) if find is _uav else tables, seed)
        ) is None:
            absent.append(name)
            continue
        log.info("%s", name)
        count = len(setup.data.labels)
        notes = [f"{count:,} rows from {protocol.file_names(setup.tables)}; {setup.split}."]
        if not setup.is_papers_split or abs(count / PUBLISHED_ROWS[name] - 1) > 0.002:
            notes.append(
                f"NOT COMPARABLE: this is a sample or another split. "
                f"The paper has {PUBLISHED_ROWS[name]:,} rows."
            )
        notes.append(
            "The paper's parameters include Adam's state; its times are on its own machine."
        )
        teacher, student, *times = PUBLISHED_COSTS[name]
        each = zip(PUBLISHED[name], (teacher, student, student), times, strict=True)
        published = [(*scores, size, time) for scores, size, time in each]
        rows = list(_rows(setup.data, [setup.is_test], published, epochs, seed))
        if setup.own_size_bytes:
            rows.append(_own_row(setup, epochs, seed))
        if setup.leak_free:
            data, folds, closed = setup.leak_free
            notes.append(f"{setup.leak_free_name.capitalize()}: {closed}.")
            honest = _rows(data, folds, [_UNPUBLISHED] * len(MODELS), epochs, seed)
            rows += [row | {"Model": f"{row['Model']}, {setup.leak_free_name}"} for row in honest]
        yield Section(f"KD-IDS on {name}", notes, rows)
    if len(absent) == len(_SETUPS):
        raise VedetteError(f"the folder holds none of the paper's data sets: {', '.join(absent)}")
    if absent:
        log.info("Not in the folder: %s", ", ".join(absent))
