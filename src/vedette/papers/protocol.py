"""Finding the data sets in a folder, and reading them as papers do."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from vedette.console import listing, waiting
from vedette.errors import VedetteError
from vedette.graph import Array
from vedette.learn.split import duplicate_groups, held_out
from vedette.sources import Dataset, find_files
from vedette.sources.labels import class_key
from vedette.sources.options import TableOptions
from vedette.sources.tables import LabelRule, Table, open_tables, read_records
from vedette.sources.tables.dataset import load_dataset
from vedette.sources.tables.label_column import has_label, profile_labels
from vedette.sources.tables.roles import reason_by_name

EVERY_ROW = 10**9
_SHARE_OF_ROWS_ASTRAY = 0.002


def known_tables(folder: Path) -> list[Table]:
    """The labelled tables under `folder`. Other files there are no concern of a recipe."""
    tables = []
    with waiting("Looking for the data sets"):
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
    named = filter(None, map(first.find, ["label", *without.split()]))
    left_out = {column.name for column in (*profile_labels(first), *named)}
    columns = [c.name for c in first.columns if not c.derived and c.name not in left_out]
    options = TableOptions(features=tuple(columns), families=families, max_rows=EVERY_ROW)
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


def is_whole(rows: int, published_rows: int) -> bool:
    """Copies of a data set differ by a few broken rows."""
    return abs(rows / published_rows - 1) <= _SHARE_OF_ROWS_ASTRAY
