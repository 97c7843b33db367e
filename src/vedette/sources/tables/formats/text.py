"""Text files as blocks of whole lines in UTF-8."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO

import webencodings

from vedette.errors import VedetteError
from vedette.sources.inputs import Stream
from vedette.sources.tables.formats.base import BLOCK_BYTES, MAX_LINE_BYTES

_HEAD_BYTES = 64 << 10
_HEAD_LINES = 30


@dataclass(frozen=True)
class Text:
    stream: Stream
    head: list[str]  # the first lines, without their ends
    encoding: str | None  # None if the bytes can go to the parser as they are

    @classmethod
    def of(cls, stream: Stream) -> Text:
        size = _HEAD_BYTES
        while True:
            data = stream.head(size)
            text, encoding = webencodings.decode(data, "utf-8")
            lines = io.StringIO(text, newline=None).read().split("\n")
            # An ARFF header can be long, and the rows after it are needed too.
            rows = sum(not line.startswith(("@", "%", "#")) for line in lines if line.strip())
            if len(data) < size or rows > _HEAD_LINES or size > 4 * MAX_LINE_BYTES:
                break
            size *= 4
        if max(map(len, lines)) > MAX_LINE_BYTES:
            raise _too_long(stream.name)
        as_is = encoding.name == "utf-8" and "\r" not in text.rstrip("\r").replace("\r\n", "")
        lines = lines if len(data) < size else lines[:-1]
        return cls(stream, lines, None if as_is else encoding.codec_info.name)

    def without_head(self) -> Text:
        """What a table keeps: the heads of thousands of files would add up."""
        return replace(self, head=[])

    @contextmanager
    def _open(self) -> Iterator[IO[bytes] | IO[str]]:
        with self.stream.open() as file:
            yield io.TextIOWrapper(file, self.encoding, "replace") if self.encoding else file

    def blocks(self, skip_lines: int = 0, quote: str | None = None) -> Iterator[bytes]:
        """A block does not end inside quotes, unless they stay open for longer than a line may."""
        with self._open() as file:

            def utf8(data: bytes | str) -> bytes:
                return data if isinstance(data, bytes) else data.encode()

            def line() -> bytes:
                if len(rest := file.readline(MAX_LINE_BYTES + 1)) > MAX_LINE_BYTES:
                    raise _too_long(self.stream.name)
                return utf8(rest)

            for _ in range(skip_lines):
                line()
            mark = quote.encode() if quote else None
            while data := utf8(file.read(BLOCK_BYTES)):
                parts, added = [data, line()], 0
                if mark and any(mark in part for part in parts):
                    quotes = sum(part.count(mark) for part in parts)
                    while quotes % 2 and added < MAX_LINE_BYTES and (more := line()):
                        parts.append(more)
                        quotes, added = quotes + more.count(mark), added + len(more)
                block = b"".join(parts).removeprefix("\ufeff".encode())
                self._check_lines(block)
                yield block

    def _check_lines(self, block: bytes) -> None:
        start = 0
        while len(block) - start > MAX_LINE_BYTES:
            if not (start := block.rfind(b"\n", start, start + MAX_LINE_BYTES + 1) + 1):
                raise _too_long(self.stream.name)

    def lines_before(self, block: int, skip_lines: int = 0, quote: str | None = None) -> int:
        """Counted only when an error needs it."""
        earlier = zip(range(block), self.blocks(skip_lines, quote), strict=False)
        return skip_lines + sum(data.count(b"\n") for _, data in earlier)


def _too_long(name: str) -> VedetteError:
    return VedetteError(
        f"{name}: a line is over the limit of {MAX_LINE_BYTES >> 20} MB; shorten or remove it"
    )
