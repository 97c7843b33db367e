"""JSON Lines, Zeek's included. A nested key is the column `outer.inner`."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import polars as pl

from vedette.errors import VedetteError
from vedette.sources.parallel import in_parallel
from vedette.sources.tables.formats.base import (
    FIRST_ROWS,
    MAX_COLUMNS,
    Block,
    Blocks,
    RawTable,
    check_width,
)
from vedette.sources.tables.formats.text import Text

_KEY = re.compile(rb'"[^"]*":')
_FAULTS = pl.exceptions.PolarsError, RecursionError


def json_lines_table(text: Text, suffices: Callable[[RawTable], bool]) -> RawTable:
    """A key may first appear on the last line. So unless the keys of the first block suffice, the
    whole file is searched for them, and is then read twice."""
    reader = _Reader(text.without_head())
    searches = (partial(reader.search, *block) for block in enumerate(reader.text.blocks()))
    reader.add(*next(searches)())
    if not suffices(reader.table()):
        for schema, keys in in_parallel(searches):
            reader.add(schema, keys)
    head = _records(text, 0, "\n".join(text.head[:FIRST_ROWS]).encode())
    return replace(reader.table(), first_rows=[[*map(row.get, reader.keys)] for row in head])


class _Reader:
    def __init__(self, text: Text) -> None:
        self.text = text
        self.keys: dict[str, None] = {}  # in the order found
        # Of each block searched. Polars parses three times as fast when it is given one.
        self.schemas: list[pl.Schema | None] = []

    def search(self, number: int, data: bytes) -> tuple[pl.Schema | None, list[str]]:
        """A block's schema, if Polars can read it, and its keys."""
        # Polars takes rows times keys to find them, which is minutes where values serve as keys.
        is_crowded = number == 0 and len(set(_KEY.findall(data))) > MAX_COLUMNS
        if not is_crowded and (schema := _schema_of(data)):
            with suppress(*_FAULTS):
                return schema, _flattened(pl.DataFrame(schema=schema)).columns
        return None, [key for record in _records(self.text, number, data) for key in record]

    def add(self, schema: pl.Schema | None, keys: list[str]) -> None:
        if self.schemas and self.schemas[-1] == schema:
            schema = self.schemas[-1]  # blocks mostly agree, and then share one copy
        self.schemas.append(schema)
        self.keys.update(dict.fromkeys(keys))
        check_width(self.text.stream.name, len(self.keys))

    def table(self) -> RawTable:
        header = tuple(self.keys)
        return RawTable(self.text.stream.name, header, len(header), self.blocks, omits_unset=True)

    def blocks(self, numbers: Collection[int], texts: Collection[int]) -> Blocks:
        for number, data in enumerate(self.text.blocks()):
            yield partial(self._parse, number, data, {*numbers, *texts})

    def _parse(self, number: int, data: bytes, positions: set[int]) -> Block:
        keys = list(self.keys)
        wanted = {position: keys[position] for position in positions if position < len(keys)}
        frame = self._read(number, data, list(wanted.values()) or keys[:1])
        columns = dict.fromkeys(positions, pl.repeat(None, frame.height, eager=True))
        columns |= {position: frame[key] for position, key in wanted.items() if key in frame}
        return Block(columns, partial(_place, self.text, number, data))

    def _read(self, number: int, data: bytes, wanted: list[str]) -> pl.DataFrame:
        if number < len(self.schemas):
            frame = _with_polars(data, self.schemas[number], wanted)
        else:
            frame = _with_polars(data, self.schemas[0], wanted, is_guess=True)
            if frame is None:
                frame = _with_polars(data, _schema_of(data), wanted)
        if frame is None:
            return pl.DataFrame(_records(self.text, number, data), dict.fromkeys(wanted, pl.String))
        return frame


def _schema_of(data: bytes) -> pl.Schema | None:
    with suppress(*_FAULTS):
        return pl.scan_ndjson(data, infer_schema_length=None).collect_schema()
    return None


def _with_polars(
    data: bytes, schema: pl.Schema | None, wanted: list[str], *, is_guess: bool = False
) -> pl.DataFrame | None:
    """None if a value is not of the schema's type. Keys that are not wanted are skipped."""
    starts = {name.partition(".")[0] for name in wanted}
    types = {key: dtype for key, dtype in (schema or {}).items() if key.partition(".")[0] in starts}
    # Inside a list or an object, Polars drops a value of another type without a word.
    if not types or (is_guess and any(dtype.is_nested() for dtype in types.values())):
        return None
    with suppress(*_FAULTS):
        return _flattened(pl.read_ndjson(data, schema=types))
    return None


def _flattened(frame: pl.DataFrame) -> pl.DataFrame:
    while nested := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    return frame


def _place(text: Text, block: int, data: bytes, row: int) -> str:
    lines = enumerate(data.split(b"\n"), text.lines_before(block) + 1)
    return f"line {[line for line, content in lines if content.strip()][row]:,}"


def _records(text: Text, block: int, data: bytes) -> list[dict[str, str | None]]:
    """Python also reads the NaN and Infinity that it writes, and says where a fault is."""
    records: list[dict[str, str | None]] = []
    try:
        for content in filter(bytes.strip, data.split(b"\n")):
            record = json.loads(content.decode(errors="replace"))
            if not isinstance(record, dict):
                raise ValueError("it does not start with {")
            records.append(dict(_cells(record, "")))
    except (ValueError, RecursionError) as error:
        place, cause = _place(text, block, data, len(records)), getattr(error, "msg", error)
        raise VedetteError(
            f"{text.stream.name}, {place}: is not one JSON object: {cause}"
        ) from None
    return records


def _cells(value: object, name: str) -> Iterator[tuple[str, str | None]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _cells(inner, f"{name}.{key}" if name else key)
    else:
        joined = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        yield name, None if value is None else joined
