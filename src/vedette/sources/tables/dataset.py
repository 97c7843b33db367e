"""Tables to a training set: choose the label and the inputs, then read as detection would."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from vedette.console import counted, log, progress
from vedette.errors import VedetteError
from vedette.graph import Array, Input
from vedette.graph.detector import MAX_CLASSES
from vedette.sources.labels import (
    ATTACK,
    BENIGN,
    choose_benign,
    class_key,
    guess_benign,
    may_be_benign,
    too_many_classes,
)
from vedette.sources.options import TableOptions
from vedette.sources.records import Dataset
from vedette.sources.tables.column_choice import ColumnChoice
from vedette.sources.tables.label_column import LabelRule, family_of
from vedette.sources.tables.reader import read_records
from vedette.sources.tables.table import Table, column_key
from vedette.sources.thinning import cap_per_group, lowest_ranked

_WIDEST_AT_FULL_LENGTH = 500  # a wider table keeps fewer rows, in as many cells


def load_dataset(tables: Sequence[Table], options: TableOptions) -> Dataset:
    with progress("Reading", None) as advance:
        choice = ColumnChoice(tables, options)
        inputs, label = choice.by_sample(advance)
        return choice.without_useless(read_dataset(tables, inputs, label, options, advance))


class _Sample:
    """Rows as they come in. Past `max_rows`, each kind keeps those of lowest random rank."""

    def __init__(self, max_rows: int) -> None:
        self.max_rows = max_rows
        self.sizes = np.zeros(0, np.int64)  # of each kind, counting the rows that were let go
        self._random = np.random.default_rng(0)
        self._features, self._kinds, self._ranks = list[Array](), list[Array](), list[Array]()

    def add(self, features: Array, kinds: Array) -> None:
        self._features.append(features)
        self._kinds.append(kinds)
        self._ranks.append(self._random.random(len(kinds)))
        sizes = np.bincount(kinds, minlength=len(self.sizes))
        sizes[: len(self.sizes)] += self.sizes
        self.sizes = sizes
        if sum(map(len, self._kinds)) > 2 * self.max_rows:
            self._thin()

    def features_and_kinds(self) -> tuple[Array, Array]:
        self._thin()
        return np.concatenate(self._features), np.concatenate(self._kinds)

    def _thin(self) -> None:
        """Batch by batch, so that the features are not held twice."""
        kinds, ranks = np.concatenate(self._kinds), np.concatenate(self._ranks)
        chosen = np.zeros(len(ranks), bool)
        chosen[lowest_ranked(kinds, ranks, cap_per_group(self.sizes, self.max_rows))] = True
        masks = np.split(chosen, np.cumsum([len(batch) for batch in self._kinds[:-1]]))
        for batches in (self._features, self._kinds, self._ranks):
            for i, mask in enumerate(masks):
                batches[i] = batches[i][mask]


def read_dataset(
    tables: Sequence[Table],
    inputs: Sequence[Input],
    label: LabelRule | None,
    options: TableOptions,
    advance: Callable[[str], None] = lambda status: None,
) -> Dataset:
    """Past `max_rows`, each label keeps a random sample, and rare ones keep every row."""
    by_name = {table.name: table for table in tables}
    data_sets = {table.name: _data_set(table) for table in tables}
    kinds: dict[str, int] = {}  # a number for each label, by its key
    kinds_by_set: dict[object, set[int]] = {}
    spellings: dict[int, Counter[str]] = {}  # of each kind's class
    widest = max(_WIDEST_AT_FULL_LENGTH, len(inputs))
    sample, unlabelled = _Sample(options.max_rows * _WIDEST_AT_FULL_LENGTH // widest), 0
    label_column = label.bind(tables[0]).column.title if label else None
    asked = [name or BENIGN for name in options.benign]

    for records in read_records(tables, inputs, lambda records: records, label=label):
        names = records.labels
        if names is None:
            names = pl.repeat(BENIGN, len(records.features), eager=True)
        profile, kind_of = by_name[records.origin].profile, {}
        by_family = options.families
        if by_family is None:
            by_family = bool(profile and profile.classes_are_families)
        for name, count in sorted(names.drop_nulls().value_counts().iter_rows()):
            key, class_name = class_key(name), family_of(name, profile) if by_family else name
            is_extra = options.binary and len(kinds) >= MAX_CLASSES and key not in kinds
            if is_extra and not may_be_benign(class_name, asked, label_column or ""):
                key = class_name = ATTACK  # further attacks are one kind, so that kinds stay few
            kind_of[name] = kind = kinds.setdefault(key, len(kinds))
            spellings.setdefault(kind, Counter())[class_name] += count
        kinds_by_set.setdefault(data_sets[records.origin], set()).update(kind_of.values())
        if len(kinds) > MAX_CLASSES and not options.binary:
            raise too_many_classes(records.origin, kinds)
        codes = names.replace_strict(kind_of, default=-1, return_dtype=pl.Int32).to_numpy()
        labelled = codes >= 0
        unlabelled += int((~labelled).sum())
        sample.add(records.features[labelled], codes[labelled])
        advance(f"{sample.sizes.sum():,} rows")
    if not kinds:
        raise VedetteError(f"{tables[0].name}: the label is empty in every row")

    features, row_kinds = sample.features_and_kinds()
    classes, class_of_kind = _classes(spellings)
    benign = choose_benign(classes, asked, label_column or "")
    classes_by_set = [{classes[class_of_kind[k]] for k in own} for own in kinds_by_set.values()]
    if benign and not asked:  # one set's 0 is another's Benign
        guessed = {n for own in classes_by_set for n in guess_benign([*own], label_column or "")}
        benign = tuple(name for name in classes if name in benign or name in guessed)
    if unlabelled and (benign or options.benign_only):
        log.info("skipped %s with no label", counted(unlabelled, "row"))
    data = Dataset(
        features=features,
        labels=class_of_kind[row_kinds],
        kinds=row_kinds,
        weights=(sample.sizes / np.bincount(row_kinds))[row_kinds],
        inputs=tuple(inputs),
        classes=classes,
        benign=benign,
        label_column=label_column,
        profile=tables[0].profile.name if tables[0].profile else None,
        benign_labels=benign + ("",) * bool(options.empty_label),
        families=options.families,
        unlabelled=unlabelled,
    )
    # Benign classes that one data set tells apart stay apart.
    benign_by_set = [own.intersection(benign) for own in classes_by_set]
    if all(len(own) <= 1 for own in benign_by_set):
        data = data.with_one_benign_class()
    return data.binary() if options.binary and 0 < len(benign) < len(classes) else data


def _data_set(table: Table) -> object:
    """Equal for the files of one data set."""
    keys = frozenset(column_key(column.name) for column in table.columns)
    return table.profile.name if table.profile else keys


def _classes(spellings: dict[int, Counter[str]]) -> tuple[tuple[str, ...], Array]:
    """Each class under its commonest spelling, in natural order; and the class of each kind."""
    merged: dict[str, Counter[str]] = {}
    keys = []
    for counts in spellings.values():
        keys.append(class_key(next(iter(counts))))
        merged.setdefault(keys[-1], Counter()).update(counts)
    order = sorted(merged, key=lambda key: (len(key) if key.isdecimal() else np.inf, key))
    names = tuple(merged[key].most_common(1)[0][0] for key in order)
    return names, np.array([order.index(key) for key in keys])
