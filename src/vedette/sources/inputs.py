"""From what the user names (files, folders, archives, `-`) to streams of plain bytes."""

import bz2
import gzip
import io
import lzma
import re
import sys
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path, PurePath
from typing import IO, Any

from vedette.console import listing, log
from vedette.errors import VedetteError
from vedette.sources.pipes import Pipe

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

STANDARD_INPUT = "-"
LABELS_SUFFIX = ".labels.csv"
PACKING = re.compile(r"\.(gz|bz2|xz|zst)$")
ZIP_MAGIC = b"PK\x03\x04"
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
_MAGIC_BYTES = max(map(len, _DECOMPRESSORS))
_DAMAGE = (
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    zipfile.BadZipFile,
    gzip.BadGzipFile,
)
_TABLE = re.compile(r"\.(csv|tsv|txt|arff|parquet|xlsx)(\.\w+)?$", re.IGNORECASE)
_HIDDEN = re.compile(r"\..*|~\$.*|__MACOSX|thumbs\.db|desktop\.ini", re.IGNORECASE)
_NOT_DATA = re.compile(
    r"(read_?me|licen[cs]e|source|notes|changelog)(\.txt)?"
    r"|.*\.(md|rst|pdf|docx?|html?|png|jpe?g|py|ipynb|sh|vdt|onnx|[ch]|md5|sha256)"
    r"|.*nb15_(features|gt|list_events)\.csv.*",  # the notes that come with UNSW-NB15
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Stream:
    """Bytes that can be read more than once, until `open_once` is called."""

    name: str
    open_stored: Callable[[], AbstractContextManager[IO[bytes]]]
    file: Path | None = None  # if it is a regular file, compressed or not
    pipe: Pipe | None = None  # `open` copies this to disk first; `head` and `open_once` do not

    @property
    def path(self) -> Path | None:
        """The regular file that holds these very bytes, if there is one."""
        return self.file if self.file and not self._decompressor() else None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self._unpacked(self.open_stored) as file:
            yield file

    @contextmanager
    def open_once(self) -> Iterator[IO[bytes]]:
        """Bytes from a pipe come as they arrive, and a read of a quiet, plain pipe gives None."""
        if not self.pipe or self.pipe.is_copied:
            opener = self.open_stored
        elif self._decompressor():
            opener = partial(io.BufferedReader, self.pipe.drain(waits=True))
        else:
            opener = partial(self.pipe.drain, waits=False)  # type: ignore[assignment]
        with self._unpacked(opener) as file:
            yield file

    def head(self, size: int) -> bytes:
        with self._unpacked(self._open_start) as file:
            return file.read(size)

    def _open_start(self) -> AbstractContextManager[IO[bytes]]:
        return self.pipe.preview() if self.pipe and not self.pipe.is_copied else self.open_stored()

    def _decompressor(self) -> Callable[[IO[bytes]], Any] | None:
        with _explained(self.name), self._open_start() as file:
            magic = file.read(_MAGIC_BYTES)
        return next((d for prefix, d in _DECOMPRESSORS.items() if magic.startswith(prefix)), None)

    @contextmanager
    def _unpacked(
        self, opener: Callable[[], AbstractContextManager[IO[bytes]]]
    ) -> Iterator[IO[bytes]]:
        decompress = self._decompressor() or nullcontext
        with _explained(self.name), opener() as stored, decompress(stored) as file:
            yield file


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise VedetteError(f"{name}: is damaged or cut short: {error}") from None
    except OSError as error:
        raise VedetteError(f"{name}: cannot be read: {error.strerror or error}") from None


def in_memory(name: str, data: bytes) -> Stream:
    return Stream(name, partial(io.BytesIO, data))


def find_files(inputs: Iterable[str | PathLike[str]], *, quiet: bool = True) -> list[Path]:
    """The files named, and those under the folders named, in order.

    Only whoever goes on to read them should say what was passed over, so that it is said once.
    """
    files = []
    for path in map(Path, inputs):
        if path.is_dir():
            found = (file.relative_to(path) for file in path.rglob("*") if file.is_file())
            files += [path / file for file in _data_files(str(path), found, quiet=quiet)]
        elif path.exists() or str(path) == STANDARD_INPUT:
            files.append(path)
        else:
            raise VedetteError(f"{path}: no such file or folder")
    beside = {path for file in files if not _TABLE.search(file.name) for path in label_files(file)}
    return [file for file in files if file not in beside]


def label_files(file: Path) -> tuple[Path, Path]:
    """Where its labels may lie. It may have been compressed since they were written."""
    return Path(f"{file}{LABELS_SUFFIX}"), Path(PACKING.sub("", str(file)) + LABELS_SUFFIX)


def _data_files(container: str, paths: Iterable[PurePath], *, quiet: bool) -> list[PurePath]:
    visible = [path for path in paths if not any(map(_HIDDEN.fullmatch, path.parts))]
    skipped = [path for path in visible if _NOT_DATA.fullmatch(path.name)]
    if skipped and not quiet:
        log.info("%s: not read as data: %s", container, listing(skipped))
    if not (data := set(visible) - set(skipped)):
        only = f", only {listing(skipped)}" if skipped else ""
        raise VedetteError(f"{container}: holds no data files{only}")

    def part_2_before_part_10(path: PurePath) -> tuple[str, str]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)), str(path)

    return sorted(data, key=part_2_before_part_10)


def open_streams(files: Iterable[Path]) -> Iterator[Stream]:
    for path in files:
        if path.is_file() and str(path) != STANDARD_INPUT:
            stream = Stream(str(path), partial(_open_binary, path), path)
        else:
            is_standard = str(path) == STANDARD_INPUT
            pipe = Pipe(sys.stdin.fileno() if is_standard else path)
            stream = Stream(
                "standard input" if is_standard else str(path), pipe.open_copy, None, pipe
            )
        yield from _members(stream) if stream.head(len(ZIP_MAGIC)) == ZIP_MAGIC else [stream]


def _open_binary(path: Path) -> IO[bytes]:
    return path.open("rb")


@lru_cache(1)
def _archive(stream: Stream) -> zipfile.ZipFile:
    """The latest stays open: reading its directory again for each member would be quadratic."""
    with _explained(stream.name), ExitStack() as files:
        archive = zipfile.ZipFile(files.enter_context(stream.open()))
        weakref.finalize(archive, files.pop_all().close)
    return archive


def _members(stream: Stream) -> list[Stream]:
    entries = _archive(stream).infolist()
    names = {PurePath(entry.filename): entry.filename for entry in entries if not entry.is_dir()}
    if PurePath("xl/workbook.xml") in names:
        _archive.cache_clear()
        return [stream]

    def open_member(name: str) -> IO[bytes]:
        try:
            return _archive(stream).open(name)
        except RuntimeError as error:  # a password, or an unknown compression method
            raise VedetteError(f"{stream.name}/{name}: cannot be read: {error}") from None

    return [
        Stream(f"{stream.name}/{path}", partial(open_member, names[path]))
        for path in _data_files(stream.name, names, quiet=False)
    ]
