"""LiteShield: twenty selected features and six classical families, on UNSW-NB15."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from vedette.compiler.loops import Storage
from vedette.compiler.lower import lower_record
from vedette.compiler.target import host
from vedette.console import progress, waiting
from vedette.errors import VedetteError
from vedette.graph import Array, Detector
from vedette.graph.file import to_bytes
from vedette.learn.families import FAMILIES
from vedette.learn.parallel import train_each
from vedette.learn.recipe import Job, Recipe
from vedette.learn.split import duplicate_groups
from vedette.learn.supervised.selection import select_features
from vedette.papers import protocol, splits
from vedette.papers.sections import Row, Section, accuracy_cells, judge, ns_a_row, percent
from vedette.sources import Dataset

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
Sides = tuple[Dataset, Dataset]


def _prepare(data: Dataset, is_test: Array, seed: int) -> Sides:
    """Repeated training rows go, and then all but the selected features."""
    train, test = splits.sides(data, is_test)
    labelled = np.column_stack([train.features, train.labels.astype(np.float32)])
    train = train.rows(np.unique(duplicate_groups(labelled)))
    with waiting("Selecting features"):
        return train.columns(select_features(train, SELECTED_FEATURES, seed)), test


def _fit(family: str, train: Dataset, seed: int) -> Detector:
    """The paper balances classes for its multi-class task only. Here weights do that."""
    recipe = Recipe(family, balance=int(len(train.classes) > 2))
    fit = FAMILIES[family].load()
    with progress(f"{family}, {len(train.classes)} classes", None):
        (fitted,) = train_each(lambda job: next(fit(job, recipe)), [Job(train, train, seed)])
    return Detector(fitted.graph, train.inputs, train.classes, train.benign)


def _accuracy(family: str, train: Dataset, test: Dataset, seed: int) -> float | None:
    return percent(judge((_fit(family, train, seed), test)).accuracy)


def _row(family: str, paper: Sequence[float], sides: Sides, honest: Sides, seed: int) -> Row:
    (train, test), (accuracy, f1, size_mb) = sides, paper
    model = _fit(family, train, seed)
    ours, function = judge((model, test)), lower_record(model.graph, host(), "judge")
    memory_bytes = function.bytes_in(Storage.CONSTANT) + function.bytes_in(Storage.STACK)
    return {
        "Model": family,
        **accuracy_cells(ours),
        "Paper's accuracy": accuracy,
        "Leak-free": _accuracy(family, *honest, seed),
        "F1": percent(ours.classes[1].f1 if len(train.classes) == 2 else ours.weighted.f1),
        "Paper's F1": f1,
        "False positives": percent(ours.false_positive_rate),
        "File KB": len(to_bytes(model)) / 1024,
        "Paper's KB": size_mb * 1024,
        "Memory KB": memory_bytes / 1024,
        "ns a row": ns_a_row(model, test),
    }


def reproduce(folder: Path, epochs: int | None, seed: int) -> Iterator[Section]:
    split = splits.unsw_nb15(protocol.known_tables(folder), seed)
    if not (split and split.leak_free):
        raise VedetteError(f"{folder}: holds no UNSW-NB15 training or testing set (45 columns)")
    notes = [
        split.note,
        "The paper names this split, but its figures are like those of a random one."
        if split.is_papers
        else "NOT COMPARABLE: the paper names the official split; this splits one file at random.",
        split.leak_free.note,
    ]
    tasks = {
        "binary": (Dataset.binary, PUBLISHED_BINARY),
        "multi-class": (lambda data: data, PUBLISHED_MULTICLASS),
    }
    for task, (view, published) in tasks.items():
        sides = _prepare(view(split.data), split.is_test, seed)
        honest = _prepare(view(split.leak_free.data), split.leak_free.folds[0], seed)
        rows = [_row(name, paper, sides, honest, seed) for name, paper in published.items()]
        yield Section(f"LiteShield Table I, {task}", notes, rows)

    rows = [
        {"Model": r["Model"], "All": r["Accuracy"], "Paper's all": r["Paper's accuracy"]}
        for r in rows
    ]
    for column, (name, classes) in enumerate(ABLATIONS.items()):
        train, test = (protocol.without_classes(side, classes) for side in sides)
        for row, (family, paper) in zip(rows, PUBLISHED_ABLATIONS.items(), strict=True):
            row |= {
                name: _accuracy(family, train, test, seed),
                f"Paper's {name.lower()}": paper[column],
            }
    yield Section("LiteShield Table II, accuracy with classes left out", notes[:2], rows)
