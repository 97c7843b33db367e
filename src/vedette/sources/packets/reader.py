"""One way in to frames, wherever they come from."""

from collections import Counter
from collections.abc import Iterator
from threading import Event

from vedette.sources.inputs import Stream
from vedette.sources.packets.files import read_capture
from vedette.sources.packets.layout import Frames, Interface


def read_frames(source: Stream | Interface, stop: Event, counts: Counter[str]) -> Iterator[Frames]:
    """Batches until the end, or until `stop` is set. A quiet pipe or interface gives empty ones."""
    if isinstance(source, Interface):
        from vedette.sources.packets.live import read_live

        batches = read_live(source, stop, counts)
    else:
        batches = read_capture(source, stop, counts)
    for frames in batches:
        counts["packets"] += len(frames.index)
        yield frames
