"""A pipe can be read only once, yet its start must be seen before its reader is chosen."""

import io
import select
import shutil
import tempfile
from functools import cached_property
from pathlib import Path
from typing import IO, Any

QUIET_WAIT_S = 0.25


class Pipe:
    def __init__(self, source: Path | int) -> None:
        # Unbuffered, so that select sees all that is unread, and a blocked read holds no lock.
        self.source = io.FileIO(source, closefd=isinstance(source, Path))
        self.start = bytearray()

    def preview(self) -> IO[bytes]:
        """From the start. What is read is kept for the next reader."""
        return io.BufferedReader(_Reader(self, keeps=True, waits=True))

    def drain(self, *, waits: bool) -> io.RawIOBase:
        """From the start, for the last time. Unless it `waits`, a quiet pipe reads as None."""
        return _Reader(self, keeps=False, waits=waits)

    def open_copy(self) -> IO[bytes]:
        return Path(self._copy.name).open("rb")

    @cached_property
    def _copy(self) -> IO[bytes]:
        """A private file, which lasts as long as this object."""
        copy = tempfile.NamedTemporaryFile(prefix="vedette-")  # noqa: SIM115
        copy.write(self.start)
        shutil.copyfileobj(self.source, copy)
        copy.flush()
        return copy

    @property
    def is_copied(self) -> bool:
        return "_copy" in vars(self)


class _Reader(io.RawIOBase):
    def __init__(self, pipe: Pipe, *, keeps: bool, waits: bool) -> None:
        self.pipe, self.keeps, self.waits, self.at = pipe, keeps, waits, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        view, source = memoryview(buffer).cast("B"), self.pipe.source
        data = bytes(self.pipe.start[self.at : self.at + len(view)])
        if not data:
            if not self.waits and not select.select([source], [], [], QUIET_WAIT_S)[0]:
                return None
            data = source.read(len(view))
            self.pipe.start += data if self.keeps else b""
        view[: len(data)] = data
        self.at += len(data)
        return len(data)
