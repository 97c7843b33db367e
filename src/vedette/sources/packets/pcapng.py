"""The pcapng format: https://www.ietf.org/archive/id/draft-ietf-opsawg-pcapng-02.html

Native code takes the runs of packets. The rare blocks that describe them are read in Python.
"""

import struct
from collections.abc import Iterator

import numpy as np

from vedette.compiler.native import entry, kernel
from vedette.sources.packets.framing import LONGEST_FRAME_BYTES, DamageError, word
from vedette.sources.packets.layout import FRAME, Bytes, Record, Records

MAGIC = b"\n\r\r\n"

_INTERFACE = np.dtype(
    [("link_type", "i8"), ("snap_bytes", "i8"), ("ticks_per_s", "u8"), ("offset_s", "f8")]
)
_PROGRESS = np.dtype([("used_bytes", "i8"), ("time_us", "i8"), ("fault", "i8")])
_SECTION, _DESCRIPTION, _OBSOLETE_PACKET, _SIMPLE_PACKET, _ENHANCED_PACKET = 0x0A0D0D0A, 1, 2, 3, 6
_BYTE_ORDERS = {b"\x1a\x2b\x3c\x4d": ">", b"\x4d\x3c\x2b\x1a": "<"}
_TIME_RESOLUTION, _TIME_OFFSET = 9, 14
_LENGTH_AT, _BODY_AT, _TICKS_AT, _CAPTURED_AT, _WIRE_AT, _FRAME_AT = 4, 8, 12, 20, 24, 28
_SIMPLE_FRAME_AT, _OPTIONS_AT, _TRAILER_BYTES = 12, 16, 4
_LEAST_BLOCK_BYTES, _LEAST_SECTION_BYTES = 12, 28
_LONGEST_BLOCK_BYTES = 1 << 26
_MOST_INTERFACES = 1 << 16
_LAST_SECOND = 2.0**33  # the year 2242; a time beyond any date would break every output
_FAULTS = (
    "",
    f"a block's length is impossible, or over the limit of {_LONGEST_BLOCK_BYTES >> 20} MiB",
    "a block's two lengths differ",
    f"a packet's length does not fit its block, or the limit of {LONGEST_FRAME_BYTES >> 20} MiB",
    "a packet names an interface that was not described",
)
_NO_FAULT, _BAD_LENGTH, _LENGTHS_DIFFER, _BAD_PACKET_LENGTH, _NO_INTERFACE = range(len(_FAULTS))


@kernel
def _time_us(ticks: np.uint64, interface: Record) -> int:
    seconds, rest = divmod(ticks, interface.ticks_per_s)
    whole = min(max(seconds + interface.offset_s, 0.0), _LAST_SECOND)
    return int(whole) * 1_000_000 + int(rest * 1e6 / interface.ticks_per_s)


@kernel
def _read_packet_block(block: Bytes, big_endian: int, interfaces: Records, frame: Record) -> int:
    """A simple block has no time, and keeps the one that `frame` holds."""
    kind = word(block, 0, big_endian)
    simple = kind == _SIMPLE_PACKET
    start = _SIMPLE_FRAME_AT if simple else _FRAME_AT
    room = len(block) - start - _TRAILER_BYTES
    if room < 0:
        return _BAD_LENGTH
    number = 0 if simple else word(block, _BODY_AT, big_endian)
    if kind == _OBSOLETE_PACKET:  # 16 bits, and then a count of drops
        number = number >> 16 if big_endian else number & 0xFFFF
    if number >= len(interfaces):
        return _NO_INTERFACE
    interface = interfaces[number]
    if simple:
        wire = word(block, _BODY_AT, big_endian)
        captured = min(wire, interface.snap_bytes, room)
    else:
        captured = word(block, _CAPTURED_AT, big_endian)
        wire = max(word(block, _WIRE_AT, big_endian), captured)
        ticks = word(block, _TICKS_AT, big_endian) << 32 | word(block, _TICKS_AT + 4, big_endian)
        frame.time_us = _time_us(np.uint64(ticks), interface)
    if captured > room or wire > LONGEST_FRAME_BYTES:
        return _BAD_PACKET_LENGTH
    frame.offset += start
    frame.captured_bytes, frame.wire_bytes, frame.link_type = captured, wire, interface.link_type
    return _NO_FAULT


@entry(np.uint8, FRAME, _INTERFACE, _PROGRESS, int)
def index_blocks(
    data: Bytes, frames: Records, interfaces: Records, state: Records, big_endian: int
) -> int:
    """Stops before a block that is incomplete, damaged, or describes a section or an interface."""
    progress = state[0]
    at = count = fault = 0
    while count < len(frames) and at + _LEAST_BLOCK_BYTES <= len(data):
        kind, size = word(data, at, big_endian), word(data, at + _LENGTH_AT, big_endian)
        if size % 4 or not _LEAST_BLOCK_BYTES <= size <= _LONGEST_BLOCK_BYTES:
            fault = _BAD_LENGTH
        elif at + size > len(data):
            break
        elif word(data, at + size - _TRAILER_BYTES, big_endian) != size:
            fault = _LENGTHS_DIFFER
        elif kind in (_ENHANCED_PACKET, _SIMPLE_PACKET, _OBSOLETE_PACKET):
            frame = frames[count]
            frame.offset, frame.time_us = at, progress.time_us
            fault = _read_packet_block(data[at : at + size], big_endian, interfaces, frame)
            progress.time_us = frame.time_us
            count += fault == _NO_FAULT
        if fault or kind in (_SECTION, _DESCRIPTION):
            break
        at += size
    progress.used_bytes, progress.fault = at, fault
    return count


class Pcapng:
    may_add_link_types = True

    def __init__(self) -> None:
        self.link_types: set[int] = set()
        self._order = "<"
        self._interfaces = np.zeros(_MOST_INTERFACES, _INTERFACE)
        self._described = 0
        self._state = np.zeros(1, _PROGRESS)

    def index(self, data: Bytes, frames: Records) -> tuple[int, int]:
        if len(data) < _LEAST_BLOCK_BYTES:
            return 0, 0
        kind, _, mark = struct.unpack_from(self._order + "II4s", data.data)
        if kind == _SECTION:
            if mark not in _BYTE_ORDERS:
                raise DamageError("a section has no byte-order mark")
            self._order = _BYTE_ORDERS[mark]
        interfaces = self._interfaces[: self._described]
        count = index_blocks(data, frames, interfaces, self._state, self._order == ">")
        used_bytes, _, fault = self._state[0].item()
        if used_bytes:
            return count, used_bytes
        if fault:
            raise DamageError(_FAULTS[fault])
        (size,) = struct.unpack_from(self._order + "I", data.data, _LENGTH_AT)
        if size > len(data):
            return 0, 0
        if size < (_LEAST_SECTION_BYTES if kind == _SECTION else _OPTIONS_AT + _TRAILER_BYTES):
            raise DamageError(_FAULTS[_BAD_LENGTH])
        body = data[_BODY_AT : size - _TRAILER_BYTES].tobytes()
        self._start_section(body) if kind == _SECTION else self._describe_interface(body)
        return 0, size

    def _start_section(self, body: bytes) -> None:
        major, minor = struct.unpack_from(self._order + "4xHH", body)
        if major != 1:
            raise DamageError(f"pcapng version {major}.{minor} is unknown")
        self._described = 0

    def _describe_interface(self, body: bytes) -> None:
        if self._described == _MOST_INTERFACES:
            raise DamageError(f"a section has more than {_MOST_INTERFACES:,} interfaces")
        link_type, snap_bytes = struct.unpack_from(self._order + "H2xI", body)
        ticks_per_s, offset_s = 1_000_000, 0
        for code, value in self._options(body[_OPTIONS_AT - _BODY_AT :]):
            if code == _TIME_RESOLUTION and len(value) == 1:
                ticks_per_s = (2 if value[0] & 0x80 else 10) ** (value[0] & 0x7F)
            elif code == _TIME_OFFSET and len(value) == 8:
                (offset_s,) = struct.unpack(self._order + "q", value)
        if ticks_per_s >= 2**64:
            raise DamageError("an interface's clock is too fine to count one second")
        snap_bytes = snap_bytes or LONGEST_FRAME_BYTES
        self._interfaces[self._described] = link_type, snap_bytes, ticks_per_s, offset_s
        self._described += 1
        self.link_types.add(link_type)

    def _options(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        at = 0
        while at + 4 <= len(data):
            code, size = struct.unpack_from(self._order + "HH", data, at)
            if code == 0:
                return
            yield code, data[at + 4 : at + 4 + size]
            at += 4 + size + -size % 4
