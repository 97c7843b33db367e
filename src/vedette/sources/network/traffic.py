"""Looks at flows, from captures, an interface or flow logs."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from threading import Event

import numpy as np

from vedette.compiler.native import Entry, prepare
from vedette.console import counted, log
from vedette.errors import UsageError, VedetteError
from vedette.graph import Array
from vedette.sources.damage import Damage
from vedette.sources.inputs import Stream
from vedette.sources.labelling import Labels, joined
from vedette.sources.network.features import Describer, describe_looks
from vedette.sources.network.layout import Looks
from vedette.sources.network.meter import Meter, meter_packets
from vedette.sources.packets import (
    MAGIC_BYTES,
    Decoder,
    Frames,
    Interface,
    framing_entry,
    is_capture,
    read_frames,
)
from vedette.sources.packets.decoder import decode_frames
from vedette.sources.parallel import ahead
from vedette.sources.reading import Reading
from vedette.sources.stopping import stopped_by_signals

_BATCHES_AHEAD = 8
_QUIET_BATCHES = 4  # a second of them
_PACKETS_THAT_TAKE_TIME = 200


def are_captures(reading: Reading) -> bool:
    """Or else flow logs. The two together would count every flow twice."""
    kinds = {is_capture(stream.head(MAGIC_BYTES)): stream for stream in reading.streams}
    if len(kinds) > 1:
        raise VedetteError(
            f"{kinds[True].name} is a capture, and {kinds[False].name} is not; "
            "name either captures or flow logs"
        )
    if reading.follow and False not in kinds:
        raise UsageError("--follow is for flow logs; for packets, use -i or a pipe from tcpdump")
    return False not in kinds


def native_code(reading: Reading) -> list[Entry]:
    """What reading will need, in an order that shares out evenly between two compilers."""
    if not are_captures(reading):
        from vedette.sources.flow_logs.reader import NATIVE_CODE

        return [describe_looks, *NATIVE_CODE]
    framing = {framing_entry(stream.head(MAGIC_BYTES)): None for stream in reading.streams}
    if reading.interface:
        from vedette.sources.packets.live import check_access
        from vedette.sources.packets.ring import index_block

        check_access(Interface(reading.interface, reading.bpf))  # before the wait for a compiler
        framing[index_block] = None
    return [decode_frames, describe_looks, *framing, meter_packets]


def read_looks(
    reading: Reading,
    stop: Event,
    counts: Counter[str],
    labels: Sequence[Labels] = (),
    on_frames: Callable[[str, Frames], None] | None = None,
    bookmarks: Path | None = None,
) -> Generator[Looks]:
    """Live input gives a batch at least four times a second, empty if need be.

    A `mark` is an index into the names of its own stream's labels.
    """
    if not are_captures(reading):
        yield from _from_logs(reading, stop, counts, labels, bookmarks)
        return
    meter, decoder, damage = Meter(), Decoder(counts), Damage()
    sources: Sequence[Stream | Interface] = reading.streams
    for position, source in enumerate(sources or [Interface(reading.name, reading.bpf)]):

        def batch(flows: Array, stream: int = position) -> Looks:
            counts["flows"], counts["evicted_flows"] = meter.flows, meter.evicted
            return Looks(stream, flows, meter.clock_us)

        own, frames = labels[position] if labels else None, read_frames(source, stop, counts)
        with damage:  # one damaged capture must not hide the later ones
            yield from map(batch, _metered(source, frames, meter, decoder, own, on_frames))
        yield from map(batch, meter.add(flush=True))
        yield batch(meter.take())
        if stop.is_set():
            break
    damage.raise_if_any()


def _metered(
    source: Stream | Interface,
    batches: Iterator[Frames],
    meter: Meter,
    decoder: Decoder,
    labels: Labels | None,
    on_frames: Callable[[str, Frames], None] | None,
) -> Iterator[Array]:
    is_live = isinstance(source, Interface) or source.pipe is not None
    is_first, quiet_batches, frames_read = True, 0, 0
    for frames in batches:
        packets, marks = decoder.decode(frames), np.empty(0, np.int16)
        if on_frames:
            on_frames(source.name, frames)
        if is_first and (len(packets) or frames.now_us):
            _require_times(source.name, packets["time_us"])
            meter.start_input(int(packets["time_us"][0]) if len(packets) else frames.now_us or 0)
            is_first = False
        if labels:
            numbers = frames.first_number + packets["frame"].astype(np.int64)
            marks = labels.of(packets, numbers).astype(np.int16)
        frames_read += len(frames.index)
        # A pipe does not tell the time, so what waits on a quiet one is judged as it stands.
        quiet_batches = 0 if len(frames.index) or frames.now_us else quiet_batches + 1
        flush = quiet_batches >= _QUIET_BATCHES
        yield from meter.add(packets, marks, now_us=frames.now_us, flush=flush)
        if is_live:
            yield meter.take()
    if labels:
        labels.finish(frames_read)


def _require_times(name: str, times_us: Array) -> None:
    if len(times_us) >= _PACKETS_THAT_TAKE_TIME and not times_us.any():
        raise VedetteError(
            f"{name}: its packets have no times, and without them there are no rates"
        )


def _from_logs(
    reading: Reading,
    stop: Event,
    counts: Counter[str],
    labels: Sequence[Labels],
    bookmarks: Path | None,
) -> Iterator[Looks]:
    from vedette.sources.flow_logs.reader import Reader

    for looks in Reader(stop, counts, bookmarks).read(reading.streams, reading.follow):
        if labels:
            looks.flows["mark"] = labels[looks.stream].of(looks.flows)
        yield looks
    for own in labels:
        own.finish(0)


def with_features(batches: Generator[Looks]) -> Iterator[tuple[Looks, Array]]:
    """Metering and describing each have a thread. Which is the slower depends on the traffic."""

    def described() -> Generator[tuple[Looks, Array]]:
        describer = Describer()
        for looks in ahead(batches, _BATCHES_AHEAD):
            yield looks, describer.rows(looks.flows)

    for looks, rows in ahead(described(), _BATCHES_AHEAD):
        yield looks, rows
        if looks.when_judged:
            looks.when_judged()


def described_looks(reading: Reading, labels: Sequence[Labels]) -> Iterator[tuple[Looks, Array]]:
    """Each batch of a whole input with its rows of features.

    Marks are indices into the `joined` labels. Live input ends at Ctrl-C or SIGTERM.
    """
    prepare(*native_code(reading))
    counts, stop, together = Counter[str](), Event(), joined(labels)
    marks = [np.array([*map(together.index, own.names)], np.int16) for own in labels]
    with stopped_by_signals(stop) if reading.is_live else nullcontext():
        for looks, rows in with_features(read_looks(reading, stop, counts, labels)):
            if labels:
                looks.flows["mark"] = marks[looks.stream][looks.flows["mark"]]
            yield looks, rows
    if counts["avtp"]:
        frames = counted(counts["avtp"], "automotive frame")
        log.warning("%s: %s left out; to judge them, add -m builtin:avtp", reading.name, frames)
    for cause, count in counts.items():
        if count and cause.startswith(("malformed", "evicted", "kernel_drops")):
            log.info("%s: %s: %s", reading.name, cause.replace("_", " "), f"{count:,}")
