"""Finds the label in a table that is not a known data set."""

from collections.abc import Sequence
from functools import cache

from vedette.console import listing
from vedette.errors import VedetteError
from vedette.graph.detector import MAX_CLASSES
from vedette.sources.labels import guess_benign, is_benign_word, too_many_classes
from vedette.sources.tables.label_column import is_label_name, may_be_label_name
from vedette.sources.tables.survey import ColumnSample
from vedette.sources.tables.table import Table


def find_label(
    table: Table, samples: Sequence[ColumnSample], *, binary: bool
) -> ColumnSample | None:
    """Of the columns that look like labels, the most detailed one that names a benign class."""

    @cache
    def classes(sample: ColumnSample) -> list[str]:
        return sample.values.drop_nulls().unique().to_list()

    def says_benign(sample: ColumnSample) -> bool:
        return not sample.is_numeric and any(map(is_benign_word, classes(sample)))

    few_valued = [s for s in samples if s.distinct <= MAX_CLASSES]
    sure = [s for s in few_valued if is_label_name(s.column.name)]
    # Beside a column called `label`, one called `type` is a label only if the two agree.
    possible = [
        s
        for s in few_valued
        if may_be_label_name(s.column.name) and (not sure or any(_refines(s, o) for o in sure))
    ]
    plainly_benign = [
        s
        for s in few_valued
        if not (sure or s.is_numeric)
        and any(c.startswith(("benign", "normal")) and is_benign_word(c) for c in classes(s))
    ]
    candidates = (
        [s for s in possible if says_benign(s)]
        or [s for s in sure if guess_benign(classes(s))]
        or sure
        or plainly_benign
        or [s for s in possible if guess_benign(classes(s))]
    )
    if not candidates:
        for sample in samples:
            if is_label_name(sample.column.name) and says_benign(sample):
                if binary:
                    return sample
                raise too_many_classes(table.name, sorted(classes(sample)))
        return None
    finest = max(candidates, key=lambda sample: sample.distinct)
    if not all(_refines(finest, other) for other in candidates):
        raise VedetteError(
            f"{table.name}: the label could be {listing(s.column.title for s in candidates)}; "
            "name it with --label"
        )
    return finest


def _refines(fine: ColumnSample, coarse: ColumnSample) -> bool:
    pairs = fine.values.to_frame("fine").with_columns(coarse=coarse.values).n_unique()
    return pairs == fine.values.n_unique()
