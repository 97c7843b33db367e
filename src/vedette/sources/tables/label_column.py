"""Which column holds the label, and what its cells mean."""

import re
from dataclasses import dataclass

import polars as pl

from vedette.console import listing
from vedette.errors import VedetteError
from vedette.sources.labels import class_key, plain_text
from vedette.sources.tables.cells import as_text, map_distinct
from vedette.sources.tables.numbers import is_missing
from vedette.sources.tables.table import Column, Table, column_key

# Names that can only be a label's, and names that may also be a feature's.
_SURE_NAMES = re.compile(
    r"(\w+_)?(labels?|ground_?truth)(_\w+)?|class(_name|_id|es)?|target|y|outcome|verdict"
    r"|(is_?)?(attack|malicious|anomaly|anomalous|intrusion|threat|benign|normal)"
    r"(_?(cat|category|type|class|name|family|kind|id|code|flag|detected))?"
)
_POSSIBLE_NAMES = re.compile(r"(sub_?|traffic_)?(cat|category|type|family|class)|result|status|tag")


def is_label_name(name: str) -> bool:
    return bool(_SURE_NAMES.fullmatch(column_key(name)))


def may_be_label_name(name: str) -> bool:
    return is_label_name(name) or bool(_POSSIBLE_NAMES.fullmatch(column_key(name)))


def profile_labels(table: Table) -> list[Column]:
    names = table.profile.labels.split() if table.profile else []
    return [column for column in map(table.find, names) if column]


@dataclass(frozen=True)
class LabelReader:
    table: Table
    column: Column
    rule: "LabelRule"

    def read(self, cells: pl.Series) -> pl.Series:
        """Class names. Null where a row has no label."""
        return map_distinct(as_text(cells).fill_null(""), self._name, pl.String)

    def _name(self, text: str) -> str | None:
        profile, name = self.table.profile, plain_text(text)
        if is_missing(name):
            is_detailed = profile and column_key(self.column.title) in profile.labels.split()[:-1]
            return self.rule.empty or (profile.empty_label if profile and is_detailed else None)
        by_family = self.rule.families
        if profile and (profile.classes_are_families if by_family is None else by_family):
            return profile.families.get(class_key(name).partition(" ")[0], name.rstrip("."))
        return name


@dataclass(frozen=True)
class LabelRule:
    column: str | None = None  # asked for by name
    likely_column: str | None = None  # such as the one a model was trained on
    families: bool | None = None  # None leaves it to the data set
    empty: str | None = None  # the class of rows with an empty label

    def bind(self, table: Table) -> LabelReader:
        if self.column:
            return LabelReader(table, table.require([self.column])[0], self)
        known = profile_labels(table)
        likely = table.find(self.likely_column) if self.likely_column else None
        named = [column for column in table.columns if is_label_name(column.name)]
        # In another data set, the same name may belong to the coarser label.
        if likely and (likely not in known[1:] or self.families is False):
            return LabelReader(table, likely, self)
        if known or len(named) == 1:
            return LabelReader(table, (known or named)[0], self)
        raise no_label(table)


def no_label(table: Table) -> VedetteError:
    return VedetteError(
        f"{table.name}: cannot tell which column is the label; name it with --label. "
        f"The last columns are {listing(c.title for c in table.columns[-8:] if not c.derived)}"
    )
