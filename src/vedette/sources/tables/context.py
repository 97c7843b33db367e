"""Where and when a flow was seen. It only describes an alert, so what is unreadable is empty."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from vedette.console import log
from vedette.graph import Array
from vedette.sources.places import NO_TIME, PLACE, address_words, protocol_number
from vedette.sources.tables.cells import as_text, category_key, map_distinct, read_numbers
from vedette.sources.tables.clock import Clock, first_cells
from vedette.sources.tables.fields import Field, field_of, name_words
from vedette.sources.tables.formats import Block
from vedette.sources.tables.table import PROTOCOLS, Column, Table

# The address is the first group. A port or the length of a prefix may follow it.
IP_ADDRESS = (
    r"^\[?(\d{1,3}(?:\.\d{1,3}){3}|[0-9a-fA-F:]*::[0-9a-fA-F:.]*"
    r"|(?:[0-9a-fA-F]{1,4}:){7}[0-9a-fA-F]{1,4})\]?(?::\d{1,5}|/\d{1,3})?$"
)
# From 1.0.0.0 up. Smaller numbers are codes that someone gave the addresses.
IPV4_NUMBERS = (1 << 24, (1 << 32) - 1)
_PORT_AFTER_ADDRESS = r"^(?:[\d.]+|\[.*\]):(\d+)$"
_PLACES = (Field.SRC_IP, Field.SRC_PORT, Field.DST_IP, Field.DST_PORT, Field.PROTOCOL)
# Beside src_ip, a client may be either end or a proxy's, and a source the sender of the log.
_VAGUE_NAME = re.compile(r"client|server|^(source|destination)$")
_HINTS_AT_DESTINATION = re.compile(r"dst|dest|target|victim|ziel|(^|_)to(_|$)")


def _columns_by_place(
    table: Table, fields: Mapping[int, Field | None]
) -> dict[Field, list[Column]]:
    """By name. An end that no name gives is found by content, if no other column could be it."""

    def holds_addresses(column: Column) -> bool:
        return any(re.match(IP_ADDRESS, cell) for cell in first_cells(table, column))

    def is_vague(column: Column) -> bool:
        return bool(_VAGUE_NAME.search(name_words(column.name)))

    def named(field: Field | None) -> list[Column]:
        return [c for c in table.columns if not c.derived and fields[c.position] is field]

    def is_given(end: Field) -> bool:
        """A `server` may be nginx."""
        return any(not is_vague(c) or holds_addresses(c) for c in places[end])

    places = {place: sorted(named(place), key=is_vague) for place in _PLACES}
    ends = [end for end in (Field.SRC_IP, Field.DST_IP) if not is_given(end)]
    others = [column for column in named(None) if holds_addresses(column)] if ends else []
    if others and len(others) == len(ends):
        others.sort(key=lambda column: bool(_HINTS_AT_DESTINATION.search(name_words(column.name))))
        taken = list(zip(ends, others, strict=True))
        places |= {end: [column] for end, column in taken}
        told = ", ".join(f"{column.title!r} as {end.name.lower()}" for end, column in taken)
        log.info("%s: taking %s; rename the columns if that is wrong", table.name, told)
    return places


class ContextReader:
    def __init__(self, table: Table) -> None:
        fields = {c.position: field_of(table, c.name) for c in table.columns if not c.derived}
        self.clock = Clock(table, fields)
        self._places = {
            place: [column.position for column in columns]
            for place, columns in _columns_by_place(table, fields).items()
        }
        self.positions = self.clock.positions.union(*self._places.values())

    def read(self, block: Block, rows: int) -> pl.DataFrame:
        def first(field: Field, parse: Callable[[pl.Series], pl.Series]) -> pl.Series:
            """A field may have several columns, such as tcp.srcport and udp.srcport."""
            found = parse(pl.Series(dtype=pl.String)).clear(rows)
            for position in self._places[field]:
                if found.has_nulls():
                    texts = as_text(block.columns[position]).str.strip_chars()
                    found = found.fill_null(parse(texts))
            return found

        def port(own: Field, address: Field) -> pl.Series:
            if self._places[own]:
                return first(own, _ports)
            return first(address, _ports_after_addresses)

        return pl.DataFrame(
            {
                "time_us": self.clock.read(block, rows),
                "src_ip": first(Field.SRC_IP, _addresses),
                "src_port": port(Field.SRC_PORT, Field.SRC_IP),
                "dst_ip": first(Field.DST_IP, _addresses),
                "dst_port": port(Field.DST_PORT, Field.DST_IP),
                "protocol": first(Field.PROTOCOL, _protocols),
            }
        )


def as_places(context: pl.DataFrame) -> Array:
    """As rules match them. What is unknown gets a value that no rule names."""
    places = np.zeros(len(context), PLACE)
    places["time_us"] = context["time_us"].fill_null(NO_TIME)

    def numbered(column: str, parse: Callable[[str], Any], unknown: Any) -> Array:
        texts, positions = np.unique(context[column].fill_null("").to_numpy(), return_inverse=True)
        numbers = np.full((len(texts), *np.shape(unknown)), unknown)
        for at, text in enumerate(texts):
            with suppress(ValueError):
                numbers[at] = parse(text)
        return numbers[positions]

    places["protocol"] = numbered("protocol", protocol_number, -1)
    for end in ("src", "dst"):
        words = numbered(f"{end}_ip", address_words, (0, 0))
        places[f"{end}_high"], places[f"{end}_low"] = words.T
        places[f"{end}_port"] = context[f"{end}_port"].cast(pl.Int32).fill_null(-1)
    return places


def _addresses(texts: pl.Series) -> pl.Series:
    addresses = texts.str.extract(IP_ADDRESS).str.to_lowercase()
    if addresses.null_count() == texts.null_count():
        return addresses
    number = pl.first().str.strip_suffix(".0").cast(pl.Int64, strict=False)
    octets = [number // (1 << bits) % 256 for bits in (24, 16, 8, 0)]
    dotted = pl.when(number.is_between(*IPV4_NUMBERS)).then(pl.concat_str(octets, separator="."))
    return addresses.fill_null(texts.to_frame().select(dotted).to_series())


def _ports(texts: pl.Series) -> pl.Series:
    return read_numbers(texts).cast(pl.UInt16, strict=False)


def _ports_after_addresses(texts: pl.Series) -> pl.Series:
    return _ports(texts.str.extract(_PORT_AFTER_ADDRESS))


def _protocols(texts: pl.Series) -> pl.Series:
    return map_distinct(texts, lambda text: category_key(text, PROTOCOLS), pl.String)
