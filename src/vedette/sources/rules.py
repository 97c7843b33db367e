"""Files of rules that pick out traffic by file, time, address and port: labels and allow-lists."""

import csv
import io
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from itertools import tee
from pathlib import Path
from typing import Any

import numpy as np

from vedette.console import listing
from vedette.errors import VedetteError
from vedette.graph import Array
from vedette.sources.inputs import open_streams
from vedette.sources.labels import plain_text
from vedette.sources.places import NEVER, Words, network_words, protocol_number

NO_RULE = -1
_MAX_PORT = 65_535
_LONGEST_LINE = 65_536
_ANY = ("", "*", "any", "-")
_OTHER_NAMES = {
    "class": "label",
    "src": "src_ip",
    "source": "src_ip",
    "dst": "dst_ip",
    "dest_ip": "dst_ip",
    "destination": "dst_ip",
    "dest_port": "dst_port",
    "proto": "protocol",
    "start_time": "start",
    "end_time": "end",
    "filename": "file",
}
_REMARKS = ("comment", "note", "notes", "description")

Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Rule:
    line: int
    label: str = ""
    file: str = ""
    start: int = -NEVER  # microseconds on the input's own clock
    end: int = NEVER
    src_ip: tuple[Words, Words] | None = None
    dst_ip: tuple[Words, Words] | None = None
    src_port: tuple[int, int] | None = None
    dst_port: tuple[int, int] | None = None
    protocol: int | None = None

    @property
    def needs_addresses(self) -> bool:
        places = self.src_ip, self.dst_ip, self.src_port, self.dst_port, self.protocol
        return any(place is not None for place in places)

    def matches(self, places: Array, source: str = "src", destination: str = "dst") -> Array:
        found = (places["time_us"] >= self.start) & (places["time_us"] <= self.end)
        if self.protocol is not None:
            found &= places["protocol"] == self.protocol
        ends = (source, self.src_ip, self.src_port), (destination, self.dst_ip, self.dst_port)
        for end, network, ports in ends:
            for half, word, mask in zip(("high", "low"), *network, strict=True) if network else ():
                found &= places[f"{end}_{half}"] & mask == word
            if ports:
                found &= (places[f"{end}_port"] >= ports[0]) & (places[f"{end}_port"] <= ports[1])
        return found


class RuleSet:
    """Matches any record array that has `time_us`, and the packet fields that its rules name."""

    def __init__(self, rules: Sequence[Rule], *, both_ways: bool) -> None:
        self.rules, self.both_ways = rules, both_ways
        # A long list of addresses costs little, as only the rules that may match a batch are tried.
        spans = [[(r.start, r.end), _low_words(r.src_ip), _low_words(r.dst_ip)] for r in rules]
        self._times, self._sources, self._destinations = np.reshape(
            np.array(spans, np.int64), (-1, 3, 2)
        ).transpose(1, 2, 0)

    def first_match(self, places: Array) -> Array:
        """For each record, the position of its rule, or NO_RULE."""
        found = np.full(len(places), NO_RULE)
        if not len(places):
            return found
        order = np.argsort(places["time_us"], kind="stable")
        places = places[order]
        times = np.ascontiguousarray(places["time_us"])
        for at in np.flatnonzero(self._may_match(places))[::-1]:
            rule = self.rules[at]
            span = slice(times.searchsorted(rule.start), times.searchsorted(rule.end, "right"))
            matched = rule.matches(places[span])
            if self.both_ways and rule.needs_addresses:
                matched |= rule.matches(places[span], "dst", "src")
            found[order[span][matched]] = at
        return found

    def _may_match(self, places: Array) -> Array:
        may = _hold_any(self._times, places["time_us"])
        if "src_low" in (places.dtype.names or ()):
            ends = places["src_low"], places["dst_low"]
            for spans, own in zip((self._sources, self._destinations), ends, strict=True):
                may &= _hold_any(spans, np.concatenate(ends) if self.both_ways else own)
        return may


def _low_words(network: tuple[Words, Words] | None) -> tuple[int, int]:
    """Those of the first and the last address."""
    (_, low), (_, mask) = network or ((0, 0), (0, 0))
    return (low, low | ~mask) if mask else (-NEVER - 1, NEVER)


def _hold_any(spans: Array, values: Array) -> Array:
    (firsts, lasts), values = spans, np.sort(values)
    return values.searchsorted(firsts) < values.searchsorted(lasts, "right")


def read_lines(path: Path) -> Iterator[Line]:
    """The cells of each line that is neither blank nor a comment."""
    ahead, lines = tee(_text_lines(path))
    first = next((line for line in ahead if line.strip()), "")
    del ahead  # or it would hold every line
    rows = csv.reader(lines, delimiter=max(",;\t", key=first.count), skipinitialspace=True)
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if any(cells) and not cells[0].startswith("#"):
                yield rows.line_num, cells
    except csv.Error as error:
        raise VedetteError(f"{path}, line {rows.line_num}: {error}") from None


def _text_lines(path: Path) -> Iterator[str]:
    if not path.exists() or path.is_dir():
        raise VedetteError(f"{path}: no such file")
    stream = next(open_streams([path]))
    encoding = "utf-16" if stream.head(2) in (BOM_UTF16_LE, BOM_UTF16_BE) else "utf-8-sig"
    with stream.open() as file, io.TextIOWrapper(file, encoding, "replace") as text:
        for number, line in enumerate(iter(partial(text.readline, _LONGEST_LINE + 1), ""), 1):
            if len(line) > _LONGEST_LINE:
                raise VedetteError(
                    f"{path}, line {number}: is over the limit of {_LONGEST_LINE:,} characters"
                )
            # A stray quote in a comment must not swallow the rules below it.
            yield "\n" if line.lstrip().startswith("#") else line


def column_name(title: str) -> str:
    name = re.sub(r"[\s.\-]+", "_", plain_text(title).lower())
    return _OTHER_NAMES.get(name, name)


def parse_rules(path: Path, header: Sequence[str], lines: Iterator[Line]) -> list[Rule]:
    names = [column_name(title) for title in header]
    for title, name in zip(header, names, strict=True):
        if name and name not in (*COLUMNS, *_REMARKS):
            raise VedetteError(f"{path}: has a column {title!r}; rules have {listing(COLUMNS)}")
        if name and names.count(name) > 1:
            raise VedetteError(f"{path}: has two columns for {name}")
    rules = []
    for line, cells in lines:
        named = [*names, *[""] * (len(cells) - len(names))]
        if any(cell and not name for name, cell in zip(named, cells, strict=False)):
            raise VedetteError(f"{path}, line {line}: has a value under no column")
        fields = {}
        for name, cell in zip(names, cells, strict=False):
            if name in COLUMNS and cell.lower() not in _ANY:
                parse, expected = COLUMNS[name]
                try:
                    fields[name] = parse(cell)
                except ValueError, ArithmeticError:
                    raise VedetteError(
                        f"{path}, line {line}, column {name}: {cell[:60]!r} is not {expected}"
                    ) from None
        rules.append(Rule(line, **fields))
        if rules[-1].start > rules[-1].end:
            raise VedetteError(f"{path}, line {line}: the rule ends before it starts")
    return rules


def _microseconds(text: str) -> int:
    if re.fullmatch(r"[+-]?\d+([.,]\d*)?", text):
        microseconds = round(Decimal(text.replace(",", ".")) * 10**6)
    else:
        moment = datetime.fromisoformat(text)
        microseconds = round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 10**6)
    if abs(microseconds) >= NEVER:
        raise ValueError(text)
    return microseconds


def _ports(text: str) -> tuple[int, int]:
    low, _, high = text.partition("-")
    ports = int(plain_text(low)), int(plain_text(high or low))
    if not 0 <= ports[0] <= ports[1] <= _MAX_PORT:
        raise ValueError(text)
    return ports


_TIME = _microseconds, "a time in seconds, or a date such as 2026-01-02T03:04:05Z"
_ADDRESS = network_words, "an address, or a block such as 10.0.0.0/8"
_PORTS = _ports, "a port, or a range such as 1-1024"
COLUMNS: dict[str, tuple[Callable[[str], Any], str]] = {
    "file": (str, ""),
    "start": _TIME,
    "end": _TIME,
    "src_ip": _ADDRESS,
    "src_port": _PORTS,
    "dst_ip": _ADDRESS,
    "dst_port": _PORTS,
    "protocol": (lambda text: protocol_number(plain_text(text)), "a protocol such as tcp, or 6"),
    "label": (plain_text, ""),
}
