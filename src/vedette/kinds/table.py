"""Flow tables."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from vedette.detect import Incident
from vedette.detect.verdicts import Verdicts, verdict_kernel
from vedette.detect.watch import Watch
from vedette.errors import UsageError
from vedette.graph import Detector
from vedette.sources import Records
from vedette.sources.reading import Reading
from vedette.sources.tables import LabelRule, Table, open_tables, read_records
from vedette.sources.tables.label_column import family_of

if TYPE_CHECKING:
    from vedette.learn.results import Training
    from vedette.learn.task import Task


def _open(reading: Reading, profile: str | None, needed: Sequence[str] = ()) -> list[Table]:
    if reading.labels:
        raise UsageError(f"{reading.name}: a table holds its own labels; did you mean --label?")
    if reading.follow:
        raise UsageError(f"{reading.name}: a table cannot be followed")
    return open_tables(reading, profile, needed)


def features(reading: Reading) -> Iterator[pl.DataFrame]:
    name = _open(reading, None)[0].name
    raise UsageError(f"{name}: is a table, whose columns are its features already")


def verdicts(reading: Reading, detector: Detector) -> Iterator[Verdicts]:
    needed, rule = [entry.name for entry in detector.inputs], None
    if reading.labelled:
        rule = LabelRule.of_model(detector, reading.label_column, reading.benign)
        needed.append(reading.label_column or str(detector.card.get("label", "label")))
    tables, kernel = _open(reading, detector.profile, needed), verdict_kernel(detector)
    profiles = {table.name: table.profile for table in tables}

    def judge(records: Records) -> Verdicts:
        _, scores, classes = kernel(records.features)
        family = partial(family_of, profile=profiles[records.origin])
        found = records.origin, records.features, scores[:, 0], classes[:, 0]
        return Verdicts(*found, records.labels, family_of=family)

    return read_records(tables, detector.inputs, judge, label=rule)


def incidents(reading: Reading, watch: Watch) -> Iterator[Incident]:
    from vedette.detect.grouping import find_incidents

    return find_incidents(watch.detector, _open(reading, watch.detector.profile), watch.allow)


def train(reading: Reading, task: Task) -> Training:
    from vedette.learn.run import learn

    tables = _open(reading, task.base.profile if task.base else None)
    profile = tables[0].profile.name if tables[0].profile else None
    return learn(tables, task, _open(task.test, profile) if task.test else None)
