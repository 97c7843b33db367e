"""What a column's name says it holds: a time, an address, a port or the protocol.

Training drops by this and alerts are described by it, so the two cannot disagree.
"""

import re
from collections.abc import Mapping
from enum import Enum, auto

from vedette.sources.tables.table import Table, column_key


class Field(Enum):
    START_TIME = auto()
    TIME = auto()
    OTHER_TIME = auto()  # an end, or a time that is not the flow's own
    SRC_IP = auto()
    DST_IP = auto()
    OTHER_ADDRESS = auto()
    SRC_PORT = auto()
    OTHER_SRC_PORT = auto()  # after NAT, or either end's
    DST_PORT = auto()
    PROTOCOL = auto()


_LAYER = r"(ipv[46]|l[34]|ip|tcp|udp|sctp|id|flow|ws col)?"
_SOURCE = r"(s|src|source|orig|client)"
_DESTINATION = r"(d|dst|dest|destination|resp|server)"
_TRANSLATED = r"(x|xlate|nat|post nap?t)"
_IP = r"(ip(v?[46])?|(ip(v?[46])?|4|6)? addr(ess)?)( (int|integer|numeric|decimal|long|encoded))?"
_PORT = r"(transport |tcp |udp )?(port( (no|number))?|pt)"
_UNIT = r"( ((milli|micro|nano)?sec(ond)?s?|[mun]s|epoch|utc|sys up time))?"
_WHEN = r"(time( stamp)?|date|ts)"
# In these patterns a space stands for a break between words, which a name may leave out.
_NAMES = {
    Field.START_TIME: rf"s time|(flow )?start( {_WHEN})?{_UNIT}|first switched|t (first|start)"
    rf"|(bidirectional |flow |date |time )?first seen{_UNIT}|(date|time) (flow )?start",
    Field.TIME: rf"ts|(frame |ws col |event |observation |unix )?(date )?time( stamp)?{_UNIT}|date",
    Field.OTHER_TIME: rf"l time|last switched|t (last|end)|(flow|date flow) end{_UNIT}"
    rf"|(flow |src |dst )?(start|end|last|stop) {_WHEN}{_UNIT}|frame time relative"
    rf"|(system init|export|collection) time{_UNIT}",
    Field.SRC_IP: rf"{_LAYER} {_SOURCE} ({_IP}|host)|id orig h|client"
    r"|(ip(v6)? |ws col )?(src|source)",
    Field.DST_IP: rf"{_LAYER} {_DESTINATION} ({_IP}|host)|id resp h|server"
    r"|(ip(v6)? |ws col )?(dst|destination)",
    Field.OTHER_ADDRESS: rf"({_TRANSLATED} ({_SOURCE}|{_DESTINATION})|exporter|router|ip)? {_IP}"
    rf"|(bgp |ip(v[46])? )?next hop( {_IP})?|arp (src|dst) proto ipv4|eth (src|dst|addr)"
    r"|(eth )?(s|d|src|dst) oui",
    Field.SRC_PORT: rf"{_LAYER} {_SOURCE} {_PORT}|id orig p",
    Field.OTHER_SRC_PORT: rf"{_TRANSLATED} {_SOURCE} {_PORT}|(tcp|udp) port",
    Field.DST_PORT: rf"{_LAYER} {_DESTINATION} {_PORT}|dsport",
    Field.PROTOCOL: r"(ip |l4 |ws col )?proto(col)?( identifier)?",
}
# A name that only contains such a word may be a figure about it, as time_since_last_seen is.
_NAMES_UNLESS_MEASURE = {
    Field.OTHER_TIME: r"(\w+_)?(time stamp|(first|last) seen)(_\w+)?",
    Field.OTHER_ADDRESS: r"(\w+_)?[sd]?macs?( addr(ess)?)?|\w+_l2_addr|\w+_ipv[46]_address",
}
# nfdump's names are too short to trust unless one of its pairs is there.
_NFDUMP_PAIRS = (("sa", "da"), ("sp", "dp"))
_NFDUMP = {
    Field.OTHER_TIME: "te|tr",
    Field.SRC_IP: "sa",
    Field.DST_IP: "da",
    Field.OTHER_ADDRESS: "nhb?|ra|[io][sd]mc",
    Field.SRC_PORT: "sp",
    Field.DST_PORT: "dp",
    Field.PROTOCOL: "pr",
}
MEASURE = re.compile(
    r"bytes|octets|pkts|packets|duration|(^|_)(dur|count|cnt|len|length|size|volume|rate|ratio"
    r"|mean|avg|std|entropy|since|diff|delta|gap|iat|rtt|latency|option|has)(_|$)"
)
CLOCK = re.compile(
    r"time|date|epoch|clock|stamp|(^|_)(t|at|when|seen|start|end|first|last|ticks?|seq|secs?"
    r"|seconds|elapsed|offset)(_|$)"
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")


def name_words(name: str) -> str:
    """As `column_key`, with sourceTransportPort as source_transport_port."""
    return column_key(_CAMEL_HUMP.sub("_", name))


def first_match[T](patterns: Mapping[T, str], name: str) -> T | None:
    # A hump is not always a break: TimeStamp is one word, and so is iD.
    spellings = {name_words(name), column_key(name)}
    for meaning, pattern in patterns.items():
        if any(re.fullmatch(pattern.replace(" ", "_?"), words) for words in spellings):
            return meaning
    return None


def field_of(table: Table, name: str) -> Field | None:
    is_nfdump = any(all(map(table.find, pair)) for pair in _NFDUMP_PAIRS)
    return (
        first_match(_NAMES, name)
        or first_match(_NFDUMP if is_nfdump else {}, name)
        or first_match({} if MEASURE.search(name_words(name)) else _NAMES_UNLESS_MEASURE, name)
    )
