"""One training run, from tables: read them, say what was read, and learn in the way asked."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from vedette.console import counted, listing, log
from vedette.graph import Detector
from vedette.learn.adapt import adapt
from vedette.learn.novelty.benign_only import benign_rows, train_benign_only
from vedette.learn.results import Training
from vedette.learn.supervised import train_supervised
from vedette.learn.task import Task
from vedette.sources import Dataset
from vedette.sources.options import TableOptions
from vedette.sources.tables import LabelRule, Table
from vedette.sources.tables.dataset import load_dataset, read_dataset
from vedette.sources.tables.label_column import has_label


def learn(tables: Sequence[Table], task: Task, test: Sequence[Table] | None = None) -> Training:
    """`test` is only checked for its columns, so that a fault in it shows before the long work."""
    if task.base:
        return adapt(task.base, _rows_for(task.base, tables, task.columns), task.options)
    if not task.columns.benign_only:
        task.options.load_families()
    data = load_dataset(tables, task.columns)
    if len(tables) > 1:
        log.info("Training on %s", listing(table.name for table in tables))
    describe(data)
    for table in test or ():
        table.require([entry.name for entry in data.inputs])
        LabelRule(task.columns.label, data.label_column, data.profile).bind(table)
    return (train_benign_only if task.columns.benign_only else train_supervised)(data, task.options)


def _rows_for(base: Detector, tables: Sequence[Table], columns: TableOptions) -> Dataset:
    rule = LabelRule.of_model(base, columns.label, columns.benign)
    is_unlabelled = columns.benign_only and not has_label(tables[0], rule)
    if columns.families is None:
        columns = replace(columns, families=base.card.get("families"))
    data = read_dataset(tables, base.inputs, None if is_unlabelled else rule, columns)
    if columns.benign_only:
        return replace(benign_rows(data), classes=base.benign[:1], benign=base.benign[:1])
    return data


def describe(data: Dataset) -> None:
    total = round(data.weights.sum())
    log.info("Read %s%s", counted(total, "row"), f" of {data.profile}" if data.profile else "")
    if total > len(data.labels):
        log.info(
            "Kept %s: a sample of the common classes, all of the rare", f"{len(data.labels):,}"
        )
    if data.label_column:
        classes = (f"{name} (benign)" if name in data.benign else name for name in data.classes)
        log.info("Label %r: %s", data.label_column, listing(classes, 20))
    by_reason = defaultdict(list)
    for name, reason in data.dropped:
        by_reason[reason].append(name)
    for reason, columns in by_reason.items():
        log.info("Dropped (%s): %s", reason, listing(columns, 40))
