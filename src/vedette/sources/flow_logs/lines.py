"""Whole lines in UTF-8, in blocks: from a file, a pipe, or a file that grows and is rotated."""

import io
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event

import webencodings

from vedette.console import log
from vedette.errors import VedetteError
from vedette.sources.inputs import Stream
from vedette.sources.tables.formats.base import MAX_LINE_BYTES

BLOCK_BYTES = 8 << 20
_PIECE_BYTES = 256 << 10  # small enough that little is lost where a compressed file is cut short
_LONGEST_WAIT_S = 1
_REMEMBERED_BYTES = 256


@dataclass(frozen=True)
class Lines:
    data: bytes
    first_number: int
    is_caught_up: bool = False  # for now, there are no more


class _Splitter:
    def __init__(self) -> None:
        self._decoder = webencodings.IncrementalDecoder("utf-8")
        self._pending, self._next_number = bytearray(), 1

    @property
    def is_full(self) -> bool:
        return len(self._pending) >= BLOCK_BYTES

    def add(self, data: bytes) -> None:
        # A crash, or truncating a log under its writer, leaves a run of zeros.
        self._pending += self._decoder.decode(data).replace("\0", "").encode()

    def take(self, *, is_caught_up: bool = False, is_last: bool = False) -> Lines:
        """A half-written line waits for its end, unless it is the last."""
        if is_last:
            self._pending += self._decoder.decode(b"", final=True).encode()
        end = len(self._pending) if is_last else self._pending.rfind(b"\n") + 1
        lines = Lines(bytes(self._pending[:end]), self._next_number, is_caught_up)
        del self._pending[:end]
        if len(self._pending) > MAX_LINE_BYTES:
            self._pending[:] = b"?"  # it will be counted as bad, and need not be kept
        self._next_number += lines.data.count(b"\n")
        return lines


def read_lines(stream: Stream, stop: Event) -> Iterator[Lines]:
    splitter, due_s = _Splitter(), time.monotonic() + _LONGEST_WAIT_S
    try:
        with stream.open_once() as file:
            read = getattr(file, "read1", file.read)
            while (data := read(_PIECE_BYTES)) != b"":
                splitter.add(data or b"")
                is_caught_up = bool(stream.pipe) and (data is None or time.monotonic() > due_s)
                if is_caught_up or splitter.is_full:
                    is_stopping = stop.is_set()
                    yield splitter.take(is_caught_up=is_caught_up)
                    if is_stopping:
                        return
                    due_s = time.monotonic() + _LONGEST_WAIT_S
    except VedetteError:
        yield splitter.take()
        raise
    yield splitter.take(is_last=True)


class GrowingFile:
    """Reads whatever file has the name, from its start."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, io.FileIO(path)
        self._splitter, self._latest = _Splitter(), b""

    def close(self) -> None:
        self._file.close()

    def read(self) -> Lines:
        """Never waits."""
        if self._was_truncated():
            log.info("%s: was truncated; reading it from its start", self._path)
            self._file.seek(0)
            self._splitter, self._latest = _Splitter(), b""
        # Looking first means that the old file's last lines are there for the read below.
        is_replaced = self._is_replaced()
        data = self._file.read(BLOCK_BYTES)
        self._splitter.add(data)
        self._latest = (self._latest + data[-_REMEMBERED_BYTES:])[-_REMEMBERED_BYTES:]
        is_at_end = len(data) < BLOCK_BYTES
        if is_at_end and is_replaced:
            with suppress(OSError):  # its owner and mode may not be set yet
                earlier, self._file = self._file, io.FileIO(self._path)
                earlier.close()
                splitter, self._splitter, self._latest = self._splitter, _Splitter(), b""
                return splitter.take(is_last=True)
        return self._splitter.take(is_caught_up=is_at_end)

    def _was_truncated(self) -> bool:
        """By content, since it may have grown back past the same size."""
        self._file.seek(self._file.tell() - len(self._latest))
        return self._file.read(len(self._latest)) != self._latest

    def _is_replaced(self) -> bool:
        """A writer keeps to the renamed file until it is told, so an empty one does not count."""
        with suppress(OSError):
            named = self._path.stat()
            return named.st_size > 0 and not os.path.samestat(named, os.fstat(self._file.fileno()))
        return False
