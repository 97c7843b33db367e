"""Tables to a training set: choose the label and the inputs, then read as detection would."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from vedette.console import counted, listing, log, progress
from vedette.errors import VedetteError
from vedette.graph import Array, Input
from vedette.graph.detector import MAX_CLASSES
from vedette.sources.labels import BENIGN, choose_benign, class_key, guess_benign, too_many_classes
from vedette.sources.options import TableOptions
from vedette.sources.records import Dataset
from vedette.sources.tables import roles
from vedette.sources.tables.label_column import LabelRule, family_of, no_label, profile_labels
from vedette.sources.tables.label_search import find_label
from vedette.sources.tables.profiles import SHARED_COLUMNS
from vedette.sources.tables.reader import read_records
from vedette.sources.tables.survey import survey
from vedette.sources.tables.table import PROTOCOLS, Table, column_key
from vedette.sources.thinning import cap_per_group, lowest_ranked

_WIDEST_AT_FULL_LENGTH = 500  # a wider table keeps fewer rows, in as many cells


def load_dataset(tables: Sequence[Table], options: TableOptions) -> Dataset:
    with progress("Reading", None) as advance:
        inputs, label, dropped = _choose_columns(tables, options, advance)
        data = read_dataset(tables, inputs, label, options, advance)
    first = tables[0]
    forced = {column.name for column in first.require([*options.keep, *_features(first, options)])}
    for column, entry in enumerate(inputs):
        values = data.features[:, column]
        if entry.name in forced:
            continue
        if np.isnan(values).all():
            dropped[entry.name] = "empty"
        elif (values == values[0]).all() and not options.benign_only:
            dropped[entry.name] = "constant"
        elif roles.gives_label_away(data, column):
            dropped[entry.name] = "gives the label away"
    kept = [column for column, entry in enumerate(inputs) if entry.name not in dropped]
    if not kept:
        raise _nothing_left(first, dropped)
    return replace(data.columns(kept), dropped=tuple(dropped.items()))


def _nothing_left(table: Table, dropped: dict[str, str]) -> VedetteError:
    reasons = listing(f"{name} ({reason})" for name, reason in dropped.items())
    return VedetteError(f"{table.name}: no column is left to learn from: {reasons}; see --keep")


def _features(table: Table, options: TableOptions) -> list[str]:
    shared = [name for name in SHARED_COLUMNS if table.find(name)] or list(SHARED_COLUMNS)
    return [n for name in options.features for n in (shared if name == "shared" else [name])]


def _choose_columns(
    tables: Sequence[Table], options: TableOptions, advance: Callable[[str], None]
) -> tuple[list[Input], LabelRule | None, dict[str, str]]:
    first = tables[0]

    def named(names: Sequence[str]) -> list[str]:
        return [column.name for column in first.require(names)]

    features = named(_features(first, options))
    forced, drop = {*features, *named(options.keep)}, set(named(options.drop))
    known_labels = (
        named([options.label]) if options.label else [c.name for c in profile_labels(first)]
    )
    label, dropped, names = next(iter(known_labels), None), {}, []
    mixed = len({table.profile.name if table.profile else None for table in tables}) > 1
    for column in first.columns:
        name = column.name
        if name == label or (column.derived and name not in forced):
            continue
        reason = None if name in forced else roles.reason_by_name(first, name)
        if mixed and not all(table.find(name) for table in tables):
            reason = "not in every data set"
        elif name in drop or (features and name not in forced):
            reason = "as asked"
        if reason:
            dropped[name] = reason
        if not reason or (label is None and all(table.find(name) for table in tables)):
            names.append(name)
    if not names:
        raise _nothing_left(first, dropped)

    samples = survey(tables, names, advance)
    if label is None:
        found = find_label(first, samples)
        if found is None and not options.benign_only:
            raise no_label(first)
        label = found.column.name if found else None
        dropped.pop(label or "", None)
    inputs = []
    for sample in samples:
        name = sample.column.name
        if name == label or name in dropped:
            continue
        if name not in forced and (reason := roles.reason_by_content(sample)):
            dropped[name] = reason
        elif sample.is_numeric and sample.column.recode is not PROTOCOLS:
            inputs.append(Input(name))
        else:
            inputs.append(Input(name, sample.vocabulary))
    if not inputs:
        raise _nothing_left(first, dropped)
    by_profile = bool(known_labels) and not options.label
    rule = LabelRule(None if by_profile else label, empty=options.empty_label)
    return inputs, rule if label else None, dropped


def read_dataset(
    tables: Sequence[Table],
    inputs: Sequence[Input],
    label: LabelRule | None,
    options: TableOptions,
    advance: Callable[[str], None] = lambda status: None,
) -> Dataset:
    """Past `max_rows`, each label keeps a random sample, and rare ones keep every row."""
    random, profiles = np.random.default_rng(0), {table.name: table.profile for table in tables}
    data_sets = {table.name: _data_set(table) for table in tables}
    kinds: dict[str, int] = {}
    kinds_by_set: dict[object, set[int]] = {}
    spellings: dict[int, Counter[str]] = {}
    parts: list[tuple[Array, Array, Array]] = []
    sizes, held, unlabelled = np.zeros(0, np.int64), 0, 0
    max_rows = options.max_rows * _WIDEST_AT_FULL_LENGTH // max(_WIDEST_AT_FULL_LENGTH, len(inputs))

    def compact() -> None:
        part_kinds, ranks = (np.concatenate([part[i] for part in parts]) for i in (1, 2))
        chosen = np.zeros(len(ranks), bool)
        chosen[lowest_ranked(part_kinds, ranks, cap_per_group(sizes, max_rows))] = True
        masks = np.split(chosen, np.cumsum([len(part[1]) for part in parts[:-1]]))
        for i, mask in enumerate(masks):
            parts[i] = parts[i][0][mask], parts[i][1][mask], parts[i][2][mask]

    for records in read_records(tables, inputs, lambda records: records, label=label):
        names = records.labels
        if names is None:
            names = pl.repeat(BENIGN, len(records.features), eager=True)
        profile, kind_of = profiles[records.origin], {}
        by_family = options.families
        if by_family is None:
            by_family = bool(profile and profile.classes_are_families)
        for name, count in sorted(names.drop_nulls().value_counts().iter_rows()):
            kind_of[name] = kind = kinds.setdefault(class_key(name), len(kinds))
            class_name = family_of(name, profile) if by_family else name
            spellings.setdefault(kind, Counter())[class_name] += count
        kinds_by_set.setdefault(data_sets[records.origin], set()).update(kind_of.values())
        if len(kinds) > MAX_CLASSES:
            raise too_many_classes(records.origin, kinds)
        codes = names.replace_strict(kind_of, default=-1, return_dtype=pl.Int32).to_numpy()
        labelled = codes >= 0
        unlabelled += int((~labelled).sum())
        parts.append((records.features[labelled], codes[labelled], random.random(labelled.sum())))
        sizes = np.pad(sizes, (0, len(kinds) - len(sizes))) + np.bincount(
            parts[-1][1], minlength=len(kinds)
        )
        held += len(parts[-1][1])
        if held > 2 * max_rows:
            compact()
            held = max_rows
        advance(f"{sizes.sum():,} rows")
    if not kinds:
        raise VedetteError(f"{tables[0].name}: the label is empty in every row")
    compact()

    row_kinds = np.concatenate([part[1] for part in parts])
    classes, class_of_kind = _classes(spellings)
    label_column = label.bind(tables[0]).column.title if label else None
    asked = [name or BENIGN for name in options.benign]
    benign = choose_benign(classes, asked, label_column or "")
    classes_by_set = [{classes[class_of_kind[k]] for k in own} for own in kinds_by_set.values()]
    if benign and not asked:  # one set's 0 is another's Benign
        guessed = {n for own in classes_by_set for n in guess_benign([*own], label_column or "")}
        benign = tuple(name for name in classes if name in benign or name in guessed)
    if unlabelled and (benign or options.benign_only):
        log.info("skipped %s with no label", counted(unlabelled, "row"))
    data = Dataset(
        features=np.concatenate([part[0] for part in parts]),
        labels=class_of_kind[row_kinds],
        kinds=row_kinds,
        weights=(sizes / np.bincount(row_kinds))[row_kinds],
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
