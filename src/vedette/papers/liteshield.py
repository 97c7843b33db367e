"""LiteShield: twenty selected features and six classical families, on UNSW-NB15."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from vedette.compiler.loops import Storage
from vedette.compiler.lower import lower_record
from vedette.compiler.target import host
from vedette.compiler.timing import latency_s
from vedette.console import progress
from vedette.errors import VedetteError
from vedette.graph import Array, Detector, Graph
from vedette.graph.file import to_bytes
from vedette.learn.families import FAMILIES
from vedette.learn.parallel import train_each
from vedette.learn.recipe import Job, Recipe
from vedette.learn.selection import select_features
from vedette.learn.split import duplicate_groups
from vedette.learn.vocabulary import trim_vocabularies
from vedette.papers import protocol
from vedette.papers.protocol import Section, percent
from vedette.sources import Dataset
from vedette.sources.tables import Table

SELECTED_FEATURES = 20
# Table I: accuracy, F1 and size in MB.
PUBLISHED_BINARY = {
    "tree": (96.91, 97.23, 0.64),
    "forest": (98.01, 98.21, 1.91),
    "knn": (98.26, 98.42, 62.92),
    "svm": (80.44, 83.72, 0.0013),
    "logistic": (81.22, 84.18, 0.0014),
    "bayes": (69.50, 65.19, 0.0018),
}
PUBLISHED_MULTICLASS = {
    "tree": (78.47, 81.65, 2.29),
    "forest": (80.39, 83.55, 4.32),
    "knn": (85.22, 87.44, 124.97),
    "svm": (59.53, 66.18, 0.0027),
    "logistic": (59.48, 66.16, 0.0029),
    "bayes": (43.26, 50.50, 0.0043),
}
# Table II: multi-class accuracy with classes left out.
ABLATIONS = {
    "No Worms": ["Worms"],
    "No Shellcode": ["Shellcode"],
    "Neither": ["Worms", "Shellcode"],
}
PUBLISHED_ABLATIONS = {
    "tree": (77.30, 79.53, 78.46),
    "forest": (80.48, 80.85, 80.62),
    "knn": (85.23, 85.34, 85.34),
    "svm": (59.43, 59.50, 60.23),
    "logistic": (60.80, 62.66, 63.95),
    "bayes": (43.59, 43.42, 45.55),
}
_TEST_SHARE = 0.2


def _prepare(data: Dataset, is_test: Array, seed: int) -> tuple[Dataset, Dataset]:
    """Repeated training rows go, and then all but the selected features."""
    train = trim_vocabularies(data.rows(~is_test), min_rows=1)
    labelled = np.column_stack([train.features, train.labels.astype(np.float32)])
    train = train.rows(np.unique(duplicate_groups(labelled)))
    train = train.columns(select_features(train, SELECTED_FEATURES, seed))
    return train, replace(data, features=data.features_for(train.inputs), inputs=train.inputs).rows(
        is_test
    )


def _fit(family: str, train: Dataset, seed: int) -> Graph:
    """The paper balances classes for its multi-class task only. Here weights do that."""
    recipe = Recipe(family, balance=int(len(train.classes) > 2))
    fit = FAMILIES[family].load()
    with progress(f"{family}, {len(train.classes)} classes", None):
        return train_each(lambda job: next(fit(job, recipe)), [Job(train, train, seed)])[0].graph


def _accuracy(family: str, train: Dataset, test: Dataset, seed: int) -> float | None:
    return percent(protocol.judge(_fit(family, train, seed), test).accuracy)


def _row(
    family: str,
    paper: Sequence[float],
    sides: tuple[Dataset, Dataset],
    honest: tuple[Dataset, Dataset],
    seed: int,
) -> dict[str, object]:
    train, test = sides
    graph = _fit(family, train, seed)
    ours, function = protocol.judge(graph, test), lower_record(graph, host(), "judge")
    is_binary = len(train.classes) == 2
    return {
        "Model": family,
        "Accuracy": percent(ours.accuracy),
        "95% interval": tuple(map(percent, ours.accuracy_interval)),
        "Paper's accuracy": paper[0],
        "Leak-free": _accuracy(family, *honest, seed),
        "F1": percent(ours.classes[1].f1 if is_binary else ours.weighted.f1),
        "Paper's F1": paper[1],
        "False positives": percent(ours.false_positive_rate),
        "File KB": len(to_bytes(Detector(graph, train.inputs, train.classes, train.benign))) / 1024,
        "Paper's KB": paper[2] * 1024,
        "Memory KB": (function.bytes_in(Storage.CONSTANT) + function.bytes_in(Storage.STACK))
        / 1024,
        "ns a row": round(latency_s(graph, test.features) * 1e9),
    }


def reproduce(tables: Sequence[Table], epochs: int | None, seed: int) -> Iterator[Section]:
    found, training_rows = protocol.unsw_files(tables)
    if not found:
        raise VedetteError("the folder holds no UNSW-NB15 training or testing set (45 columns)")
    data = protocol.read_as_published(found, "id")
    honest = protocol.without_identities(data, found[0])
    notes = [f"{len(data.labels):,} rows from {protocol.file_names(found)}."]
    if training_rows:
        is_test = is_honest_test = np.arange(len(data.labels)) >= training_rows
        notes.append(
            "The official split, as the paper says; its figures are those of a random split."
        )
    else:
        is_test = protocol.stratified(data, _TEST_SHARE, seed)
        is_honest_test = protocol.stratified(honest, _TEST_SHARE, seed, leak_free=True)
        notes.append(
            "NOT COMPARABLE: the paper names the official split; this splits one file at random."
        )
    notes.append(
        "Leak-free: no TTL columns" + ("." if training_rows else ", duplicates kept on one side.")
    )

    def table(
        data: Dataset, honest: Dataset, published: dict[str, tuple[float, float, float]]
    ) -> tuple[list[dict[str, object]], tuple[Dataset, Dataset]]:
        sides, honest_sides = _prepare(data, is_test, seed), _prepare(honest, is_honest_test, seed)
        return [
            _row(name, paper, sides, honest_sides, seed) for name, paper in published.items()
        ], sides

    yield Section(
        "LiteShield Table I, binary",
        notes,
        table(data.binary(), honest.binary(), PUBLISHED_BINARY)[0],
    )
    full, sides = table(data, honest, PUBLISHED_MULTICLASS)
    yield Section("LiteShield Table I, multi-class", notes, full)

    rows = [
        {"Model": r["Model"], "All": r["Accuracy"], "Paper's all": r["Paper's accuracy"]}
        for r in full
    ]
    for column, (name, classes) in enumerate(ABLATIONS.items()):
        train, test = (protocol.without_classes(side, classes) for side in sides)
        for row, (family, paper) in zip(rows, PUBLISHED_ABLATIONS.items(), strict=True):
            row |= {
                name: _accuracy(family, train, test, seed),
                f"Paper's {name.lower()}": paper[column],
            }
    yield Section("LiteShield Table II, accuracy with classes left out", notes[:2], rows)
