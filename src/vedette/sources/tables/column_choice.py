"""Which column of the training tables is the label, and which are inputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from vedette.console import listing
from vedette.errors import VedetteError
from vedette.graph import Input
from vedette.sources.options import TableOptions
from vedette.sources.records import Dataset
from vedette.sources.tables import roles
from vedette.sources.tables.label_column import LabelRule, no_label, profile_labels
from vedette.sources.tables.label_search import find_label
from vedette.sources.tables.profiles import SHARED_COLUMNS
from vedette.sources.tables.survey import survey
from vedette.sources.tables.table import PROTOCOLS, Table


class ColumnChoice:
    """Columns drop out in three rounds: by name, by a sample of their cells, and by all rows."""

    def __init__(self, tables: Sequence[Table], options: TableOptions) -> None:
        self.tables, self.first, self.options = tables, tables[0], options
        shared = [name for name in SHARED_COLUMNS if self.first.find(name)] or SHARED_COLUMNS
        features = [
            n for name in options.features for n in (shared if name == "shared" else [name])
        ]
        self.forced = {*self._named(features), *self._named(options.keep)}
        self.unwanted = set(self._named(options.drop))
        self.dropped: dict[str, str] = {}  # each column's reason

    def by_sample(self, advance: Callable[[str], None]) -> tuple[list[Input], LabelRule | None]:
        asked, known = self.options.label, [column.name for column in profile_labels(self.first)]
        label = self._named([asked])[0] if asked else next(iter(known), None)
        samples = survey(self.tables, self._by_name(label), advance)
        if label is None:
            if found := find_label(self.first, samples, binary=self.options.binary):
                label = found.column.name
                self.dropped.pop(label, None)
            elif not self.options.benign_only:
                raise no_label(self.first)
        inputs = []
        for sample in samples:
            name = sample.column.name
            if self._may_be_blank(name) and not (sample.distinct or sample.vocabulary):
                self.dropped[name] = "empty"
            if name == label or name in self.dropped:
                continue
            if name not in self.forced and (reason := roles.reason_by_content(sample)):
                self.dropped[name] = reason
            elif sample.is_numeric and sample.column.recode is not PROTOCOLS:
                inputs.append(Input(name))
            else:
                inputs.append(Input(name, sample.vocabulary))
        self._require_some(inputs)
        # A known data set's label is found again in each table, which may name it otherwise.
        rule = LabelRule(label if asked or not known else None, empty=self.options.empty_label)
        return inputs, rule if label else None

    def without_useless(self, data: Dataset) -> Dataset:
        for column, entry in enumerate(data.inputs):
            values = data.features[:, column]
            if entry.name in self.forced:
                continue
            if np.isnan(values).all():
                self.dropped[entry.name] = "empty"
            elif (values == values[0]).all() and not self.options.benign_only:
                self.dropped[entry.name] = "constant"
            elif roles.gives_label_away(data, column):
                self.dropped[entry.name] = "gives the label away"
        kept = [i for i, entry in enumerate(data.inputs) if entry.name not in self.dropped]
        self._require_some(kept)
        return replace(data.columns(kept), dropped=tuple(self.dropped.items()))

    def _by_name(self, label: str | None) -> list[str]:
        """The columns to sample. While the label is unknown, even a dropped one may be it."""
        is_mixed = len({table.profile.name if table.profile else None for table in self.tables}) > 1
        names = []
        for column in self.first.columns:
            name, is_forced = column.name, column.name in self.forced
            if name == label or (column.derived and not is_forced):
                continue
            is_everywhere = all(table.find(name) for table in self.tables)
            if is_mixed and not is_everywhere:
                self.dropped[name] = "not in every data set"
            elif name in self.unwanted or (self.options.features and not is_forced):
                self.dropped[name] = "as asked"
            elif not is_forced and (reason := roles.reason_by_name(self.first, name)):
                self.dropped[name] = reason
            is_in_doubt = label is None or self._may_be_blank(name)
            if name not in self.dropped or (is_in_doubt and is_everywhere):
                names.append(name)
        self._require_some(names)
        return names

    def _may_be_blank(self, name: str) -> bool:
        """A column with no name is pandas' index, or what a spreadsheet leaves after the last."""
        return self.dropped.get(name) == "row number"

    def _named(self, names: Sequence[str]) -> list[str]:
        return [column.name for column in self.first.require(names)]

    def _require_some(self, columns: Sequence[object]) -> None:
        if not columns:
            reasons = listing(f"{name} ({reason})" for name, reason in self.dropped.items())
            raise VedetteError(
                f"{self.first.name}: no column is left to learn from: {reasons}; see --keep"
            )
