"""Reading a log that may stop short, as it does when the battery is pulled."""

from collections.abc import Iterator

from vedette.console import counted, log
from vedette.errors import VedetteError
from vedette.sources.inputs import Stream

_PIECE_BYTES = 1 << 18


def pieces(stream: Stream) -> Iterator[bytes]:
    """The bytes of the stream, up to any damage in its compression."""
    has_begun = False
    try:
        with stream.open() as file:
            while piece := getattr(file, "read1", file.read)(_PIECE_BYTES):
                has_begun = True
                yield piece
    except VedetteError as error:
        if not has_begun:
            raise
        log.warning("%s; the records before that are used", error)


def report_damage(name: str, stretches: int = 0, *, is_cut: bool = False) -> None:
    if stretches:
        log.warning("%s: skipped %s", name, counted(stretches, "damaged part"))
    if is_cut:
        log.warning("%s: is cut short; the records before the cut are used", name)
