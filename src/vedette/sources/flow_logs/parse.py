"""Blocks of lines to flows. A line that is not what it claims to be is counted, and skipped."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import polars as pl

from vedette.sources.flow_logs import suricata, zeek
from vedette.sources.flow_logs.flows import FAULT
from vedette.sources.flow_logs.lines import Lines

_HEADER = re.compile(rb"#fields(.)([^\r\n]*)")
_ID_PREFIX = re.compile(rb'"(\w*[^"\w]{0,2})orig_h"')
_NESTED_ID = re.compile(rb'"id":\s*\{')
_SPACES_FOR_A_TAB = "   "  # before the labels that IoT-23 added
_UNSET = ("-", "(empty)", "")
_TEXT = pl.col("text")


@dataclass(frozen=True)
class Parsed:
    flows: pl.DataFrame | None
    bad_lines: list[tuple[int, str]]  # the number of each, and its fault
    other_events: int = 0


@dataclass(frozen=True)
class _Header:
    separator: str
    names: list[str]


class Parser:
    """Each `#fields` line holds for the lines after it, as in logs that were joined or rotated."""

    def __init__(self) -> None:
        self._header: _Header | None = None

    def jobs(self, lines: Lines) -> Iterator[Callable[[], Parsed]]:
        """They may run on any thread."""
        start, number = 0, lines.first_number
        for found in (*_HEADER.finditer(lines.data), None):
            if found and lines.data[found.start() - 1 : found.start()] not in b"\n":
                continue
            if part := lines.data[start : found and found.start()]:
                yield partial(_parse, part, number, self._header)
            if found:
                start, number = found.start(), number + part.count(b"\n")
                separator, names = (group.decode(errors="replace") for group in found.groups())
                titles = names.strip().replace(_SPACES_FOR_A_TAB, separator).split(separator)
                self._header = _Header(separator, list(map(zeek.field_name, titles)))


def _parse(data: bytes, first_number: int, header: _Header | None) -> Parsed:
    lines = (
        pl.read_lines(data, name="text")
        .select(_TEXT.str.strip_chars(" \t\r\ufeff"), line=pl.int_range(pl.len()) + first_number)
        .filter(_TEXT != "", ~_TEXT.str.starts_with("#"))
    )
    is_json = _TEXT.str.starts_with("{")
    objects, rows = lines.filter(is_json & _TEXT.str.ends_with("}")), lines.filter(~is_json)
    is_conn = objects["text"].str.contains('"conn_state"', literal=True)
    is_flow = objects["text"].str.contains(r'"event_type":\s*"flow"') & ~is_conn
    others, found = [objects.filter(~is_conn, ~is_flow)["line"]], []
    if is_conn.any():
        found.append(zeek.zeek_flows(_zeek_objects(objects.filter(is_conn), data)))
    if is_flow.any():
        found.append(suricata.suricata_flows(_decoded(objects.filter(is_flow), suricata.SCHEMA)))
    if header and not set(zeek.NEEDED) <= set(header.names):
        others.append(rows["line"])
    elif header and len(rows):
        found.append(zeek.zeek_flows(_zeek_rows(rows, header)))
    flows, faults = None, []
    if found:
        records = pl.concat(found, how="vertical_relaxed").collect(engine="in-memory").rechunk()
        flows = records.filter(pl.col("fault").is_null())
        faults.append(records.select("line", "fault").drop_nulls())
    known = pl.concat([*others, records["line"]] if found else others)
    if len(known) < len(lines):
        unknown = lines.filter(~pl.col("line").is_in(known.implode()))
        faults.append(unknown.select("line", fault=pl.lit("form", FAULT)))
    bad = pl.concat(faults).sort("line").rows() if faults else []
    return Parsed(flows, bad, sum(map(len, others)))


def _zeek_rows(rows: pl.DataFrame, header: _Header) -> pl.DataFrame:
    positions = {name: header.names.index(name) for name in zeek.FIELDS if name in header.names}
    text = _TEXT.str.replace_all(_SPACES_FOR_A_TAB, header.separator, literal=True)
    width = len(header.names)
    cells = rows.select("line", text.str.split_exact(header.separator, width)).unnest("text")

    def cell(name: str) -> pl.Expr:
        if name not in positions:
            return pl.lit(None, pl.String)
        column = pl.col(f"field_{positions[name]}")
        return pl.when(~column.is_in(_UNSET)).then(column)

    # A line that was cut short has too few, and one that ran into the next has too many.
    is_whole = pl.col(f"field_{max(positions.values())}").is_not_null()
    whole = cells.lazy().filter(is_whole, pl.col(f"field_{width}").is_null())
    return whole.select("line", **{name: cell(name) for name in zeek.FIELDS}).collect().rechunk()


def _zeek_objects(objects: pl.DataFrame, data: bytes) -> pl.DataFrame:
    plain = dict.fromkeys((name for name in zeek.FIELDS if name not in zeek.ID_FIELDS), pl.String)
    found = _ID_PREFIX.search(data)
    prefix = found[1].decode(errors="replace") if found else ""
    ids = {prefix + name: pl.String for name in zeek.ID_FIELDS}
    if not prefix and _NESTED_ID.search(data):
        return _decoded(objects, pl.Struct({**plain, "id": pl.Struct(ids)})).unnest("id")
    names = dict(zip(ids, zeek.ID_FIELDS, strict=True))
    return _decoded(objects, pl.Struct(plain | ids)).rename(names)


def _decoded(objects: pl.DataFrame, schema: pl.Struct) -> pl.DataFrame:
    """Polars refuses a block for one bad line, so the block is halved until that line is alone."""
    with suppress(pl.exceptions.PolarsError):
        text = objects["text"].str.join("\n").cast(pl.Binary).item()
        values = pl.read_ndjson(text, schema=schema.to_schema())
        if len(values) == len(objects):
            return values.with_columns(objects["line"]).rechunk()
    if len(objects) == 1:
        return pl.DataFrame(schema={**schema.to_schema(), "line": pl.Int64})
    half = len(objects) // 2
    return pl.concat([_decoded(objects[:half], schema), _decoded(objects[half:], schema)])
