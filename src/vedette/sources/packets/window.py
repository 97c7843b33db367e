"""A stream's bytes, a buffer at a time.

Files are read and not mapped: a mapped file that shrinks kills the process.
"""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np

from vedette.sources.inputs import Stream
from vedette.sources.packets.layout import Bytes

# Writes into a buffer and says how much: 0 at the end, or None if nothing has come yet.
Fill = Callable[[memoryview], int | None]

_BUFFER_BYTES = 1 << 20
_CHUNK_BYTES, _CHUNKS_AHEAD = 1 << 18, 32
_WAIT_S = 0.1


class Window:
    def __init__(self, fill: Fill) -> None:
        self._fill = fill
        self._buffer = np.empty(_BUFFER_BYTES, np.uint8)
        self.unread: Bytes = self._buffer[:0]
        self.position = 0  # of `unread` in the stream

    def skip(self, size_bytes: int) -> None:
        self.unread = self.unread[size_bytes:]
        self.position += size_bytes

    def extend(self) -> bool:
        """Add what is to be had, which may be nothing yet. False at the end of the stream."""
        kept = len(self.unread)
        if kept == len(self._buffer):
            self._buffer = np.empty(2 * kept, np.uint8)
        self._buffer[:kept] = self.unread
        added = self._fill(self._buffer.data[kept:])
        self.unread = self._buffer[: kept + (added or 0)]
        return added != 0


class _Pump:
    """Reads on its own thread, so that a quiet pipe holds nobody up and decompression overlaps.

    The thread opens and closes the stream too, since a blocked read cannot be interrupted.
    """

    def __init__(self, stream: Stream) -> None:
        self._chunks: queue.Queue[bytes | Exception] = queue.Queue(_CHUNKS_AHEAD)
        self._rest = memoryview(b"")
        self._ending: bytes | Exception | None = None
        self._abandoned = False
        threading.Thread(target=self._run, args=[stream], daemon=True).start()

    def _run(self, stream: Stream) -> None:
        ending: bytes | Exception = b""
        try:
            with stream.open_once() as file:
                # A buffered `read` waits for a whole chunk, and loses it if the stream is cut.
                read = getattr(file, "read1", file.read)
                try:
                    while not self._abandoned and (chunk := read(_CHUNK_BYTES)) != b"":
                        if chunk:
                            self._chunks.put(chunk)
                except EOFError as error:
                    ending = error
        except Exception as error:
            ending = error
        self._chunks.put(ending)

    def fill(self, buffer: memoryview) -> int | None:
        filled, deadline = 0, time.monotonic() + _WAIT_S
        with suppress(queue.Empty):
            while filled < len(buffer) and self._ending is None:
                if not self._rest:
                    if (wait_s := deadline - time.monotonic()) <= 0:
                        break
                    chunk = self._chunks.get(timeout=wait_s)
                    if isinstance(chunk, Exception) or not chunk:
                        self._ending = chunk
                        break
                    self._rest = memoryview(chunk)
                size = min(len(self._rest), len(buffer) - filled)
                buffer[filled : filled + size] = self._rest[:size]
                self._rest, filled = self._rest[size:], filled + size
        if not filled and isinstance(self._ending, Exception):
            raise self._ending
        return filled or (None if self._ending is None else 0)

    def abandon(self) -> None:
        self._abandoned = True
        with suppress(queue.Empty):
            while True:
                self._chunks.get_nowait()


@contextmanager
def open_window(stream: Stream) -> Iterator[Window]:
    """Extending it raises EOFError where a compressed stream is cut short."""
    if stream.path:
        with stream.open() as file:
            yield Window(file.readinto)  # type: ignore[attr-defined]
        return
    pump = _Pump(stream)
    try:
        yield Window(pump.fill)
    finally:
        pump.abandon()
