"""From what the user names (files, folders, archives, `-`) to streams of plain bytes."""

import io
import re
import sys
import weakref
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from os import PathLike
from pathlib import Path, PurePath
from typing import IO, Any

from vedette.console import listing, log
from vedette.errors import VedetteError
from vedette.sources.packing import (
    Bounded,
    Decompressor,
    check_expansion,
    decompressor_of,
    explained,
)
from vedette.sources.pipes import Pipe

STANDARD_INPUT = "-"
LABELS_SUFFIX = ".labels.csv"
PACKING = re.compile(r"\.(gz|bz2|xz|zst)$")
ZIP_MAGIC = b"PK\x03\x04"
_TAR_MAGIC, _TAR_MAGIC_AT = (b"ustar\x00", b"ustar  \x00"), 257
_KEPT_HEAD_BYTES = 512
_TABLE = re.compile(r"\.(csv|tsv|txt|arff|parquet|xlsx)(\.\w+)?$", re.IGNORECASE)
_HIDDEN = re.compile(r"\..*|~\$.*|__MACOSX|thumbs\.db|desktop\.ini", re.IGNORECASE)
_NOT_DATA = re.compile(
    r"(read_?me|licen[cs]e|source|notes|changelog)(\.txt)?"
    r"|.*\.(md|rst|pdf|docx?|html?|png|jpe?g|py|ipynb|sh|vdt|onnx|[ch]|md5|sha256)"
    r"|.*nb15_(features|gt|list_events)\.csv.*",  # the notes that come with UNSW-NB15
    re.IGNORECASE,
)


Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass(eq=False)
class Stream:
    """Bytes that can be read more than once, until `open_once` is called."""

    name: str
    open_stored: Opener
    file: Path | None = None  # if it is a regular file, compressed or not
    pipe: Pipe | None = None  # `open` copies this to disk first; `head` and `open_once` do not
    stored_bytes: int = 0  # where that is known
    reached_bytes: int = 0  # of a file's stored bytes, by its latest read
    _head: bytes = b""

    @property
    def path(self) -> Path | None:
        """The regular file that holds these very bytes, if there is one."""
        return self.file if self.file and not self._decompressor else None

    def open(self) -> AbstractContextManager[IO[bytes]]:
        return self._unpacked(self.open_stored)

    def open_once(self) -> AbstractContextManager[IO[bytes]]:
        """Bytes from a pipe come as they arrive, and a read of a quiet, plain pipe gives None."""
        if not self.pipe or self.pipe.is_copied:
            return self.open()
        if self._decompressor:
            return self._unpacked(partial(io.BufferedReader, self.pipe.drain(waits=True)))
        return self._unpacked(partial(self.pipe.drain, waits=False))  # type: ignore[arg-type]

    def head(self, size: int) -> bytes:
        if size <= len(self._head):
            return self._head[:size]
        with self._unpacked(self._open_start) as file:
            head = file.read(size)
        self._head = head[:_KEPT_HEAD_BYTES]
        return head

    def _open_start(self) -> AbstractContextManager[IO[bytes]]:
        return self.pipe.preview() if self.pipe and not self.pipe.is_copied else self.open_stored()

    @cached_property
    def _decompressor(self) -> Decompressor | None:
        with explained(self.name), self._open_start() as file:
            return decompressor_of(file)

    @contextmanager
    def _unpacked(self, opener: Opener) -> Iterator[IO[bytes]]:
        decompress = self._decompressor
        with explained(self.name), ExitStack() as files:
            file = files.enter_context(opener())
            if decompress:
                file = files.enter_context(decompress(file))
            if decompress and self.stored_bytes:  # a pipe may be endless anyway
                check = partial(check_expansion, self.name, self.stored_bytes)
                file = io.BufferedReader(Bounded(file, check))  # type: ignore[arg-type]
            yield file


class _Watched(io.FileIO):
    """Tells its stream how far it has been read."""

    def __init__(self, path: Path, stream: Stream) -> None:
        super().__init__(path)
        self._stream = stream

    def readinto(self, buffer: Any, /) -> int | None:
        size = super().readinto(buffer)
        self._stream.reached_bytes = self.tell()
        return size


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
        if str(path) == STANDARD_INPUT:
            stream = _of_pipe("standard input", Pipe(sys.stdin.fileno()))
        else:
            stream = _of_file(path) if path.is_file() else _of_pipe(str(path), Pipe(path))
        if stream.file and stream.head(_KEPT_HEAD_BYTES).startswith(_TAR_MAGIC, _TAR_MAGIC_AT):
            raise VedetteError(f"{path}: is a tar archive; unpack it, and name the folder")
        yield from _members(stream) if stream.head(len(ZIP_MAGIC)) == ZIP_MAGIC else [stream]


def _of_pipe(name: str, pipe: Pipe) -> Stream:
    return Stream(name, pipe.open_copy, pipe=pipe)


def _of_file(path: Path) -> Stream:
    def open_stored() -> IO[bytes]:
        return io.BufferedReader(_Watched(path, stream))

    stream = Stream(str(path), open_stored, path, stored_bytes=path.stat().st_size)
    return stream


@lru_cache(1)
def _archive(stream: Stream) -> zipfile.ZipFile:
    """The latest stays open: reading its directory again for each member would be quadratic."""
    with explained(stream.name), ExitStack() as files:
        archive = zipfile.ZipFile(files.enter_context(stream.open()))
        weakref.finalize(archive, files.pop_all().close)
    return archive


def _members(stream: Stream) -> list[Stream]:
    entries = _archive(stream).infolist()
    packed_bytes = stream.stored_bytes or sum(entry.compress_size for entry in entries)
    check_expansion(stream.name, packed_bytes, sum(entry.file_size for entry in entries))
    files = {PurePath(entry.filename): entry for entry in entries if not entry.is_dir()}
    if PurePath("xl/workbook.xml") in files:
        _archive.cache_clear()
        return [stream]

    def open_member(name: str) -> IO[bytes]:
        try:
            return _archive(stream).open(name)
        except RuntimeError as error:  # a password, or an unknown compression method
            raise VedetteError(f"{stream.name}/{name}: cannot be read: {error}") from None

    return [
        Stream(
            f"{stream.name}/{path}",
            partial(open_member, files[path].filename),
            stored_bytes=files[path].compress_size,
        )
        for path in _data_files(stream.name, files, quiet=False)
    ]
