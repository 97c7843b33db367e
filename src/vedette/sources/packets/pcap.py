"""The pcap format: https://www.ietf.org/archive/id/draft-ietf-opsawg-pcap-04.html"""

import struct
from typing import NamedTuple

import numpy as np

from vedette.compiler.native import entry
from vedette.sources.packets.framing import LONGEST_FRAME_BYTES, DamageError, word
from vedette.sources.packets.layout import FRAME, Bytes, Records


class _Variant(NamedTuple):
    big_endian: bool
    nanoseconds: bool
    record_bytes: int


_MICROSECONDS, _NANOSECONDS, _KUZNETZOV = 0xA1B2C3D4, 0xA1B23C4D, 0xA1B2CD34
MAGICS = {
    struct.pack(order + "I", magic): _Variant(
        order == ">", magic == _NANOSECONDS, 24 if magic == _KUZNETZOV else 16
    )
    for magic in (_MICROSECONDS, _NANOSECONDS, _KUZNETZOV)
    for order in "<>"
}
_HEADER_BYTES, _LINK_TYPE_AT = 24, 20
_FRACTION_AT, _CAPTURED_AT, _WIRE_AT = 4, 8, 12
_LINK_TYPE = 0xFFFF  # the other bits describe the frame check sequence


@entry(np.uint8, FRAME, int, int, int, int)
def index_records(
    data: Bytes,
    frames: Records,
    link_type: int,
    big_endian: int,
    nanoseconds: int,
    record_bytes: int,
) -> int:
    """Stops before a record that is incomplete or is none."""
    at = count = 0
    while count < len(frames) and at + record_bytes <= len(data):
        seconds = word(data, at, big_endian)
        captured = word(data, at + _CAPTURED_AT, big_endian)
        wire = max(word(data, at + _WIRE_AT, big_endian), captured)
        if wire > LONGEST_FRAME_BYTES or at + record_bytes + captured > len(data):
            break
        if wire == 0 and (seconds == 0 or seconds >> 16 == _MICROSECONDS >> 16):
            break  # a run of zeros, or the header of a file that was joined on
        fraction = word(data, at + _FRACTION_AT, big_endian)
        frame = frames[count]
        frame.time_us = seconds * 1_000_000 + (fraction // 1000 if nanoseconds else fraction)
        frame.offset = at + record_bytes
        frame.captured_bytes, frame.wire_bytes, frame.link_type = captured, wire, link_type
        at += record_bytes + captured
        count += 1
    return count


class Pcap:
    may_add_link_types = False

    def __init__(self) -> None:
        self.link_types: set[int] = set()
        self._settings: tuple[int, _Variant] | None = None

    def index(self, data: Bytes, frames: Records) -> tuple[int, int]:
        if self._settings and (
            count := index_records(data, frames, self._settings[0], *self._settings[1])
        ):
            last = frames[count - 1]
            return count, int(last["offset"] + last["captured_bytes"])
        head = data[:_HEADER_BYTES].tobytes()
        if variant := MAGICS.get(head[:4]):
            if len(head) < _HEADER_BYTES:
                return 0, 0
            link_type = word(data, _LINK_TYPE_AT, variant.big_endian) & _LINK_TYPE
            self.link_types.add(link_type)
            self._settings = link_type, variant
            return 0, _HEADER_BYTES
        assert self._settings
        variant = self._settings[1]
        if len(head) >= variant.record_bytes:
            stated = max(word(data, at, variant.big_endian) for at in (_CAPTURED_AT, _WIRE_AT))
            if not 0 < stated <= LONGEST_FRAME_BYTES:
                limit = f", over the limit of {LONGEST_FRAME_BYTES >> 20} MiB" * bool(stated)
                raise DamageError(f"a packet's length is given as {stated:,} bytes{limit}")
        return 0, 0
