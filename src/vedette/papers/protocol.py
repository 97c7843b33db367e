"""What the recipes share: finding the data sets in a folder, and reading them as papers do."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vedette.console import listing
from vedette.errors import VedetteError
from vedette.evaluate import Metrics, Outcome, measure
from vedette.graph import Array, Graph
from vedette.learn.recipe import probabilities
from vedette.learn.split import duplicate_groups, held_out
from vedette.sources import Dataset, find_files
from vedette.sources.labels import class_key
from vedette.sources.options import TableOptions
from vedette.sources.tables import LabelRule, Table, open_tables, read_records
from vedette.sources.tables.dataset import load_dataset
from vedette.sources.tables.label_column import has_label, profile_labels
from vedette.sources.tables.roles import reason_by_name

UNSW_TRAINING_ROWS, UNSW_TEST_ROWS = 175_341, 82_332
_EVERY_ROW = 10**9


@dataclass(frozen=True)
class Section:
    """One table. Rates are percentages; None is a figure that the paper does not give."""

    title: str
    notes: list[str]
    rows: list[dict[str, object]]


@dataclass(frozen=True)
class CurvesSection(Section):
    """With each model's ROC curve: its false-positive rates, and its detection rates."""

    curves: dict[str, tuple[list[float], list[float]]]


def known_tables(folder: Path) -> list[Table]:
    """The labelled tables under `folder`. Other files there are no concern of a recipe."""
    tables = []
    for path in find_files([folder]):
        with suppress(VedetteError):
            tables += [table for table in open_tables(path) if has_label(table, LabelRule())]
    return tables


def of_profile(tables: Iterable[Table], name: str) -> list[Table]:
    return [table for table in tables if table.profile and table.profile.name == name]


def count_rows(table: Table) -> int:
    return sum(read_records([table], (), lambda records: len(records.features), label=LabelRule()))


def file_names(tables: Iterable[Table]) -> str:
    return listing(Path(table.name).name for table in tables)


def read_as_published(
    tables: Sequence[Table], without: str, families: bool | None = None
) -> Dataset:
    """Every row, and every column but the labels and those named in `without`."""
    first = tables[0]
    left_out = [*profile_labels(first), *filter(None, map(first.find, ["label", *without.split()]))]
    columns = [
        c.name for c in first.columns if not c.derived and c.name not in {x.name for x in left_out}
    ]
    options = TableOptions(features=tuple(columns), families=families, max_rows=_EVERY_ROW)
    return load_dataset(tables, options)


def without_identities(data: Dataset, table: Table) -> Dataset:
    """Less the columns that `vedette train` drops for their names."""
    return data.columns([i for i, e in enumerate(data.inputs) if not reason_by_name(table, e.name)])


def without_classes(data: Dataset, names: Iterable[str]) -> Dataset:
    keys = set(map(class_key, names))
    kept = [i for i, name in enumerate(data.classes) if class_key(name) not in keys]
    rows = data.rows(np.isin(data.labels, kept))
    classes = tuple(data.classes[i] for i in kept)
    return replace(rows, labels=np.searchsorted(kept, rows.labels), classes=classes)


def stratified(data: Dataset, test_share: float, seed: int, *, leak_free: bool = False) -> Array:
    """A mask of test rows. The papers let copies of a row fall on both sides."""
    groups = duplicate_groups(data.features) if leak_free else np.arange(len(data.labels))
    return held_out(data.labels, groups, test_share, seed)


def unsw_files(tables: Iterable[Table]) -> tuple[list[Table], int | None]:
    """The official pair and the training file's length, known by size since names get swapped."""
    found = of_profile(tables, "UNSW-NB15")
    by_size = {count_rows(table): table for table in found}
    if {UNSW_TRAINING_ROWS, UNSW_TEST_ROWS} <= set(by_size):
        return [by_size[UNSW_TRAINING_ROWS], by_size[UNSW_TEST_ROWS]], UNSW_TRAINING_ROWS
    return [by_size[max(by_size)]] if by_size else [], None


def judge(graph: Graph, test: Dataset) -> Metrics:
    """As the papers do: the likeliest class wins."""
    scores = probabilities(graph, test.features)
    is_attack = test.is_attack
    return measure(
        Outcome(test.classes, is_attack, test.labels, scores.argmax(1), scores @ is_attack)
    )


def percent(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 2)
