"""What each file format gives: named columns, in blocks that can be parsed side by side."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from vedette.errors import VedetteError

BLOCK_BYTES = 4 << 20
MAX_LINE_BYTES = 1 << 20
MAX_COLUMNS = 4096
MAX_NAME_LENGTH = 1024  # of a column, a class or a category
FIRST_ROWS = 5
# Workbooks, and the text in Parquet, are unpacked in memory. Real ones grow 3 to 50 times.
_MAX_EXPANSION, _ALWAYS_ALLOWED_BYTES = 200, 128 << 20


@dataclass(frozen=True)
class Block:
    columns: dict[int, pl.Series]  # by position in the table
    place: Callable[[int], str]  # where a row of this block is in the file, such as "line 12"
    skipped: dict[str, int] = field(default_factory=dict)  # rows that are not records, by kind


Blocks = Iterator[Callable[[], Block]]


@dataclass(frozen=True)
class RawTable:
    name: str
    header: tuple[str, ...] | None
    width: int
    # (positions wanted as numbers, positions wanted as text). Numbers may still come as text.
    blocks: Callable[[Collection[int], Collection[int]], Blocks]
    first_rows: Sequence[Sequence[str | None]] = ()  # to know a column by its values
    decimal_marks: dict[int, str] = field(default_factory=dict)
    # As JSON does: a column that is absent may just be empty. Positions past `width` read as empty.
    omits_unset: bool = False


def check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise VedetteError(
            f"{name}: has {width:,} columns; the limit is {MAX_COLUMNS:,}. Save fewer of them"
        )


def check_size_in_memory(name: str, stored_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(_ALWAYS_ALLOWED_BYTES, _MAX_EXPANSION * stored_bytes):
        raise VedetteError(
            f"{name}: would take {unpacked_bytes >> 20:,} MB to open, which is past the limit of "
            f"{_MAX_EXPANSION} times its size; save just the table, as CSV"
        )
