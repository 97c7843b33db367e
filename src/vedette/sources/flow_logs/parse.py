"""Lines to flows. A line that is not what it claims to be gets a fault, and is skipped."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from vedette.compiler.native import entry, kernel
from vedette.graph import Array
from vedette.sources.flow_logs import cells, suricata, values, zeek
from vedette.sources.flow_logs.cells import CELL, FIELDS, is_set, span_of
from vedette.sources.flow_logs.flows import is_ipv4
from vedette.sources.flow_logs.lines import LONGEST_LINE_BYTES, Lines
from vedette.sources.flow_logs.values import UNREADABLE
from vedette.sources.flow_logs.words import NO_WORD, UNKNOWN, look_up, word, word_of, word_table
from vedette.sources.icmp import is_icmp
from vedette.sources.network.layout import FLOW, IN
from vedette.sources.packets.layout import ICMP, ICMPV6, Bytes, Record
from vedette.sources.places import PROTOCOL_NAMES

# What becomes of a line.
FAULTS = ("length", "form", "time", "address", "protocol", "port", "state", "count")
TOO_LONG, BAD_FORM, _BAD_TIME, _BAD_ADDRESS, _BAD_PROTOCOL, _BAD_PORT, _BAD_STATE, _BAD_COUNT = (
    range(len(FAULTS))
)
IS_FLOW, OTHER_EVENT, _COMMENT = range(len(FAULTS), len(FAULTS) + 3)

_LINES_AT_ONCE = 2048  # their flows then stay in the cache
_ENDS = cells.SRC, cells.SRC_PORT, cells.DST, cells.DST_PORT
_NEEDED = {cells.START, *_ENDS, cells.PROTOCOL, cells.STATE}
_OTHER_LOG = -1  # in place of the separator of a log that is no conn log
_SPACES_FOR_A_TAB = b"   "
_HASH, _BRACE = b"#{"
_IS_BLANK = np.isin(np.arange(256), [*" \t\r\ufeff".encode()])
_PROTOCOLS = word_table({name: n for n, name in PROTOCOL_NAMES.items()} | {"icmpv6": ICMPV6})
_FLOW_EVENT = word(b"flow")
_UNNAMED_PROTOCOL, _LAST_PORT = 255, 0xFFFF


@kernel
def _protocol(text: Bytes) -> int:
    number, name = values.integer(text, 10), word_of(text, 0)
    if number == UNREADABLE:
        if name in (0, NO_WORD):
            return UNREADABLE
        number = look_up(_PROTOCOLS, name)
    return number if 0 <= number < _UNNAMED_PROTOCOL else _UNNAMED_PROTOCOL


@kernel
def _read_times(line: Bytes, spans: Array, flow: Record) -> bool:
    flow.first_us, flow.duration_us = values.time_us(line[span_of(spans, cells.START)]), 0
    if is_set(spans, cells.END):
        last_us = values.time_us(line[span_of(spans, cells.END)])
        flow.duration_us = max(last_us - flow.first_us, 0) if last_us >= 0 else UNREADABLE
    elif is_set(spans, cells.DURATION):
        seconds = values.decimal(line[span_of(spans, cells.DURATION)])
        flow.duration_us = 0 if seconds < 0 else values.microseconds(seconds)
    return UNREADABLE not in (flow.first_us, flow.duration_us)


@kernel
def _read_flow(line: Bytes, spans: Array, numbers: Array, is_zeek: bool, flow: Record) -> int:
    if not _read_times(line, spans, flow):
        return _BAD_TIME
    has_src, flow.src_high, flow.src_low = values.address(line[span_of(spans, cells.SRC)])
    has_dst, flow.dst_high, flow.dst_low = values.address(line[span_of(spans, cells.DST)])
    if not (has_src and has_dst):
        return _BAD_ADDRESS
    named = cells.PROTOCOL_NUMBER if is_set(spans, cells.PROTOCOL_NUMBER) else cells.PROTOCOL
    flow.protocol = _protocol(line[span_of(spans, named)])
    if flow.protocol == UNREADABLE:
        return _BAD_PROTOCOL
    for field in range(cells.SRC_PORT, cells.NUMBERS):
        is_there = is_set(spans, field)
        numbers[field] = values.integer(line[span_of(spans, field)], 10) if is_there else 0
    ports = cells.ICMP_TYPE if is_icmp(flow.protocol) and not is_zeek else cells.SRC_PORT
    if not (0 <= numbers[ports] <= _LAST_PORT and 0 <= numbers[ports + IN] <= _LAST_PORT):
        return _BAD_PORT
    flow.src_port, flow.dst_port = numbers[ports], numbers[ports + IN]
    state = zeek.state_of(line[span_of(spans, cells.STATE)])
    if is_zeek and state == UNKNOWN:
        return _BAD_STATE
    for field in range(cells.PACKETS, cells.NUMBERS):
        if numbers[field] == UNREADABLE:
            return _BAD_COUNT
    if is_zeek:
        flow.protocol = ICMPV6 if flow.protocol == ICMP and not is_ipv4(flow) else flow.protocol
        zeek.complete(flow, numbers, state, line[span_of(spans, cells.HISTORY)])
    else:
        sent = max(values.integer(line[span_of(spans, cells.FLAGS)], 16), 0)
        received = max(values.integer(line[span_of(spans, cells.FLAGS + IN)], 16), 0)
        suricata.complete(flow, numbers, line[span_of(spans, cells.VLAN)], sent, received)
    return IS_FLOW


@kernel
def _between_blanks(line: Bytes) -> slice:
    start, end = 0, len(line)
    while start < end and _IS_BLANK[line[start]]:
        start += 1
    while start < end and _IS_BLANK[line[end - 1]]:
        end -= 1
    return slice(start, end)


@kernel
def _read_line(
    line: Bytes, separator: int, columns: Array, spans: Array, numbers: Array, flow: Record
) -> int:
    if len(line) > LONGEST_LINE_BYTES:
        return TOO_LONG
    line = line[_between_blanks(line)]
    if not len(line) or line[0] == _HASH:
        return _COMMENT
    for field in range(FIELDS):
        spans[field].start = spans[field].end = 0
    is_zeek = True
    if line[0] == _BRACE:
        if not cells.split_object(line, spans):
            return BAD_FORM
        is_zeek = is_set(spans, cells.STATE)
        if not is_zeek and word_of(line[span_of(spans, cells.EVENT_TYPE)], 0) != _FLOW_EVENT:
            return OTHER_EVENT
    elif separator == _OTHER_LOG:
        return OTHER_EVENT
    elif not cells.split_row(line, separator, columns, spans):
        return BAD_FORM
    return _read_flow(line, spans, numbers, is_zeek, flow)


@entry(np.uint8, np.int64, int, np.int64, CELL, np.int64, FLOW, np.uint8)
def parse_lines(
    data: Bytes,
    breaks: Array,
    separator: int,
    columns: Array,
    spans: Array,
    numbers: Array,
    flows: Array,
    outcomes: Array,
) -> int:
    """Gives the number of flows."""
    count = 0
    for at in range(len(outcomes)):
        line = data[breaks[at] + 1 : breaks[at + 1]]
        outcomes[at] = _read_line(line, separator, columns, spans, numbers, flows[count])
        count += outcomes[at] == IS_FLOW
    return count


@lru_cache(16)
def _columns_of(header: bytes) -> tuple[int, Array]:
    """The separator of a `#fields` line, and the field of each column."""
    separator, titles = header[:1], header[1:].strip()
    titles = titles.replace(_SPACES_FOR_A_TAB, separator)
    fields = [cells.field_named(title.strip()) for title in titles.split(separator or None)]
    return separator[0] if set(fields) >= _NEEDED else _OTHER_LOG, np.array(fields, np.int64)


class Parser:
    def __init__(self) -> None:
        self._scratch = np.zeros(FIELDS, CELL), np.zeros(cells.NUMBERS, np.int64)
        self._flows = np.zeros(_LINES_AT_ONCE, FLOW)

    def parse(self, lines: Lines) -> Iterator[tuple[int, Array, Array]]:
        """Batches: the first line's number, each line's outcome, and flows to be overwritten."""
        header = _columns_of(lines.header) if lines.header else (0, np.empty(0, np.int64))
        data, breaks = lines.data, lines.breaks
        for first in range(0, len(breaks) - 1, _LINES_AT_ONCE):
            some = breaks[first : first + _LINES_AT_ONCE + 1]
            outcomes = np.empty(len(some) - 1, np.uint8)
            count = parse_lines(data, some, *header, *self._scratch, self._flows, outcomes)
            yield lines.first_number + first, outcomes, self._flows[:count]
