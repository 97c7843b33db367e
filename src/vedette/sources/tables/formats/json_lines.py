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
    head, text = "\n".join(text.head[:FIRST_ROWS]).encode(), text.without_head()
    # Polars parses three times as fast when it is given a block's schema.
    schemas: list[pl.Schema | None] = []
    found: dict[str, None] = {}

    def search(number: int, data: bytes) -> tuple[pl.Schema | None, list[str]]:
        # Polars takes rows times keys to find them, which is minutes where values serve as keys.
        is_crowded = not number and len(set(_KEY.findall(data))) > MAX_COLUMNS
        if not is_crowded and (schema := _schema_of(data)):
            with suppress(*_FAULTS):
                return schema, _flattened(pl.DataFrame(schema=schema)).columns
        return None, [key for record in _records(text, number, data) for key in record]

    def add(schema: pl.Schema | None, keys: list[str]) -> None:
        # Blocks mostly agree, and then share one copy.
        schemas.append(schemas[-1] if schemas and schemas[-1] == schema else schema)
        found.update(dict.fromkeys(keys))
        check_width(text.stream.name, len(found))

    def parse(number: int, data: bytes, names: dict[int, str | None]) -> Block:
        wanted = [name for name in names.values() if name is not None] or list(found)[:1]
        frame = _with_polars(data, schemas[number if number < len(schemas) else 0], wanted)
        if frame is None and number >= len(schemas):
            frame = _with_polars(data, _schema_of(data), wanted)
        if frame is None:
            frame = pl.DataFrame(_records(text, number, data), dict.fromkeys(wanted, pl.String))
        cells, empty = frame.to_dict(), pl.repeat(None, frame.height, eager=True)
        columns = {p: empty if n is None else cells.get(n, empty) for p, n in names.items()}
        return Block(columns, partial(_place, text, number, data))

    def blocks(numbers: Collection[int], texts: Collection[int]) -> Blocks:
        keys = dict(enumerate(found))
        names = {position: keys.get(position) for position in (*numbers, *texts)}
        return (partial(parse, number, data, names) for number, data in enumerate(text.blocks()))

    def table() -> RawTable:
        return RawTable(text.stream.name, tuple(found), len(found), blocks, omits_unset=True)

    searches = (partial(search, *block) for block in enumerate(text.blocks()))
    add(*next(searches)())
    if not suffices(table()):
        for result in in_parallel(searches):
            add(*result)
    rows = [list(map(record.get, found)) for record in _records(text, 0, head)]
    return replace(table(), first_rows=rows)


def _schema_of(data: bytes) -> pl.Schema | None:
    with suppress(*_FAULTS):
        return pl.scan_ndjson(data, infer_schema_length=None).collect_schema()
    return None


def _with_polars(data: bytes, schema: pl.Schema | None, wanted: list[str]) -> pl.DataFrame | None:
    """None if a value is not of the schema's type. Keys that are not wanted are skipped."""
    starts = {name.partition(".")[0] for name in wanted}
    types = {key: dtype for key, dtype in (schema or {}).items() if key.partition(".")[0] in starts}
    with suppress(*_FAULTS):
        return _flattened(pl.read_ndjson(data, schema=types)) if types else None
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
