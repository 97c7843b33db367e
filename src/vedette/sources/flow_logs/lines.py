"""Whole lines, in blocks: from a file, a pipe, or a file that grows and is rotated."""

import codecs
import io
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event

import numpy as np

from vedette.console import log
from vedette.graph import Array
from vedette.sources.flow_logs.bookmarks import Bookmark
from vedette.sources.inputs import Stream
from vedette.sources.packets.layout import Bytes
from vedette.sources.packets.window import open_window
from vedette.sources.packing import explained

LONGEST_LINE_BYTES = 8 << 20
_BLOCK_BYTES = 1 << 20
_HEADER = b"#fields"
_LONGEST_WAIT_S = 1
_REMEMBERED_BYTES = 256


@dataclass(frozen=True)
class Lines:
    data: Bytes
    breaks: Array  # each line lies between two of them
    first_number: int
    header: bytes  # the rest of the latest `#fields` line; joined logs have several


class _Splitter:
    def __init__(self) -> None:
        self._utf_16: codecs.IncrementalDecoder | None = None
        self._is_at_start, self._half_line, self._header = True, bytearray(), b""
        self.next_number = 1

    def add(self, data: bytes) -> list[Lines]:
        """A half-written line waits for its end."""
        if self._is_at_start and data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            self._utf_16 = codecs.getincrementaldecoder("utf-16")("replace")
        if self._is_at_start and data:
            data, self._is_at_start = data.removeprefix(codecs.BOM_UTF8), False
        return self._split(self._utf_16.decode(data).encode() if self._utf_16 else data)

    def finish(self) -> list[Lines]:
        return self._split(b"\n")

    def _split(self, data: bytes) -> list[Lines]:
        # A crash, or truncating a log under its writer, leaves a run of zeros.
        data = data.replace(b"\0", b"")
        end, whole = data.rfind(b"\n") + 1, b""
        if end:
            whole = b"".join([self._half_line, memoryview(data)[:end]])
            self._half_line.clear()
        self._half_line += data[end:]
        del self._half_line[LONGEST_LINE_BYTES + 1 :]  # enough to show that it is too long
        found = []
        for part in _from_each_header(whole):
            if part.startswith(_HEADER):
                self._header = part[len(_HEADER) : part.index(b"\n")]
            text = np.frombuffer(part, np.uint8)
            breaks = np.r_[-1, np.flatnonzero(text == ord("\n"))]
            found.append(Lines(text, breaks, self.next_number, self._header))
            self.next_number += len(breaks) - 1
        return found


def _from_each_header(data: bytes) -> Iterator[bytes]:
    start = at = 0
    while (at := data.find(b"#", at + 1)) > 0:  # a search for one byte is far the fastest
        if data.startswith(b"\n" + _HEADER, at - 1):
            yield data[start:at]
            start = at
    if data:
        yield data[start:]


def read_lines(stream: Stream, stop: Event) -> Iterator[Lines | None]:
    """None says that for now there are no more, or that a pipe's have waited long enough."""
    splitter, due_s = _Splitter(), time.monotonic() + _LONGEST_WAIT_S
    with explained(stream.name), open_window(stream) as window:
        is_stopping = False
        while window.extend():
            data = window.unread.tobytes()
            window.skip(len(data))
            yield from splitter.add(data)
            if stream.pipe and (not data or time.monotonic() > due_s):
                yield None
                due_s = time.monotonic() + _LONGEST_WAIT_S
            if is_stopping:
                return
            is_stopping = stop.is_set()  # one more round takes what came before the request
    yield from splitter.finish()


class GrowingFile:
    """Reads whatever file has the name."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._start(io.FileIO(path))
        self.is_caught_up = False

    def _start(self, file: io.FileIO) -> None:
        self._file, self._splitter, self._latest = file, _Splitter(), b""
        file.seek(0)

    def close(self) -> None:
        self._file.close()

    @property
    def bookmark(self) -> Bookmark:
        return Bookmark(self._file.tell(), zlib.crc32(self._latest))

    def skip_to(self, bookmark: Bookmark) -> int | None:
        """The number of the next line; None if this is no longer the file that was marked."""
        size = min(bookmark.position, _REMEMBERED_BYTES)
        if (
            zlib.crc32(os.pread(self._file.fileno(), size, bookmark.position - size))
            != bookmark.crc
        ):
            return None
        # Reading up to it finds the header in force, and the start of a half-written line.
        while self._add(min(_BLOCK_BYTES, bookmark.position - self._file.tell()))[0]:
            pass
        return self._splitter.next_number

    def read(self) -> list[Lines]:
        """Never waits."""
        if self._was_truncated():
            log.info("%s: was truncated; reading it from its start", self.path)
            self._start(self._file)
        # Looking first means that the old file's last lines are there for the read below.
        is_replaced = self._is_replaced()
        size, lines = self._add(_BLOCK_BYTES)
        self.is_caught_up = size < _BLOCK_BYTES
        if self.is_caught_up and is_replaced:
            with suppress(OSError):  # its owner and mode may not be set yet
                following = io.FileIO(self.path)
                self._file.close()
                lines += self._splitter.finish()
                self._start(following)
                self.is_caught_up = False
        return lines

    def _add(self, most_bytes: int) -> tuple[int, list[Lines]]:
        data = self._file.read(most_bytes)
        self._latest = (self._latest + data[-_REMEMBERED_BYTES:])[-_REMEMBERED_BYTES:]
        return len(data), self._splitter.add(data)

    def _was_truncated(self) -> bool:
        """By content, since it may have grown back past the same size."""
        self._file.seek(self._file.tell() - len(self._latest))
        return self._file.read(len(self._latest)) != self._latest

    def _is_replaced(self) -> bool:
        """A writer keeps to the renamed file until it is told, so an empty one does not count."""
        with suppress(OSError):
            named = self.path.stat()
            return named.st_size > 0 and not os.path.samestat(named, os.fstat(self._file.fileno()))
        return False
