"""Flight logs of any format to samples."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from vedette.console import listing, log, silenced
from vedette.errors import VedetteError
from vedette.sources.inputs import Stream
from vedette.sources.uav import recognise
from vedette.sources.uav.mavlink import Parser
from vedette.sources.uav.pieces import pieces, report_damage
from vedette.sources.uav.px4 import FIELDS, Topic, reports_of
from vedette.sources.uav.samples import Sampler, Samples
from vedette.sources.uav.telemetry import MESSAGES, Vehicles
from vedette.sources.uav.ulog import read_ulog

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
        with silenced():  # any damage is reported when the log is read
            head = next(pieces(stream))[: recognise.HEAD_BYTES]
        if head.startswith(recognise.ULOG_MAGIC):
            logs.append(_px4_log(stream.name, stream, partial(read_ulog, stream)))
        elif recognise.is_telemetry(stream.name, head):
            samples = partial(_telemetry_samples, stream, recognise.stamp_bytes(head))
            logs.append(Log(stream.name, stream, samples))
        elif magic := next(filter(head.startswith, recognise.UNREAD), None):
            logs.append(Log(stream.name, stream, partial(_refuse, stream.name, magic)))
        elif found := recognise.topic_file(stream.name, head):
            name, topic, instance = found
            tables[name][topic][instance] = stream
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


def read_logs(logs: Sequence[Log]) -> Iterator[tuple[Log, Samples]]:
    """A log that gives nothing is an error only if no other gives anything."""
    faults, has_samples = [], False
    for entry in logs:
        samples, has_fix = None, False
        try:
            for samples in entry.samples():
                has_samples, has_fix = True, has_fix or samples.has_a_fix
                yield entry, samples
        except VedetteError as error:
            faults.append(str(error))
            continue
        if samples is None:
            faults.append(
                f"{entry.name}: has no GPS reports (vehicle_gps_position, sensor_gps or "
                "GPS_RAW_INT), so there is nothing to judge"
            )
        elif not has_fix:
            faults.append(f"{entry.name}: never has a 3D fix: a blocked sky, or jamming all along")
    for fault in faults if has_samples else faults[1:]:
        log.warning("%s", fault)
    if not has_samples:
        raise VedetteError(faults[0])


def _px4_log(name: str, stream: Stream, topics: ReadTopics) -> Log:
    def samples() -> Iterator[Samples]:
        if reports := reports_of(topics(FIELDS)):
            yield from Sampler(name).samples(reports)

    return Log(name, stream, samples, topics)


def _read_tables(streams: Mapping[str, Stream], wanted: Wanted) -> dict[str, Topic]:
    from vedette.sources.uav.topic_files import read_topic

    topics = {}
    for name in filter(streams.__contains__, wanted):
        try:
            topics[name] = read_topic(streams[name], wanted[name])
        except VedetteError as error:
            if name in recognise.GPS_TOPICS:
                raise
            log.warning("%s; its signals are taken as missing", error)
    return topics


def _refuse(name: str, magic: bytes) -> Iterator[Samples]:
    raise VedetteError(f"{name}: is {recognise.UNREAD[magic]}")


def _telemetry_samples(stream: Stream, stamp_bytes: int) -> Iterator[Samples]:
    parser, vehicles = Parser(MESSAGES, stamp_bytes), Vehicles(stream.name)
    for piece in pieces(stream):
        yield from vehicles.samples(parser.parse(piece))
    yield from vehicles.samples(parser.finish())
    report_damage(stream.name, parser.damaged, is_cut=parser.is_cut)
