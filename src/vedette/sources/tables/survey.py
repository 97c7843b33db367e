"""A first pass over training tables: a sample of every column, and the texts it holds."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from vedette.graph import Array
from vedette.sources.parallel import in_parallel
from vedette.sources.tables.cells import as_text, category_key, map_distinct, read_numbers
from vedette.sources.tables.formats.base import MAX_NAME_LENGTH
from vedette.sources.tables.reader import no_rows
from vedette.sources.tables.table import Column, Table

SAMPLE_ROWS, _SAMPLE_CELLS = 20_000, 10_000_000
_MAX_TEXTS = 2_000
_FEWEST_CODES = 8
_NUMBERS_PER_STRAY_WORD = 9


@dataclass(frozen=True, eq=False)
class ColumnSample:
    column: Column
    texts: pl.Series  # a random sample, in file order
    rows: Array  # where each stands in the input
    rare_texts: set[str]  # also from rows outside the sample
    total_rows: int

    @cached_property
    def values(self) -> pl.Series:
        """The sample as categories, null where missing."""
        return map_distinct(self.texts, self._key, pl.String)

    @cached_property
    def _parsed(self) -> pl.Series:
        """NaN where missing, and null where not a number."""
        return read_numbers(self.texts.fill_null("nan"), ".")

    @cached_property
    def numbers(self) -> Array:
        """The values that are numbers, in order."""
        return self._parsed.drop_nulls().drop_nans().to_numpy()

    @cached_property
    def is_numeric(self) -> bool:
        """A few words among numbers are mistakes, which the reader will point out."""
        words, numbers = self._parsed.null_count(), len(self.numbers)
        if not numbers:
            return not (words or self.vocabulary)
        if not words:
            return True
        # Codes such as 00, 7f and ff may be numbers in nearly every row, but not in their kinds.
        kinds = self.texts.filter(self._parsed.is_null()).n_unique()
        are_codes = kinds >= max(_FEWEST_CODES, self._parsed.n_unique() / _NUMBERS_PER_STRAY_WORD)
        return _NUMBERS_PER_STRAY_WORD * words <= numbers and not are_codes

    @cached_property
    def distinct(self) -> int:
        return (
            len(np.unique(self.numbers)) if self.is_numeric else self.values.drop_nulls().n_unique()
        )

    @cached_property
    def vocabulary(self) -> tuple[str, ...]:
        """The commonest first."""
        counts = Counter(self.values.drop_nulls())
        counts.update({key: 0 for text in self.rare_texts if (key := self._key(text))})
        short = (key for key in counts if len(key) <= MAX_NAME_LENGTH)
        return tuple(sorted(short, key=lambda key: (-counts[key], key))[:_MAX_TEXTS])

    def _key(self, text: str) -> str | None:
        return category_key(text, self.column.recode)


def _shortened(cells: pl.Series) -> pl.Series:
    """A copy of the start of each long text, so that a sample of payloads stays small."""
    if cells.dtype.is_numeric():
        return cells
    texts, kept = as_text(cells), 2 * MAX_NAME_LENGTH  # still too long for a category
    if not (texts.str.len_bytes() > kept).any():
        return texts
    starts = [text[:kept] + "..." if text and len(text) > kept else text for text in texts]
    return pl.Series(starts, dtype=pl.String)


def survey(
    tables: Sequence[Table], names: Sequence[str], advance: Callable[[str], None]
) -> list[ColumnSample]:
    """Keeps one row in `stride` at random, and raises the stride as the rows come in."""
    kept: list[tuple[Array, Array, list[pl.Series]]] = []
    texts = [set[str]() for _ in names]
    rows, stride, wanted = 0, 1, min(SAMPLE_ROWS, _SAMPLE_CELLS // len(names))
    for table in tables:
        columns = table.require(names)
        for block in in_parallel(table.raw.blocks({column.position for column in columns}, ())):
            cells = [_shortened(block.columns[column.position]) for column in columns]
            for seen, series in zip(texts, cells, strict=True):
                if series.dtype == pl.String and len(seen) < _MAX_TEXTS:
                    found = series.drop_nulls().unique(maintain_order=True)
                    seen.update(found.head(_MAX_TEXTS))
            first, rows = rows, rows + len(cells[0])
            ranks = np.random.default_rng(first).random(rows - first)
            stride = max(stride, rows // wanted)
            chosen = ranks * stride < 1
            sample = [as_text(series if stride == 1 else series.filter(chosen)) for series in cells]
            kept.append((ranks[chosen], first + np.flatnonzero(chosen), sample))
            advance(f"{rows:,} rows")
    if not rows:
        raise no_rows(tables)
    kept_ranks, positions, parts = zip(*kept, strict=True)
    chosen = np.concatenate(kept_ranks) * stride < 1
    sampled = np.concatenate(positions)[chosen]
    return [
        ColumnSample(column, pl.concat(pieces).filter(chosen), sampled, seen, rows)
        for column, pieces, seen in zip(
            tables[0].require(names), zip(*parts, strict=True), texts, strict=True
        )
    ]
