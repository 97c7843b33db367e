"""Linux's TPACKET_V3 ring: https://docs.kernel.org/networking/packet_mmap.html

The kernel fills blocks in turn, and hands one over when it is full or has waited long enough.
"""

import mmap
import socket
import struct
import sys

import numpy as np

from vedette.compiler.native import entry, kernel, memory
from vedette.compiler.native.memory import be16, mix, u8
from vedette.sources.packets.layout import FRAME, LINK_ETHERNET, Bytes, Record, Records
from vedette.sources.packets.links import ETHER_IPV4, ETHER_IPV6, ETHER_VLAN
from vedette.sources.packets.transport import SCRAMBLE

SOL_PACKET = 263
BLOCK_WAIT_MS = 50
# By ARPHRD_ number: Ethernet, loopback, and the three kinds of Wi-Fi monitor.
LINK_TYPES = {1: LINK_ETHERNET, 772: LINK_ETHERNET, 801: 105, 802: 119, 803: 127}

# A block holds fewer than BATCH_FRAMES, as each frame has 80 bytes of header.
_BLOCK_BYTES, _BLOCKS, _NOMINAL_FRAME_BYTES = 1 << 18, 256, 2048
_RX_RING, _STATISTICS, _VERSION, _RESERVE, _TPACKET_V3 = 5, 6, 10, 12, 2
_COUNTS = struct.Struct("3I")  # struct tpacket_stats_v3
# struct tpacket_block_desc
_BLOCK_STATUS_AT, _BLOCK_FRAMES_AT, _BLOCK_FIRST_AT, _HANDED_OVER = 8, 12, 16, 1
# struct tpacket3_hdr, then struct sockaddr_ll
_SECONDS_AT, _NANOSECONDS_AT, _CAPTURED_AT, _WIRE_AT, _STATUS_AT = 4, 8, 12, 16, 20
_LINK_AT, _NETWORK_AT, _TAG_AT, _TAG_TYPE_AT = 24, 26, 32, 36
_PROTOCOL_AT, _INTERFACE_AT, _HARDWARE_AT, _DIRECTION_AT = 50, 52, 56, 58
_HAS_TAG, _HAS_TAG_TYPE = 1 << 4, 1 << 6
_LOOPBACK, _OUTGOING = 772, 4
_TAG_BYTES, _ADDRESSES_BYTES = 4, 12
_LINK_RAW_IP, _LINK_OTHER = 101, -1
_LINK_TYPE_OF = np.array([LINK_TYPES.get(kind, 0) for kind in range(max(LINK_TYPES) + 1)], np.uint8)

_SIGHTING = np.dtype([("content", "i8"), ("place", "i8"), ("time_us", "i8")])
_SIGHTINGS, _CROSSING_US, _COMPARED_BYTES = 1 << 14, 1_000_000, 96
# The bytes that routing changes: traffic class, hop limit and checksum.
_IPV4_MUTABLE, _IPV6_MUTABLE = (
    sum(1 << at for at in (1, 8, 10, 11)),
    sum(1 << at for at in (0, 1, 7)),
)

_own16, _own32 = (
    (memory.le16, memory.le32) if sys.byteorder == "little" else (memory.be16, memory.be32)
)


@kernel
def _seen_elsewhere(block: Bytes, header: int, frame: Record, sightings: Records) -> bool:
    """A packet that is routed or bridged shows on each interface that it crosses. One that is sent
    again shows at the same place as before, and does count."""
    protocol = be16(block, header + _PROTOCOL_AT)
    mutable = _IPV4_MUTABLE if protocol == ETHER_IPV4 else _IPV6_MUTABLE * (protocol == ETHER_IPV6)
    start = header + _own16(block, header + _NETWORK_AT)
    content = 1
    for at in range(min(frame.offset + frame.captured_bytes - start, _COMPARED_BYTES)):
        if not mutable >> min(at, 63) & 1:
            content = content * SCRAMBLE + u8(block, start + at)
    outgoing = u8(block, header + _DIRECTION_AT) == _OUTGOING
    place = 2 * _own32(block, header + _INTERFACE_AT) + outgoing
    last = sightings[mix(content, SCRAMBLE) & (_SIGHTINGS - 1)]
    recent = abs(frame.time_us - last.time_us) < _CROSSING_US
    if recent and last.content == content and last.place != place:
        return True
    last.content, last.place, last.time_us = content, place, frame.time_us
    return False


@kernel
def _restore_tag(block: Bytes, header: int, frame: Record) -> None:
    """The kernel keeps a VLAN tag aside. It goes back in, using the room reserved in front."""
    typed = _own32(block, header + _STATUS_AT) & _HAS_TAG_TYPE
    tag_type = _own16(block, header + _TAG_TYPE_AT) if typed else ETHER_VLAN
    tag = tag_type << 16 | _own32(block, header + _TAG_AT) & 0xFFFF
    frame.offset -= _TAG_BYTES
    frame.captured_bytes += _TAG_BYTES
    frame.wire_bytes += _TAG_BYTES
    for at in range(frame.offset, frame.offset + _ADDRESSES_BYTES):
        block[at] = block[at + _TAG_BYTES]
    for at in range(_TAG_BYTES):
        block[frame.offset + _ADDRESSES_BYTES + at] = tag >> (24 - 8 * at) & 0xFF


@entry(np.uint8, FRAME, _SIGHTING)
def index_block(block: Bytes, frames: Records, sightings: Records) -> int:
    """`sightings` is empty unless the frames come from several interfaces."""
    count, header = 0, _own32(block, _BLOCK_FIRST_AT)
    for _ in range(min(_own32(block, _BLOCK_FRAMES_AT), len(frames))):
        frame, hardware = frames[count], _own16(block, header + _HARDWARE_AT)
        microseconds = _own32(block, header + _NANOSECONDS_AT) // 1000
        frame.time_us = _own32(block, header + _SECONDS_AT) * 1_000_000 + microseconds
        link_type = u8(_LINK_TYPE_OF, hardware) if hardware < len(_LINK_TYPE_OF) else 0
        start, skipped = _own16(block, header + _LINK_AT), 0
        if not link_type:
            protocol = be16(block, header + _PROTOCOL_AT)
            link_type = _LINK_RAW_IP if protocol in (ETHER_IPV4, ETHER_IPV6) else _LINK_OTHER
            skipped = max(_own16(block, header + _NETWORK_AT) - start, 0)
        frame.link_type, frame.offset = link_type, header + start + skipped
        frame.captured_bytes = max(_own32(block, header + _CAPTURED_AT) - skipped, 0)
        frame.wire_bytes = max(_own32(block, header + _WIRE_AT) - skipped, 0)
        if hardware == _LOOPBACK:
            repeated = u8(block, header + _DIRECTION_AT) == _OUTGOING
        else:
            repeated = len(sightings) > 0 and _seen_elsewhere(block, header, frame, sightings)
        if link_type == LINK_ETHERNET and _own32(block, header + _STATUS_AT) & _HAS_TAG:
            _restore_tag(block, header, frame)
        count += not repeated
        header += _own32(block, header)
    return count


def _take_statistics(channel: socket.socket) -> tuple[int, ...]:
    return _COUNTS.unpack(channel.getsockopt(SOL_PACKET, _STATISTICS, _COUNTS.size))


class Ring:
    """The mapping lasts until the last batch that points into it is dropped."""

    def __init__(self, channel: socket.socket, *, many_interfaces: bool) -> None:
        size_bytes = _BLOCKS * _BLOCK_BYTES
        frames = _NOMINAL_FRAME_BYTES, size_bytes // _NOMINAL_FRAME_BYTES
        request = struct.pack("7I", _BLOCK_BYTES, _BLOCKS, *frames, BLOCK_WAIT_MS, 0, 0)
        channel.setsockopt(SOL_PACKET, _VERSION, _TPACKET_V3)
        channel.setsockopt(SOL_PACKET, _RESERVE, _TAG_BYTES)
        channel.setsockopt(SOL_PACKET, _RX_RING, request)
        _take_statistics(channel)  # of frames that came before there was a ring
        mapping = mmap.mmap(channel.fileno(), size_bytes)
        self._blocks = np.frombuffer(mapping, np.uint8).reshape(_BLOCKS, _BLOCK_BYTES)
        self._words = self._blocks.view(np.uint32)
        self._channel, self._turn = channel, 0
        self._sightings = np.zeros(_SIGHTINGS * many_interfaces, _SIGHTING)
        self.backlog = 0  # frames that the kernel has stored, as of the last `take_drops`

    def is_ready(self) -> bool:
        return bool(self._words[self._turn, _BLOCK_STATUS_AT // 4] & _HANDED_OVER)

    def index(self, frames: Records) -> tuple[Bytes, int]:
        """The block that is ready, and how many of its frames were described."""
        block = self._blocks[self._turn]
        return block, index_block(block, frames, self._sightings)

    def release(self) -> None:
        self.backlog -= int(self._words[self._turn, _BLOCK_FRAMES_AT // 4])
        self._words[self._turn, _BLOCK_STATUS_AT // 4] = 0
        self._turn = (self._turn + 1) % _BLOCKS

    def take_drops(self) -> int:
        """How many frames found the ring full since the last call."""
        offered, dropped, _ = _take_statistics(self._channel)
        self.backlog += (offered - dropped) % 2**32
        return dropped
