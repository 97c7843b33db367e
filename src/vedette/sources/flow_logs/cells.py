"""Where the fields of a flow lie in a line, be it separated values or a JSON object."""

import numpy as np

from vedette.compiler.native import kernel
from vedette.graph import Array
from vedette.sources.flow_logs.words import look_up, word, word_of, word_table
from vedette.sources.packets.layout import Bytes

_NAMES: dict[str, int] = {}


def _field(*names: str) -> int:
    """Number a field that goes by these names. A dot leads into an object."""
    number = len(set(_NAMES.values())) + 1
    _NAMES.update(dict.fromkeys(names, number))
    return number


UNUSED = 0
# Numbers. Of each pair, the second is the first plus IN.
SRC_PORT = _field("id.orig_p", "orig_p", "src_port")
DST_PORT = _field("id.resp_p", "resp_p", "dest_port")
ICMP_TYPE, ICMP_CODE = _field("icmp_type"), _field("icmp_code")
PACKETS, _ = _field("orig_pkts", "flow.pkts_toserver"), _field("resp_pkts", "flow.pkts_toclient")
IP_BYTES, _ = _field("orig_ip_bytes"), _field("resp_ip_bytes")
WIRE_BYTES, _ = _field("flow.bytes_toserver"), _field("flow.bytes_toclient")
PAYLOAD_BYTES, _ = _field("orig_bytes"), _field("resp_bytes")
NUMBERS = PAYLOAD_BYTES + 2
# Other text.
START, END, DURATION = _field("ts", "flow.start"), _field("flow.end"), _field("duration")
SRC, DST = _field("id.orig_h", "orig_h", "src_ip"), _field("id.resp_h", "resp_h", "dest_ip")
PROTOCOL, PROTOCOL_NUMBER = _field("proto"), _field("ip_proto")
STATE, HISTORY = _field("conn_state"), _field("history")
FLAGS, _ = _field("tcp.tcp_flags_ts"), _field("tcp.tcp_flags_tc")
EVENT_TYPE, VLAN = _field("event_type"), _field("vlan")
FIELDS = VLAN + 1

CELL = np.dtype([("start", "i8"), ("end", "i8")], align=True)  # empty if the field is unset
_FIELD_OF = word_table(_NAMES)
_SPACE, _QUOTE, _BACKSLASH, _DASH, _PARENTHESIS, _NULL_INITIAL = b' "\\-(n'
_BLANK, _COLON, _COMMA, _OPENS, _CLOSES, _STRING, _BARE = range(7)
_TOKENS = np.full(256, _BARE, np.uint8)
for _token, _bytes in enumerate([b" \t\r", b":", b",", b"{[", b"}]", b'"']):
    _TOKENS[[*_bytes]] = _token


def field_named(title: bytes) -> int:
    return max(UNUSED, int(look_up(_FIELD_OF, word(title))))


@kernel
def span_of(cells: Array, field: int) -> slice:
    return slice(cells[field].start, cells[field].end)


@kernel
def is_set(cells: Array, field: int) -> bool:
    return cells[field].start < cells[field].end


@kernel
def _has_three_spaces(line: Bytes, at: int) -> bool:
    """IoT-23 puts them in place of a tab before its labels."""
    return line[at] == _SPACE and at + 2 < len(line) and line[at + 1] == line[at + 2] == _SPACE


@kernel
def split_row(line: Bytes, separator: int, fields: Array, cells: Array) -> bool:
    """`fields` has that of each column. False if the line was cut short, or ran into the next."""
    at = 0
    for column in range(len(fields)):
        if at > len(line):
            if fields[column] != UNUSED:
                return False
            continue
        start = at
        while at < len(line) and line[at] != separator and not _has_three_spaces(line, at):
            at += 1
        is_unset = at == start or line[start] == (_DASH if at == start + 1 else _PARENTHESIS)
        if not is_unset:  # as - and (empty) are
            cells[fields[column]].start, cells[fields[column]].end = start, at
        at += 1 if at == len(line) or line[at] == separator else 3
    return at > len(line)


@kernel
def _token_end(line: Bytes, at: int, token: int) -> int:
    """A string that never ends runs past the line."""
    at += 1
    if token == _STRING:
        while at < len(line) and line[at] != _QUOTE:
            at += 2 if line[at] == _BACKSLASH else 1
        return at + 1
    while token == _BARE and at < len(line) and _TOKENS[line[at]] == _BARE:
        at += 1
    return at


@kernel
def _is_key(line: Bytes, end: int) -> bool:
    while end < len(line) and _TOKENS[line[end]] == _BLANK:
        end += 1
    return end < len(line) and _TOKENS[line[end]] == _COLON


@kernel
def split_object(line: Bytes, cells: Array) -> bool:
    """False unless it is one whole object. The cell of a list runs from its first to its last."""
    at = depth = parent = field = 0
    follows_value = False
    while at < len(line):
        token, start = _TOKENS[line[at]], at
        at = _token_end(line, at, token)
        if token == _BLANK:
            continue
        starts_value = token in (_OPENS, _STRING, _BARE)
        if (starts_value and follows_value) or (start and depth <= 0):
            return False
        follows_value = token in (_CLOSES, _STRING, _BARE)
        depth += (token == _OPENS) - (token == _CLOSES)
        is_quoted = token == _STRING
        start, end = start + is_quoted, at - is_quoted
        if is_quoted and _is_key(line, at):
            key = word_of(line[start:end], 0 if depth == 1 else parent)
            parent = key if depth == 1 else parent
            field = max(UNUSED, look_up(_FIELD_OF, key)) if depth <= 2 else UNUSED
        elif field and (is_quoted or (token == _BARE and line[start] != _NULL_INITIAL)):
            cell = cells[field]
            cell.start, cell.end = cell.start or start, min(end, len(line))
    return depth == 0
