"""MAVLink frames out of bytes: https://mavlink.io/en/guide/serialization.html

pymavlink supplies the layouts and the checksum. Its own parser builds an object for every
message, and after damage it trusts the length of the broken frame.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from vedette.errors import needs_extra
from vedette.sources.uav.recognise import MAVLINK_1, frame_bytes

_START = re.compile(rb"[\xfd\xfe]")
_SHORTEST_FRAME = 8


class Message(NamedTuple):
    name: str
    sender: tuple[int, int]  # system and component
    fields: dict[str, Any]
    stamp_us: int  # 0 on a link


def dialect() -> Any:
    """ArduPilot's, which includes the common messages."""
    with needs_extra("uav"):
        from pymavlink.dialects.v20 import ardupilotmega
    return ardupilotmega


class Parser:
    """Takes bytes in pieces of any size, and gives the messages named in `wanted`."""

    def __init__(self, wanted: Collection[str], stamp_bytes: int = 0) -> None:
        self._dialect, self._wanted, self._stamp_bytes = dialect(), wanted, stamp_bytes
        self._rest, self._is_lost, self.is_cut = b"", False, False
        self.frames = self.damaged = 0

    def finish(self) -> Iterator[Message]:
        """What waits for more bytes is a cut, unless whole frames lie in it."""
        self.is_cut, frames = bool(self._rest) and not self._is_lost, self.frames
        damaged = self.damaged
        yield from self.parse(b"", is_last=True)
        if self.frames > frames:
            self.is_cut = False
        else:
            self.damaged = damaged

    def parse(self, piece: bytes, *, is_last: bool = False) -> Iterator[Message]:
        data, gap = self._rest + piece, self._stamp_bytes
        layouts, checksum = self._dialect.mavlink_map, self._dialect.x25crc
        at = gap
        while at + _SHORTEST_FRAME <= len(data):
            if not (found := _START.search(data, at)):
                at = len(data)
                self._lose()
                break
            if found.start() > at:
                at = found.start()
                self._lose()
                continue
            end = at + frame_bytes(data, at)
            if end > len(data):
                if not is_last:
                    break
                at += 1  # the length may be what is damaged
                continue
            if data[at] == MAVLINK_1:
                id_, sender, body = data[at + 5], at + 3, at + 6
            else:
                id_, sender, body = (
                    int.from_bytes(data[at + 7 : at + 10], "little"),
                    at + 5,
                    at + 10,
                )
            tail, layout = body + data[at + 1], layouts.get(id_)
            if layout is None or (
                checksum(data[at + 1 : tail] + bytes([layout.crc_extra])).crc
                != data[tail] | data[tail + 1] << 8
            ):
                # Another dialect's frame cannot be checked, but the next one shows its length.
                if layout is None and not self._is_lost and _START.match(data, end + gap):
                    at = end + gap
                else:
                    at += 1
                    self._lose()
                continue
            self.frames += 1
            self._is_lost = False
            if layout.msgname in self._wanted:
                # MAVLink 2 leaves out trailing zeros, and MAVLink 1 the later fields.
                values = layout.unpacker.unpack_from(data[body:tail].ljust(256, b"\0"))
                yield Message(
                    layout.msgname,
                    (data[sender], data[sender + 1]),
                    dict(zip(layout.ordered_fieldnames, values, strict=False)),
                    int.from_bytes(data[at - gap : at]),
                )
            at = end + gap
        self._rest = data[at - gap :]

    def _lose(self) -> None:
        self.damaged += not self._is_lost
        self._is_lost = True
