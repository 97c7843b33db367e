"""Formats that carry their own types: Parquet, JSON Lines and data frames."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial

import polars as pl

from vedette.errors import VedetteError
from vedette.sources.inputs import Stream
from vedette.sources.tables.formats.base import Block, Blocks, RawTable
from vedette.sources.tables.formats.text import Text

_ROWS_PER_BLOCK = 1 << 15


def _row_blocks(frames: Iterator[pl.DataFrame], positions: list[int]) -> Blocks:
    def place(first: int, row: int) -> str:
        return f"row {first + row + 1:,}"

    first = 0
    for frame in frames:
        columns = dict(zip(positions, frame.get_columns(), strict=True))
        yield partial(Block, columns, partial(place, first))
        first += frame.height


def frame_table(frame: pl.DataFrame, name: str = "the data frame") -> RawTable:
    def blocks(numbers: Collection[int], texts: Collection[int]) -> Blocks:
        positions = sorted({*numbers, *texts})
        return _row_blocks(frame[:, positions].iter_slices(_ROWS_PER_BLOCK), positions)

    return RawTable(name, tuple(frame.columns), blocks)


def parquet_table(stream: Stream) -> RawTable:
    @contextmanager
    def scan() -> Iterator[pl.LazyFrame]:
        with stream.open_stored() as stored, stream.open() as file:
            # Polars maps a plain file. It would map the compressed one behind a wrapper too.
            is_plain = type(file) is type(stored) and hasattr(file, "raw")
            try:
                yield pl.scan_parquet(file if is_plain else file.read())
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
                raise VedetteError(f"{stream.name}: is a damaged Parquet file: {error}") from None

    def blocks(numbers: Collection[int], texts: Collection[int]) -> Blocks:
        positions = sorted({*numbers, *texts})
        with scan() as table:
            wanted = table.select(pl.nth(positions))
            yield from _row_blocks(wanted.collect_batches(chunk_size=_ROWS_PER_BLOCK), positions)

    with scan() as table:
        return RawTable(stream.name, tuple(table.collect_schema().names()), blocks)


def _flattened(frame: pl.DataFrame) -> pl.DataFrame:
    while nested := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    return frame


def json_lines_table(text: Text) -> RawTable:
    def lines(number: int, data: bytes) -> list[tuple[int, bytes]]:
        numbered = enumerate(data.split(b"\n"), text.lines_before(number) + 1)
        return [(line, content) for line, content in numbered if content.strip()]

    def read(number: int, data: bytes) -> pl.DataFrame:
        try:
            return _flattened(pl.read_ndjson(data, infer_schema_length=None))
        except pl.exceptions.PolarsError:
            # Python also reads the NaN and Infinity that it writes, and says where a fault is.
            records = [_json_object(text.stream.name, *line) for line in lines(number, data)]
            return pl.DataFrame(records, infer_schema_length=None)

    def parse(number: int, data: bytes, positions: Collection[int]) -> Block:
        frame = read(number, data)
        empty = pl.repeat(None, frame.height, eager=True)
        columns = {p: frame.get_column(names[p], default=empty) for p in positions}
        return Block(columns, lambda row: f"line {lines(number, data)[row][0]:,}")

    def blocks(numbers: Collection[int], texts: Collection[int]) -> Blocks:
        for number, data in enumerate(text.blocks()):
            yield partial(parse, number, data, {*numbers, *texts})

    # A key may first appear on the last line, so the whole file is read for its names.
    names = tuple(
        dict.fromkeys(name for block in enumerate(text.blocks()) for name in read(*block).columns)
    )
    return RawTable(text.stream.name, names, blocks, omits_unset=True)


def _json_object(file: str, line: int, content: bytes) -> dict[str, str | None]:
    def flat(value: object, name: str) -> Iterator[tuple[str, str | None]]:
        if isinstance(value, dict):
            for key, inner in value.items():
                yield from flat(inner, f"{name}.{key}" if name else key)
        else:
            joined = ",".join(map(str, value)) if isinstance(value, list) else str(value)
            yield name, None if value is None else joined

    try:
        record = json.loads(content.decode(errors="replace"))
        if not isinstance(record, dict):
            raise ValueError("it is not an object")
        return dict(flat(record, ""))
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise VedetteError(f"{file}, line {line:,}: is not one JSON object: {cause}") from None
