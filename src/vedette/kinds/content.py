"""Which kinds an input can be read as, the likeliest first."""

from contextlib import suppress
from pathlib import Path, PurePath

from vedette.console import silenced
from vedette.errors import VedetteError
from vedette.sources.inputs import Stream, open_streams
from vedette.sources.packets import MAGIC_BYTES, is_capture
from vedette.sources.reading import Reading
from vedette.sources.uav import recognise as flights

TABLE, NETWORK, AVTP, UAV = "table", "network", "avtp", "uav"
DESCRIPTIONS = {
    TABLE: "a table",
    NETWORK: "network traffic",
    AVTP: "automotive Ethernet",
    UAV: "flight data",
}
CAPTURE, _FLIGHT_TABLE, _FLOW_LOG = (NETWORK, AVTP), (UAV, TABLE), (NETWORK, TABLE)
_PEEK_BYTES, _AVTP_ETHER_TYPE, _MORE_THAN_BY_CHANCE = 1 << 18, b"\x22\xf0", 16

Kinds = tuple[str, ...]


def kinds_of(reading: Reading, wanted: str | None) -> list[tuple[str, Kinds]]:
    """For each input. With a kind `wanted`, no more is read than it takes to rule that out."""
    if reading.interface:
        return [(reading.name, (UAV,) if flights.is_link(reading.interface) else CAPTURE)]
    if reading.follow and wanted in (None, NETWORK):  # a log may still be empty
        return [(reading.name, _FLOW_LOG)]
    found = [(stream.name, _of_stream(stream, wanted)) for stream in reading.streams]
    # Flight logs and Zeek's come in folders with many other files, which their readers pass over.
    for kinds in _FLIGHT_TABLE, (UAV,), _FLOW_LOG:
        if any(own == kinds for _, own in found):
            found = [(name, kinds if own == (TABLE,) else own) for name, own in found]
    return found or [(reading.name, (TABLE,))]


def _of_stream(stream: Stream, wanted: str | None) -> Kinds:
    if is_capture(stream.head(MAGIC_BYTES)):
        return CAPTURE
    if wanted in (None, NETWORK):
        from vedette.sources.flow_logs import is_flow_log

        if is_flow_log(stream):
            return _FLOW_LOG
    if wanted != UAV and not (wanted and stream.pipe):
        head = stream.head(flights.HEAD_BYTES)
        if flights.is_flight_log(PurePath(stream.name).name, head):
            return _FLIGHT_TABLE if flights.topic_file(PurePath(stream.name).name, head) else (UAV,)
    # The reader of the wanted kind knows best what is wrong with a file that is not of it.
    return (UAV,) if wanted == UAV else (TABLE,)


def is_recording(path: Path) -> bool:
    """A capture or a flight log, which could not be made again."""
    with silenced(), suppress(VedetteError):
        streams = open_streams([path]) if path.is_file() else ()
        return any(_of_stream(stream, None) in (CAPTURE, (UAV,)) for stream in streams)
    return False


def is_automotive(reading: Reading) -> bool:
    """By the start of the first capture."""
    from vedette.sources.avtp import holds_avtp

    if not reading.streams:
        return False
    first = reading.streams[0]
    # A pipe must be copied to be read twice, and one of ordinary traffic may run for days.
    if first.pipe and first.head(_PEEK_BYTES).count(_AVTP_ETHER_TYPE) < _MORE_THAN_BY_CHANCE:
        return False
    # Whatever is wrong with the capture is said when it is read for good.
    with first.open(), silenced(), suppress(VedetteError):
        return holds_avtp(first)
    return False
