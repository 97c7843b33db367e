"""Compressed bytes: known by their start, and unpacked only so far."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from typing import IO, Any

from vedette.errors import VedetteError

Decompressor = Callable[[IO[bytes]], Any]
_DECOMPRESSORS: dict[bytes, Decompressor] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
_DAMAGE = (
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    zipfile.BadZipFile,
    gzip.BadGzipFile,
)
# Captures and tables shrink 3 to 100 times.
_MAX_EXPANSION, _ALWAYS_ALLOWED_BYTES = 1_000, 2**30
_SKIP_BYTES = 2**20


def decompressor_of(file: IO[bytes]) -> Decompressor | None:
    magic = file.read(max(map(len, _DECOMPRESSORS)))
    return next((d for prefix, d in _DECOMPRESSORS.items() if magic.startswith(prefix)), None)


def check_expansion(name: str, packed_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(_ALWAYS_ALLOWED_BYTES, packed_bytes * _MAX_EXPANSION):
        raise VedetteError(
            f"{name}: unpacks to over 1 GB and over {_MAX_EXPANSION:,} times its size, which is "
            "the limit; if that is as it should be, unpack it first"
        )


class Bounded(io.RawIOBase):
    """A decompressor's output, with its place shown to `check` after each read."""

    def __init__(self, file: io.BufferedIOBase, check: Callable[[int], None]) -> None:
        self._file, self._check = file, check

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._file.readinto1(buffer)
        self._check(self._file.tell())
        return size

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        while whence == io.SEEK_END and self.read(_SKIP_BYTES):
            pass
        return self._file.seek(offset, whence)


@contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise VedetteError(f"{name}: is damaged or cut short: {error}") from None
    except OSError as error:
        raise VedetteError(f"{name}: cannot be read: {error.strerror or error}") from None
