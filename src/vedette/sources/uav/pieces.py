"""Reading a log that may stop short, as it does when the battery is pulled."""

from collections.abc import Iterator

from vedette.console import counted, log
from vedette.errors import VedetteError
from vedette.sources.inputs import Stream

_PIECE_BYTES = 1 << 18


def pieces(stream: Stream) -> Iterator[bytes]:
    """The bytes of the stream, up to any damage in its compression."""
    held, has_begun = b"", False
    try:
        with stream.open() as file:
            # A decompressor gives a little at a time, and a larger read loses that at an error.
            while more := getattr(file, "read1", file.read)(_PIECE_BYTES):
                held, has_begun = held + more, True
                if len(held) >= _PIECE_BYTES:
                    yield held
                    held = b""
    except VedetteError as error:
        if not has_begun:
            raise
        log.warning("%s; the records before that are used", error)
    yield held


def report_damage(name: str, stretches: int = 0, *, is_cut: bool = False) -> None:
    if stretches:
        log.warning("%s: skipped %s", name, counted(stretches, "damaged part"))
    if is_cut:
        log.warning("%s: is cut short; the records before the cut are used", name)
