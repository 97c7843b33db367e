"""A log of live input: lines are added at once, and nothing that it held before is lost."""

import errno
import io
import os
import select
import sys
import threading
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path

from vedette.console import counted, log
from vedette.errors import VedetteError

MOST_HELD_LINES = 10_000


class AlertLog:
    """While the disk is full, lines wait in memory. Any thread may call it."""

    def __init__(self, path: Path | None, counts: Counter[str]) -> None:
        """With no path, it is standard output."""
        self._path, self._counts, self._name = path, counts, str(path or "output")
        self._lock = threading.RLock()
        self._held: deque[bytes] = deque()
        self._written_bytes = 0  # of the first line held
        self._is_failing = False
        self.is_unread = False  # a pipe whose reader has gone
        try:
            self._file = self._open()
        except OSError as error:
            raise VedetteError(f"{self._name}: cannot be written: {error.strerror}") from None

    def _open(self) -> io.FileIO:
        if self._path is None:
            return io.FileIO(sys.stdout.fileno(), "w", closefd=False)
        file = io.FileIO(self._path, "a")
        self._written_bytes = 0
        # A line that a crash cut short must not spoil the next one.
        if self._path.is_file() and _ends_mid_line(self._path):
            self._held.appendleft(b"\n")
        return file

    def write(self, line: bytes) -> None:
        with self._lock:
            if len(self._held) < MOST_HELD_LINES:
                self._held.append(line)
            else:
                self._counts["lost_alerts"] += 1
            self.reopen()
            self.retry()

    def reopen(self) -> None:
        """If the name now stands for another file, or for none."""
        with self._lock:
            if self._path is None:
                return
            with suppress(OSError):
                if os.path.samestat(self._path.stat(), os.fstat(self._file.fileno())):
                    return
            try:
                earlier, self._file = self._file, self._open()
                earlier.close()
            except OSError as error:
                log.warning(
                    "%s: cannot be reopened: %s; still writing to the earlier file",
                    *(self._name, error.strerror),
                )

    def retry(self) -> None:
        with self._lock:
            try:
                while self._held and not self.is_unread:
                    self._write_some()
            except BrokenPipeError:
                self.is_unread = True
            except OSError as error:
                if not self._is_failing:
                    log.warning(
                        "%s: cannot be written: %s; holding up to %s until it can",
                        *(self._name, error.strerror, counted(MOST_HELD_LINES, "alert")),
                    )
                self._is_failing = True
            else:
                if self._is_failing:
                    log.info("%s: can be written again", self._name)
                self._is_failing = False

    def _write_some(self) -> None:
        if (written := self._file.write(self._held[0][self._written_bytes :])) is None:
            select.select([], [self._file], [])  # someone made the pipe non-blocking
            return
        self._written_bytes += written
        if self._written_bytes == len(self._held[0]):
            self._held.popleft()
            self._written_bytes = 0

    def close(self) -> None:
        """Raises if any line is left unwritten."""
        self.retry()
        self._file.close()
        if self.is_unread and self._path is None:
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))
        if unwritten := sum(line != b"\n" for line in self._held):
            lost = counted(unwritten + self._counts["lost_alerts"], "alert")
            raise VedetteError(f"{self._name}: {lost} could not be written")


def _ends_mid_line(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:  # it is empty, or may only be written
        file.seek(-1, os.SEEK_END)
        return file.read(1) != b"\n"
    return False
