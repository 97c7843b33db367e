"""A column of cells, of whatever type the format gave, as numbers or as categories."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from vedette.graph import Array
from vedette.sources.labels import plain_text
from vedette.sources.tables.numbers import NotANumberError, is_missing, parse_number

UNSEEN = -1.0


@dataclass(frozen=True)
class BadCellError(Exception):
    row: int
    text: str
    cause: str


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_seconds(fractional=True)
    try:
        if cells.dtype.base_type() in (pl.List, pl.Array):
            return cells.cast(pl.List(pl.String)).list.join(",")
        return cells.struct.json_encode() if cells.dtype == pl.Struct else cells.cast(pl.String)
    except pl.exceptions.PolarsError:  # bytes, Python objects, lists of lists
        texts = [None if cell is None else str(cell) for cell in cells.to_list()]
        return pl.Series(cells.name, texts, pl.String)


def map_distinct(
    texts: pl.Series, convert: Callable[[str], object], dtype: type[pl.DataType]
) -> pl.Series:
    """Python runs once per distinct text, not once per row."""
    distinct = texts.drop_nulls().unique(maintain_order=True)
    converted = pl.Series([convert(text) for text in distinct], dtype=dtype)
    return texts.replace_strict(distinct, converted, default=None, return_dtype=dtype)


def as_numbers(cells: pl.Series, marks: str = "", dtype: type[pl.DataType] = pl.Float32) -> Array:
    """NaN where a cell is empty. `marks` are the decimal marks that the file uses."""
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        is_plain = cells.dtype in (pl.Float32, pl.Int32) and not cells.has_nulls()
        return (cells if is_plain else cells.cast(dtype)).to_numpy()
    texts = as_text(cells).str.strip_chars()
    if "," in marks:
        # Only what is beyond doubt is converted in bulk.
        doubtful = r"\." if marks == "," else r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
        plain = texts.str.replace(",", ".", literal=True).set(texts.str.contains(doubtful), None)
    else:
        plain = texts
    numbers = plain.cast(dtype, strict=False)
    if numbers.null_count() == texts.null_count():
        return numbers.to_numpy()
    leftovers = texts.set(numbers.is_not_null(), None)

    def parse(text: str) -> float:
        try:
            return parse_number(text, marks)
        except NotANumberError as error:
            raise BadCellError(leftovers.index_of(text) or 0, text, str(error)) from None

    return numbers.fill_null(map_distinct(leftovers, parse, dtype)).to_numpy()


def read_numbers(texts: pl.Series, marks: str = "") -> pl.Series:
    """Null, and no error, where a text is not a number."""

    def parse(text: str) -> float | None:
        try:
            return parse_number(text, marks)
        except NotANumberError:
            return None

    plain = texts.cast(pl.Float64, strict=False)
    if plain.null_count() == texts.null_count():
        return plain
    return plain.fill_null(map_distinct(texts.set(plain.is_not_null(), None), parse, pl.Float64))


def category_key(text: str, recode: Mapping[str, str]) -> str | None:
    """A category as vocabularies hold it, or None if it is missing."""
    key = plain_text(text).casefold()
    return None if is_missing(key) else recode.get(key, key)


def category_indices(vocabulary: Sequence[str], recode: Mapping[str, str]) -> dict[str, int]:
    """The index for each key that has one, before any recoding."""
    own = {text: index for index, text in enumerate(vocabulary)}
    return {alias: own[text] for alias, text in recode.items() if text in own} | own


class CategoryCoder:
    """Vocabulary indices for a column. It learns the file's spellings, so later blocks are fast."""

    _MAX_SPELLING_BYTES = 1 << 18

    def __init__(self, vocabulary: tuple[str, ...], recode: Mapping[str, str]) -> None:
        self._index = category_indices(vocabulary, recode)
        self._known = pl.Enum([]), np.empty(0, np.float32)

    def _code(self, text: str) -> float:
        # A converted model may know a word such as "-" as a category of its own.
        key = plain_text(text).casefold()
        return self._index.get(key, np.nan if is_missing(key) else UNSEEN)

    def __call__(self, cells: pl.Series) -> Array:
        texts = as_text(cells).fill_null("")
        spellings, codes = self._known
        positions = texts.cast(spellings, strict=False)
        if positions.has_nulls():
            new = texts.filter(positions.is_null()).unique()
            spellings = pl.Enum(pl.concat([spellings.categories, new]))
            codes = np.append(codes, np.array([self._code(text) for text in new], np.float32))
            positions = texts.cast(spellings)
            if spellings.categories.str.len_bytes().sum() <= self._MAX_SPELLING_BYTES:
                self._known = spellings, codes
        return codes.take(positions.to_physical().to_numpy())
