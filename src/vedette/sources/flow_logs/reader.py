"""Logs in turn, on one clock; then those that are followed, side by side."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event

import numpy as np

from vedette.console import listing, log
from vedette.errors import VedetteError
from vedette.graph import Array
from vedette.sources.damage import Damage
from vedette.sources.flow_logs import parse
from vedette.sources.flow_logs.bookmarks import Bookmarks
from vedette.sources.flow_logs.lines import LONGEST_LINE_BYTES, GrowingFile, Lines, read_lines
from vedette.sources.flow_logs.looks import looks_of, write_looks
from vedette.sources.flow_logs.order import Sorter
from vedette.sources.flow_logs.recognise import is_flow_log
from vedette.sources.inputs import Stream
from vedette.sources.network.layout import FLOW, SECOND_US, Looks

NATIVE_CODE = parse.parse_lines, write_looks
_POLL_S = 0.2
_MOST_BLOCKS_AFTER_STOP = 16
_UNRELATED_GAP_US = 86_400 * SECOND_US
_LONGEST_EXPIRY_US = 1200 * SECOND_US  # twice the longest timeout in Suricata's stock settings
_USUAL_NAME = re.compile(r"(conn|eve)\b")
_CAUSES = {
    parse.TOO_LONG: f"is over the limit of {LONGEST_LINE_BYTES >> 20} MiB",
    parse.BAD_FORM: "is not a whole record of Zeek's or Suricata's",
}


@dataclass
class _Log:
    position: int  # among the inputs
    stream: Stream
    has_bad_lines: bool = False


def _flow_logs_among(streams: Sequence[Stream], follow: bool) -> list[_Log]:
    def is_yet_to_start(stream: Stream) -> bool:
        is_meant = len(streams) == 1 or _USUAL_NAME.match(Path(stream.name).name)
        return bool(follow and is_meant and stream.path and _holds_no_record(stream))

    wanted = [is_flow_log(stream) or is_yet_to_start(stream) for stream in streams]
    others = [stream.name for stream, is_log in zip(streams, wanted, strict=True) if not is_log]
    if not any(wanted):
        raise VedetteError(f"{listing(others, 3)}: is not a Zeek conn log or a Suricata EVE log")
    if others:
        log.info("Not flow logs, so not read: %s", listing(others))
    return [_Log(at, stream) for at, stream in enumerate(streams) if wanted[at]]


def _holds_no_record(stream: Stream) -> bool:
    *whole, _ = stream.head(8192).split(b"\n")
    return all(line.startswith(b"#") and not line.startswith(b"#fields") for line in whole)


class Reader:
    """Streams that are not flow logs are passed over. Quiet live input gives empty batches."""

    def __init__(self, stop: Event, counts: Counter[str], bookmarks: Path | None = None) -> None:
        self._stop, self._counts = stop, counts
        self._bookmarks = Bookmarks(bookmarks) if bookmarks else None
        self._parser, self._sorter = parse.Parser(), Sorter()
        self._flows, self._complaint = 0, ""
        self._offset_us = 0  # from a log's time to the clock
        self._clock_us, self._heard_s = 0, time.monotonic()
        self._is_new_input = False

    def read(self, streams: Sequence[Stream], follow: bool) -> Iterator[Looks]:
        logs, damage = _flow_logs_among(streams, follow), Damage()
        growing = [(each, path) for each in logs if follow and (path := each.stream.path)]
        for source in logs:
            if not (follow and source.stream.path) and not (self._stop.is_set() and self._flows):
                self._is_new_input = True
                with damage:  # one damaged log must not hide the later ones
                    for lines in read_lines(source.stream, self._stop):
                        yield from self._take(source, [lines]) if lines else self._flush(source)
                yield from self._flush(source)
        damage.raise_if_any()
        if growing:
            self._is_new_input = True
            yield from self._follow(growing)
        elif not self._flows and not self._stop.is_set():
            if self._complaint:
                raise VedetteError(f"{self._complaint}, and no line holds a flow")
            log.warning("%s: holds no flows", listing((each.stream.name for each in logs), 3))

    def _follow(self, logs: Sequence[tuple[_Log, Path]]) -> Iterator[Looks]:
        with ExitStack() as held:
            files = [(each, held.enter_context(closing(self._resume(path)))) for each, path in logs]
            log.info("Watching %s; Ctrl-C stops", listing(path for _, path in logs))
            while True:
                is_stopping = self._stop.is_set()  # one more round takes what came before it
                for source, file in files:
                    yield from self._catch_up(source, file)
                    yield self._pause(source, file, is_last=is_stopping)
                if is_stopping:
                    return
                time.sleep(_POLL_S)

    def _resume(self, path: Path) -> GrowingFile:
        file, bookmarks = GrowingFile(path), self._bookmarks
        if bookmarks and (mark := bookmarks.of(path)) and (line := file.skip_to(mark)):
            log.info(
                "%s: going on from line %s; to read it all again, delete %s",
                *(path, f"{line:,}", bookmarks.path),
            )
        return file

    def _catch_up(self, source: _Log, file: GrowingFile) -> Iterator[Looks]:
        blocks_after_stop = 0
        while blocks_after_stop < _MOST_BLOCKS_AFTER_STOP:
            yield from self._take(source, file.read())
            if file.is_caught_up:
                break
            blocks_after_stop += self._stop.is_set()
        yield from self._batches(source, self._sorter.flush())

    def _pause(self, source: _Log, file: GrowingFile, *, is_last: bool) -> Looks:
        """A log that has gone quiet no longer tells the time, yet its incidents must end."""
        quiet_us = round((time.monotonic() - self._heard_s) * SECOND_US)
        marks = self._bookmarks
        mark = partial(marks.move, file.path, file.bookmark, is_last) if marks else None
        return Looks(source.position, np.empty(0, FLOW), self._clock_us + quiet_us, mark)

    def _take(self, source: _Log, blocks: Iterable[Lines]) -> Iterator[Looks]:
        for lines in blocks:
            for first_line, outcomes, flows in self._parser.parse(lines):
                self._count(source, first_line, outcomes)
                looks = looks_of(flows, self._flows + 1)
                self._flows += len(flows)
                yield from self._batches(source, self._sorter.add(looks))

    def _count(self, source: _Log, first_line: int, outcomes: Array) -> None:
        sizes = np.bincount(outcomes, minlength=parse.OTHER_EVENT + 1).tolist()
        self._counts.update(flows=sizes[parse.IS_FLOW], other_events=sizes[parse.OTHER_EVENT])
        faults = {
            f"malformed_log_{name}": n for name, n in zip(parse.FAULTS, sizes, strict=False) if n
        }
        self._counts.update(faults)
        if faults and not source.has_bad_lines:
            source.has_bad_lines, at = True, int(np.argmax(outcomes < len(parse.FAULTS)))
            cause = _CAUSES.get(outcomes[at]) or f"has an unreadable {parse.FAULTS[outcomes[at]]}"
            self._complaint = f"{source.stream.name}, line {first_line + at:,}: {cause}"
            log.warning("%s; bad lines are skipped", self._complaint)

    def _flush(self, source: _Log) -> Iterator[Looks]:
        yield from self._batches(source, self._sorter.flush())
        yield Looks(source.position, np.empty(0, FLOW), self._clock_us)

    def _batches(self, source: _Log, due: Iterable[Array]) -> Iterator[Looks]:
        for looks in map(self._on_clock, due):
            self._heard_s = time.monotonic()
            yield Looks(source.position, looks, self._clock_us)

    def _on_clock(self, looks: Array) -> Array:
        """Late looks count for little, so time that runs back is taken for a later day's.

        A new log does that if it lies mostly before the end of the last one. Within a log, it takes
        more than expiry can explain: a clock that was set back, or one line dated far ahead.
        """
        if self._is_new_input:
            time_us, slack_us = self._sorter.typical_clock_us, SECOND_US
        else:
            time_us, slack_us = self._sorter.last_clock_us, _LONGEST_EXPIRY_US
        if time_us + self._offset_us < self._clock_us - slack_us:
            self._offset_us = self._clock_us + _UNRELATED_GAP_US - int(looks["look_clock_us"][0])
        self._is_new_input = False
        looks["look_clock_us"] += self._offset_us
        looks["last_clock_us"] += self._offset_us
        self._clock_us = max(self._clock_us, int(looks["look_clock_us"][-1]))
        return looks
