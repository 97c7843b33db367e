"""MAVLink frames out of bytes: https://mavlink.io/en/guide/serialization.html

pymavlink supplies the layouts. Its own parser builds an object for every message and every
checksum, and after damage it trusts the length of the broken frame.
"""

import re
from binascii import crc_hqx
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from vedette.errors import needs_extra
from vedette.sources.uav.recognise import MAVLINK_1, SIGNED, frame_bytes

_START = re.compile(rb"[\xfd\xfe]")
_SHORTEST_FRAME, _LONGEST_PAYLOAD = 8, 255
# MAVLink's checksum is the one that binascii has, with the bits of each byte in reverse order.
_REVERSED_BITS = [int(f"{byte:08b}"[::-1], 2).to_bytes() for byte in range(256)]
_REVERSING = b"".join(_REVERSED_BITS)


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
    """Takes bytes in pieces of any size, and gives the messages named in `wanted`.

    Only a frame whose checksum is right is stepped over. Any other is searched for the next one.
    """

    def __init__(self, wanted: Collection[str], stamp_bytes: int = 0) -> None:
        self._layouts, self._wanted, self._stamp_bytes = dialect().mavlink_map, wanted, stamp_bytes
        self._rest = b""
        self._due = stamp_bytes  # where the next frame should start, counted from `_rest`
        self.damaged, self.is_cut = 0, False

    def finish(self) -> Iterator[Message]:
        """What waits for more bytes is a cut, unless whole frames lie in it."""
        yield from self.parse(b"", is_last=True)
        if left_over := len(self._rest) + self._stamp_bytes - self._due:
            self.is_cut |= left_over <= self._stamp_bytes
            self.damaged += not self.is_cut

    def parse(self, piece: bytes, *, is_last: bool = False) -> Iterator[Message]:
        data, at, gap, due = self._rest + piece, self._stamp_bytes, self._stamp_bytes, self._due
        layouts, mirror = self._layouts, data.translate(_REVERSING)
        while found := _START.search(data, at):
            at = found.start()
            if at + _SHORTEST_FRAME > len(data) or (end := at + frame_bytes(data, at)) > len(data):
                if not is_last:
                    break
                self.is_cut |= at == due
                at += 1  # the length may be what is damaged
                continue
            if data[at] == MAVLINK_1:
                layout, sender, body = layouts.get(data[at + 5]), at + 3, at + 6
            else:
                sender, body = at + 5, at + 10
                id_ = int.from_bytes(data[at + 7 : body], "little")
                layout = None if data[at + 2] & ~SIGNED else layouts.get(id_)  # an unknown flag
            tail, is_wanted = body + data[at + 1], layout and layout.msgname in self._wanted
            # The checksum also covers a byte of the layout's. A sound frame leaves no remainder.
            if layout is None or crc_hqx(
                mirror[at + 1 : tail] + _REVERSED_BITS[layout.crc_extra] + mirror[tail : tail + 2],
                0xFFFF,
            ):
                # Another dialect's message is no damage, even under an id that this one uses.
                if at == due and not is_wanted:
                    due = end + gap
                at += 1
                continue
            self.damaged, self.is_cut = self.damaged + (at != due), False
            if is_wanted:
                # MAVLink 2 leaves out trailing zeros, and MAVLink 1 the later fields.
                values = layout.unpacker.unpack_from(data[body:tail].ljust(_LONGEST_PAYLOAD, b"\0"))
                yield Message(
                    layout.msgname,
                    (data[sender], data[sender + 1]),
                    dict(zip(layout.ordered_fieldnames, values, strict=False)),
                    int.from_bytes(data[at - gap : at]),
                )
            at = due = end + gap
        else:
            at = max(at, len(data))
        self._rest, self._due = data[at - gap :], due - (at - gap)
