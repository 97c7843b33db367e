"""Logs in turn, on one clock; then those that are followed, side by side."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from threading import Event

import numpy as np

from vedette.console import listing, log
from vedette.errors import VedetteError
from vedette.graph import Array
from vedette.sources.flow_logs.lines import GrowingFile, Lines, read_lines
from vedette.sources.flow_logs.looks import looks_of
from vedette.sources.flow_logs.order import Sorter
from vedette.sources.flow_logs.parse import Parsed, Parser
from vedette.sources.flow_logs.recognise import is_flow_log
from vedette.sources.inputs import Stream
from vedette.sources.network.layout import FLOW, SECOND_US
from vedette.sources.parallel import in_parallel

_POLL_S = 0.2
_FLOWS_AT_ONCE = 4096  # their looks then fit in the cache
_MOST_BLOCKS_AFTER_STOP = 2
_UNRELATED_GAP_US = 86_400 * SECOND_US
_LONGEST_EXPIRY_US = 1200 * SECOND_US  # twice the longest timeout in Suricata's stock settings
_USUAL_NAME = re.compile(r"(conn|eve)\b")
_NOT_A_RECORD = "is not a whole record of Zeek's or Suricata's"

Batches = Iterator[tuple[str, Array]]


def _flow_logs_among(streams: Sequence[Stream], follow: bool) -> list[Stream]:
    def is_yet_to_start(stream: Stream) -> bool:
        is_meant = len(streams) == 1 or _USUAL_NAME.match(Path(stream.name).name)
        return bool(follow and is_meant and stream.path and _holds_no_record(stream))

    wanted = [is_flow_log(stream) or is_yet_to_start(stream) for stream in streams]
    others = [stream.name for stream, is_log in zip(streams, wanted, strict=True) if not is_log]
    if not any(wanted):
        raise VedetteError(f"{listing(others, 3)}: is not a Zeek conn log or a Suricata EVE log")
    if others:
        log.info("Not flow logs, so not read: %s", listing(others))
    return [stream for stream, is_log in zip(streams, wanted, strict=True) if is_log]


def _holds_no_record(stream: Stream) -> bool:
    *whole, _ = stream.head(8192).split(b"\n")
    return all(line.startswith(b"#") and not line.startswith(b"#fields") for line in whole)


class _Log:
    def __init__(self, name: str) -> None:
        self.name, self.parser, self.has_bad_lines = name, Parser(), False


class Reader:
    def __init__(self, stop: Event, counts: Counter[str]) -> None:
        self._stop, self._counts, self._sorter = stop, counts, Sorter()
        self._flows, self._complaint = 0, ""
        self._offset_us = 0  # from a log's time to the clock
        self._clock_us = 0
        self._is_new_input = False

    def read(self, streams: Sequence[Stream], follow: bool) -> Batches:
        logs = _flow_logs_among(streams, follow)
        growing = [stream.path for stream in logs if follow and stream.path]
        for stream in logs:
            if not (follow and stream.path) and not (self._stop.is_set() and self._flows):
                self._is_new_input = True
                yield from self._read_once(stream)
        if growing:
            self._is_new_input = True
            yield from self._follow(growing)
        elif not self._flows and not self._stop.is_set():
            if self._complaint:
                raise VedetteError(f"{self._complaint}, and no line holds a flow")
            log.warning("%s: holds no flows", listing((stream.name for stream in logs), 3))

    def _read_once(self, stream: Stream) -> Batches:
        source, damage = _Log(stream.name), list[VedetteError]()

        def blocks() -> Iterator[Lines]:
            try:
                yield from read_lines(stream, self._stop)
            except VedetteError as error:  # what came before it still counts
                damage.append(error)

        if stream.pipe:
            for lines in blocks():
                yield from self._take(source, (job() for job in source.parser.jobs(lines)))
                if lines.is_caught_up:
                    yield from self._flush(source)
        else:
            jobs = (job for lines in blocks() for job in source.parser.jobs(lines))
            yield from self._take(source, in_parallel(jobs))
        yield from self._flush(source)
        if damage:
            raise damage[0]

    def _follow(self, paths: Sequence[Path]) -> Batches:
        with ExitStack() as files:
            logs = [(_Log(str(p)), files.enter_context(closing(GrowingFile(p)))) for p in paths]
            while True:
                is_stopping = self._stop.is_set()  # one more round takes what came before it
                for source, file in logs:
                    yield from self._catch_up(source, file)
                if is_stopping:
                    return
                time.sleep(_POLL_S)

    def _catch_up(self, source: _Log, file: GrowingFile) -> Batches:
        blocks_after_stop = 0
        while blocks_after_stop < _MOST_BLOCKS_AFTER_STOP:
            lines = file.read()
            yield from self._take(source, (job() for job in source.parser.jobs(lines)))
            if lines.is_caught_up:
                break
            blocks_after_stop += self._stop.is_set()
        yield from self._flush(source)

    def _take(self, source: _Log, results: Iterable[Parsed]) -> Batches:
        for parsed in results:
            self._counts["other_events"] += parsed.other_events
            self._counts.update(f"malformed_log_{fault}" for _, fault in parsed.bad_lines)
            if parsed.bad_lines and not source.has_bad_lines:
                source.has_bad_lines, (line, fault) = True, parsed.bad_lines[0]
                cause = _NOT_A_RECORD if fault == "form" else f"has an unreadable {fault}"
                self._complaint = f"{source.name}, line {line:,}: {cause}"
                log.warning("%s; bad lines are skipped", self._complaint)
            for flows in () if parsed.flows is None else parsed.flows.iter_slices(_FLOWS_AT_ONCE):
                looks = looks_of(flows, self._flows + 1)
                self._flows += len(flows)
                self._counts["flows"] += len(flows)
                yield from ((source.name, self._on_clock(due)) for due in self._sorter.add(looks))

    def _flush(self, source: _Log) -> Batches:
        """There is always a batch, if only an empty one."""
        batches = map(self._on_clock, self._sorter.flush())
        yield source.name, next(batches, np.empty(0, FLOW))
        yield from ((source.name, looks) for looks in batches)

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
