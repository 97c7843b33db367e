"""Which column holds the label, and what its cells mean."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from vedette.console import listing
from vedette.errors import VedetteError
from vedette.graph import Detector
from vedette.sources.labels import (
    ATTACK,
    BENIGN,
    benign_labels,
    class_key,
    guess_benign,
    plain_text,
)
from vedette.sources.tables.cells import BadCellError, as_text, map_distinct
from vedette.sources.tables.formats import Block
from vedette.sources.tables.formats.base import MAX_NAME_LENGTH
from vedette.sources.tables.numbers import is_missing
from vedette.sources.tables.profiles import Profile
from vedette.sources.tables.table import Column, Table, column_key

# Names that can only be a label's, and names that may also be a feature's.
_SURE_NAMES = re.compile(
    # Not a protocol's own labels, nor a figure about them, such as label_count.
    r"(?!.*(flow|mpls|dns|domain)_?label)(?!(n|num|number_of)_)"
    r"(?!(.*_)?(count|cnt|len|length|max|min|mean|avg|average|longest|entropy|ratio)(_|$))"
    r"(\w+_)?(labels?|ground_?truth)(_\w+)?"
    r"|class(_name|_id|es)?|target|outcome|verdict"
    r"|(is_?)?(attack|malicious|anomaly|anomalous|intrusion|threat|benign|normal)"
    r"(_?(cat|category|type|class|name|family|kind|id|code|flag|detected))?"
)
_POSSIBLE_NAMES = re.compile(r"(sub_?|traffic_)?(cat|category|type|family|class)|result|tag|y")


def is_label_name(name: str) -> bool:
    return bool(_SURE_NAMES.fullmatch(column_key(name)))


def may_be_label_name(name: str) -> bool:
    return is_label_name(name) or bool(_POSSIBLE_NAMES.fullmatch(column_key(name)))


def profile_labels(table: Table) -> list[Column]:
    names = table.profile.labels.split() if table.profile else []
    return [column for column in map(table.find, names) if column]


def family_of(label: str, profile: Profile | None) -> str:
    families = profile.families if profile else {}
    return families.get(class_key(label).partition(" ")[0], label)


@dataclass(frozen=True)
class LabelReader:
    column: Column
    empty: str | None  # the class of rows with an empty label, unless `coarse` says otherwise
    coarse: Column | None = None
    unlabelled: str | None = None  # the class of rows where `coarse` is empty too

    @property
    def positions(self) -> set[int]:
        return {column.position for column in (self.column, self.coarse) if column}

    def read(self, block: Block) -> pl.Series:
        """Null where a row has no label."""

        def named(column: Column, name: Callable[[str], str | None]) -> pl.Series:
            texts = as_text(block.columns[column.position]).fill_null("")
            if len(long := (texts.str.len_chars() > MAX_NAME_LENGTH).arg_true()):
                cause = f"is over the limit of {MAX_NAME_LENGTH:,} characters for a label"
                raise BadCellError(long[0], texts[long[0]], cause)
            return map_distinct(texts, name, pl.String)

        def detailed(text: str) -> str | None:
            return (None if self.coarse else self.empty) if is_missing(text) else plain_text(text)

        def coarse(text: str) -> str | None:
            name = plain_text(text)
            if is_missing(name):
                return self.unlabelled
            if guess_benign([name]):
                return self.empty
            return ATTACK if name.isdecimal() else name

        labels = named(self.column, detailed)
        return labels.fill_null(named(self.coarse, coarse)) if self.coarse else labels


@dataclass(frozen=True)
class LabelRule:
    column: str | None = None  # asked for by name
    # What a model was trained on. In another data set, that name may be a coarser label's.
    trained_column: str | None = None
    trained_profile: str | None = None
    empty: str | None = None

    @classmethod
    def of_model(cls, model: Detector, column: str | None, benign: Sequence[str]) -> LabelRule:
        trained = str(model.card.get("label", "")) or None
        empty = BENIGN if "" in (*benign, *benign_labels(model)) else None
        return cls(column, trained, model.profile, empty)

    def bind(self, table: Table) -> LabelReader:
        column, profile = self._column(table), table.profile
        is_known = column.position in {label.position for label in profile_labels(table)}
        if not (profile and profile.coarse_label and is_known):
            return LabelReader(column, self.empty)
        coarse = table.find(profile.coarse_label)
        if coarse and coarse.position == column.position:
            return LabelReader(column, self.empty)
        return LabelReader(column, self.empty or profile.empty_label, coarse, self.empty)

    def _column(self, table: Table) -> Column:
        if self.column:
            return table.require([self.column])[0]
        known = profile_labels(table)
        same_set = not known or (table.profile and table.profile.name == self.trained_profile)
        if same_set and self.trained_column and (trained := table.find(self.trained_column)):
            return trained
        named = [column for column in table.columns if is_label_name(column.name)]
        if known or len(named) == 1:
            return (known or named)[0]
        raise no_label(table)


def has_label(table: Table, rule: LabelRule) -> bool:
    trained = rule.trained_column and table.find(rule.trained_column)
    named = any(is_label_name(column.name) for column in table.columns)
    return bool(rule.column or trained or named or profile_labels(table))


def no_label(table: Table) -> VedetteError:
    return VedetteError(
        f"{table.name}: cannot tell which column is the label; name it with --label. "
        f"The last columns are {listing(c.title for c in table.columns[-8:] if not c.derived)}"
    )
