"""What each file format gives: named columns, in blocks that can be parsed side by side."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

import polars as pl

BLOCK_BYTES = 4 << 20
MAX_LINE_BYTES = 1 << 20
MAX_COLUMNS = 4096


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
    # (positions wanted as numbers, positions wanted as text). Numbers may still come as text.
    blocks: Callable[[Collection[int], Collection[int]], Blocks]
    first_row: tuple[str, ...] = ()  # if there is no header
    decimal_marks: dict[int, str] = field(default_factory=dict)
    omits_unset: bool = False  # as JSON does: a column that is absent may just be empty

    @property
    def width(self) -> int:
        return len(self.header or self.first_row)
