"""JSON Lines, Zeek's included. A nested key is the column `outer.inner`."""

import json
from collections.abc import Collection, Iterator
from functools import partial

import polars as pl

from vedette.errors import VedetteError
from vedette.sources.tables.formats.base import FIRST_ROWS, Block, Blocks, RawTable, check_width
from vedette.sources.tables.formats.text import Text


def json_lines_table(text: Text) -> RawTable:
    head, text = "\n".join(text.head[:FIRST_ROWS]).encode(), text.without_head()
    # A key may first appear on the last line, so the whole file is read for its keys. Polars
    # parses much faster when it is given them, so each block's are kept.
    schemas: list[pl.Schema | None] = []
    found: dict[str, None] = {}
    for number, data in enumerate(text.blocks()):
        try:
            schema = pl.scan_ndjson(data, infer_schema_length=None).collect_schema()
            found |= dict.fromkeys(_flattened(pl.DataFrame(schema=schema)).columns)
            # Blocks mostly agree, and then share one copy.
            schemas.append(schemas[-1] if schemas and schemas[-1] == schema else schema)
        except pl.exceptions.PolarsError:
            found |= {key: None for record in _records(text, number, data) for key in record}
            schemas.append(None)
        check_width(text.stream.name, len(found))
    names = dict(enumerate(found))

    def parse(number: int, data: bytes, positions: Collection[int]) -> Block:
        wanted = [names[position] for position in positions if position in names]
        frame = _with_polars(data, schemas[number]) if number < len(schemas) else None
        if frame is None:
            frame = pl.DataFrame(
                _records(text, number, data), dict.fromkeys(wanted or found, pl.String)
            )
        cells, empty = frame.to_dict(), pl.repeat(None, frame.height, eager=True)
        columns = {p: cells.get(names[p], empty) if p in names else empty for p in positions}
        return Block(columns, partial(_place, text, number, data))

    def blocks(numbers: Collection[int], texts: Collection[int]) -> Blocks:
        for number, data in enumerate(text.blocks()):
            yield partial(parse, number, data, {*numbers, *texts})

    rows = [list(map(record.get, found)) for record in _records(text, 0, head)]
    return RawTable(text.stream.name, tuple(found), len(found), blocks, rows, omits_unset=True)


def _with_polars(data: bytes, schema: pl.Schema | None) -> pl.DataFrame | None:
    try:
        return _flattened(pl.read_ndjson(data, schema=schema)) if schema else None
    except pl.exceptions.PolarsError:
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
