"""Frames from a capture file or pipe, and what to say when it is not all that it should be."""

from collections import Counter
from collections.abc import Iterator
from threading import Event

import numpy as np

from vedette.compiler.native import Entry
from vedette.console import counted, log
from vedette.errors import VedetteError
from vedette.sources.inputs import Stream
from vedette.sources.packets import pcap, pcapng
from vedette.sources.packets.framing import DamageError, Format
from vedette.sources.packets.layout import BATCH_FRAMES, FRAME, Frames
from vedette.sources.packets.links import LINK_LAYERS
from vedette.sources.packets.window import Window, open_window

MAGIC_BYTES = 4
_BUSES = {
    **dict.fromkeys((187, 201, 251, 254, 256), "Bluetooth"),
    **dict.fromkeys((189, 220, 249), "USB"),
    227: "CAN",
    231: "D-Bus",
    253: "Linux netlink",
}


def is_capture(head: bytes) -> bool:
    return head[:MAGIC_BYTES] in (*pcap.MAGICS, pcapng.MAGIC)


def framing_entry(head: bytes) -> Entry:
    """The native code that a capture with this start needs, for compiling it beside other code."""
    return pcapng.index_blocks if head.startswith(pcapng.MAGIC) else pcap.index_records


class _Capture:
    def __init__(self, name: str, window: Window) -> None:
        self._name, self._window = name, window
        self._format: Format | None = None
        self._index = np.zeros(BATCH_FRAMES, FRAME)
        self._checked_link_types: set[int] = set()
        self.frames = 0

    def batches(self) -> Iterator[Frames]:
        """All whole frames in the window. There is always a batch, if only an empty one."""
        window, before = self._window, self.frames
        if not self._format and len(window.unread) >= MAGIC_BYTES:
            self._format = self._recognise()
        while self._format:
            try:
                count, used_bytes = self._format.index(window.unread, self._index)
            except DamageError as damage:
                raise VedetteError(f"{self._name}: is damaged {self._place()}: {damage}") from None
            if not used_bytes:
                break
            self._check_link_types(self._format)
            if count:
                yield Frames(window.unread[:used_bytes], self._index[:count], self.frames)
            self.frames += count
            window.skip(used_bytes)
        if self.frames == before:
            yield Frames(window.unread[:0], self._index[:0], self.frames)

    def finish(self, *, cut: bool, counts: Counter[str]) -> None:
        if not self._format and not cut:
            if not len(self._window.unread):
                raise VedetteError(f"{self._name}: is empty")
            self._recognise()
        if not self._window.position:
            raise VedetteError(f"{self._name}: is cut short inside its header")
        if cut or len(self._window.unread):
            counts["cut_captures"] += 1
            log.warning("%s: is cut short %s; what came before was read", self._name, self._place())
        elif not self.frames:
            log.warning("%s: holds no packets", self._name)
        if self.frames:
            self._require_known_link_type()

    def _place(self) -> str:
        return f"at byte {self._window.position:,}, after {counted(self.frames, 'packet')}"

    def _recognise(self) -> Format:
        head = self._window.unread[:MAGIC_BYTES].tobytes()
        if not is_capture(head):
            raise VedetteError(
                f"{self._name}: is not a pcap or pcapng capture: it starts with {head.hex(' ')}"
            )
        return pcapng.Pcapng() if head == pcapng.MAGIC else pcap.Pcap()

    def _check_link_types(self, form: Format) -> None:
        if len(form.link_types) == len(self._checked_link_types):
            return
        new = form.link_types - self._checked_link_types
        self._checked_link_types |= new
        if not form.may_add_link_types:
            self._require_known_link_type()
        for link_type in new - LINK_LAYERS.keys():
            why = f"is {_BUSES[link_type]}, not IP" if link_type in _BUSES else "is not supported"
            log.warning("%s: link type %d %s; its packets are skipped", self._name, link_type, why)

    def _require_known_link_type(self) -> None:
        if self._checked_link_types.isdisjoint([*LINK_LAYERS, *_BUSES]):
            raise VedetteError(
                f"{self._name}: link type {min(self._checked_link_types)} is not supported; "
                "capture on an Ethernet, Wi-Fi, PPP, loopback or raw IP interface"
            )


def read_capture(stream: Stream, stop: Event, counts: Counter[str]) -> Iterator[Frames]:
    with open_window(stream) as window:
        capture, cut = _Capture(stream.name, window), False
        try:
            stopping = False
            while window.extend():
                yield from capture.batches()
                if stopping:
                    return
                stopping = stop.is_set()  # one more round takes what came before the request
        except EOFError:
            cut = True
        capture.finish(cut=cut, counts=counts)
