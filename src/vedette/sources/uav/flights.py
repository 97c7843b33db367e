"""Any flight input to samples."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from threading import Event

from vedette.console import listing, log
from vedette.errors import VedetteError
from vedette.sources.inputs import Stream
from vedette.sources.uav import recognise
from vedette.sources.uav.link import listen
from vedette.sources.uav.mavlink import Parser, dialect
from vedette.sources.uav.pieces import pieces, report_damage
from vedette.sources.uav.px4 import FIELDS, Topic, reports_of
from vedette.sources.uav.samples import Sampler, Samples
from vedette.sources.uav.telemetry import MESSAGES, Vehicles
from vedette.sources.uav.ulog import read_ulog

_MOST_SENDERS = 256

Wanted = Mapping[str, Collection[str] | None]  # for each topic, the fields needed; None for all
ReadTopics = Callable[[Wanted], dict[str, Topic]]


@dataclass(frozen=True)
class Log:
    """One file, or the tables that were made from one."""

    name: str
    stream: Stream  # the file, or the table of GPS reports
    samples: Callable[[], Iterator[Samples]]
    topics: ReadTopics | None = None  # of a PX4 log


def find_logs(streams: Sequence[Stream]) -> list[Log]:
    logs, others = [], []
    tables: dict[str, dict[str, dict[int, Stream]]] = defaultdict(lambda: defaultdict(dict))
    for stream in streams:
        head = _head(stream)
        if head.startswith(recognise.ULOG_MAGIC):
            logs.append(_px4_log(stream.name, stream, partial(read_ulog, stream)))
        elif recognise.is_telemetry(head):
            gap = recognise.STAMP_BYTES * recognise.is_stamped(head)
            logs.append(Log(stream.name, stream, partial(_telemetry_samples, stream, gap)))
        elif found := recognise.topic_file(stream.name, head):
            tables[found[0]][found[1]][found[2]] = stream
        else:
            others.append(stream.name)
    originals = {entry.name.rpartition(".ulg")[0] for entry in logs}
    for name, instances in tables.items():
        topics = {topic: by_instance[min(by_instance)] for topic, by_instance in instances.items()}
        gps = next(topics[t] for t in (*recognise.GPS_TOPICS, *topics) if t in topics)
        if name not in originals:
            logs.append(_px4_log(name or gps.name, gps, partial(_read_tables, topics)))
    if not logs:
        raise VedetteError(
            f"{listing(others, 3)}: is not a ULog file, a telemetry log or a table from ulog2csv"
        )
    if strays := [name for name in others if not name.startswith(tuple(tables))]:
        log.info("Not flight logs, so not read: %s", listing(strays, 5))
    return logs


def _head(stream: Stream) -> bytes:
    head = b""
    for piece in pieces(stream):
        if len(head := head + piece) >= recognise.HEAD_BYTES:
            break
    return head[: recognise.HEAD_BYTES]


def read_logs(logs: Sequence[Log]) -> Iterator[tuple[Log, Samples]]:
    """A log without GPS is an error only if no other has any."""
    without_gps = []
    for entry in logs:
        samples = None
        for samples in entry.samples():
            yield entry, samples
        if samples is None:
            without_gps.append(entry.name)
    message = (
        f"{listing(without_gps, 5)}: has no GPS reports "
        "(vehicle_gps_position, sensor_gps or GPS_RAW_INT), so there is nothing to judge"
    )
    if len(without_gps) == len(logs):
        raise VedetteError(message)
    if without_gps:
        log.warning("%s", message)


def _px4_log(name: str, stream: Stream, topics: ReadTopics) -> Log:
    def samples() -> Iterator[Samples]:
        if reports := reports_of(topics(FIELDS)):
            yield from Sampler(name).samples(reports)

    return Log(name, stream, samples, topics)


def _read_tables(streams: Mapping[str, Stream], wanted: Wanted) -> dict[str, Topic]:
    from vedette.sources.uav.topic_files import read_topic

    return {name: read_topic(streams[name], wanted[name]) for name in wanted if name in streams}


def _telemetry_samples(stream: Stream, stamp_bytes: int) -> Iterator[Samples]:
    parser, vehicles = Parser(MESSAGES, stamp_bytes), Vehicles(stream.name)
    for piece in pieces(stream):
        yield from vehicles.samples(parser.parse(piece))
    yield from vehicles.samples(parser.finish())
    report_damage(stream.name, parser.damaged, is_cut=parser.is_cut)


def read_link(interface: str, stop: Event) -> Iterator[list[Samples]]:
    """Several times a second, the samples that have come, if any."""
    dialect()  # a missing library shows before anything is heard
    vehicles = Vehicles(interface)
    # A frame may span datagrams, so each sender has a parser of its own.
    parser_of = lru_cache(_MOST_SENDERS)(lambda sender: Parser(MESSAGES))
    with listen(interface) as receive:
        is_last = False
        while not is_last:
            is_last = stop.is_set()
            messages = (m for sender, data in receive() for m in parser_of(sender).parse(data))
            yield list(vehicles.samples(messages, time.time()))
    if not vehicles.rows:
        log.warning("%s: no GPS report (GPS_RAW_INT) was heard", interface)
