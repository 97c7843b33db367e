"""Which kinds an input can be read as, the likeliest first."""

import re

from vedette.sources.inputs import Stream
from vedette.sources.reading import Reading

TABLE, NETWORK, AVTP, UAV = "table", "network", "avtp", "uav"
DESCRIPTIONS = {
    TABLE: "a table",
    NETWORK: "network traffic",
    AVTP: "automotive Ethernet",
    UAV: "flight data",
}
_CAPTURE_MAGIC = re.compile(rb"(?s)..\xb2\xa1|\xa1\xb2..|\n\r\r\n")
_TELEMETRY_LINK = re.compile(r"(?i)udp(in)?:.*|/.*|com\d+([:,]\d+)?")

Kinds = tuple[str, ...]


def kinds_of(reading: Reading, wanted: str | None) -> list[tuple[str, Kinds]]:
    """For each input. With a kind `wanted`, no more is read than it takes to rule that out."""
    if reading.interface:
        is_link = _TELEMETRY_LINK.fullmatch(reading.interface)
        return [(reading.name, (UAV,) if is_link else (NETWORK, AVTP))]
    return [(s.name, _of_stream(s, wanted)) for s in reading.streams] or [(reading.name, (TABLE,))]


def _of_stream(stream: Stream, wanted: str | None) -> Kinds:
    if _CAPTURE_MAGIC.match(stream.head(4)):
        return NETWORK, AVTP
    # The reader of the wanted kind knows best what is wrong with a file that is not of it.
    return (wanted or TABLE,)
