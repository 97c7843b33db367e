"""A first pass over training tables: a sample of every column, and the texts it holds."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from vedette.graph import Array
from vedette.sources.parallel import in_parallel
from vedette.sources.tables.cells import as_text, category_key, map_distinct
from vedette.sources.tables.numbers import NotANumberError, parse_number
from vedette.sources.tables.reader import no_rows
from vedette.sources.tables.table import Column, Table

SAMPLE_ROWS = 20_000
_MAX_TEXTS = 2_000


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

        def parse(text: str) -> float | None:
            try:
                return parse_number(text, ".")
            except NotANumberError:
                return None

        plain = self.texts.fill_null("nan").cast(pl.Float64, strict=False)
        return plain.fill_null(
            map_distinct(self.texts.set(plain.is_not_null(), None), parse, pl.Float64)
        )

    @cached_property
    def numbers(self) -> Array:
        """The values that are numbers, in order."""
        return self._parsed.drop_nulls().drop_nans().to_numpy()

    @property
    def is_numeric(self) -> bool:
        """A few words among numbers are mistakes, which the reader will point out."""
        has_only_rare_words = not len(self.numbers) and bool(self.vocabulary)
        return 9 * self._parsed.null_count() <= len(self.numbers) and not has_only_rare_words

    @property
    def distinct(self) -> int:
        return (
            len(np.unique(self.numbers)) if self.is_numeric else self.values.drop_nulls().n_unique()
        )

    @cached_property
    def vocabulary(self) -> tuple[str, ...]:
        """The commonest first."""
        counts = Counter(self.values.drop_nulls())
        counts.update({key: 0 for text in self.rare_texts if (key := self._key(text))})
        return tuple(sorted(counts, key=lambda key: (-counts[key], key))[:_MAX_TEXTS])

    def _key(self, text: str) -> str | None:
        return category_key(text, self.column.recode)


def survey(
    tables: Sequence[Table], names: Sequence[str], advance: Callable[[str], None]
) -> list[ColumnSample]:
    """Keeps one row in `stride` at random, and raises the stride as the rows come in."""
    kept: list[tuple[Array, Array, list[pl.Series]]] = []
    texts = [set[str]() for _ in names]
    rows, stride = 0, 1
    for table in tables:
        columns = table.require(names)
        for block in in_parallel(table.raw.blocks({column.position for column in columns}, ())):
            cells = [block.columns[column.position] for column in columns]
            for seen, series in zip(texts, cells, strict=True):
                if not series.dtype.is_numeric() and len(seen) < _MAX_TEXTS:
                    found = as_text(series).drop_nulls().unique(maintain_order=True)
                    seen.update(found.head(_MAX_TEXTS))
            first, rows = rows, rows + len(cells[0])
            ranks = np.random.default_rng(first).random(rows - first)
            stride = max(stride, rows // SAMPLE_ROWS)
            chosen = ranks * stride < 1
            sample = [as_text(series.filter(chosen)) for series in cells]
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
