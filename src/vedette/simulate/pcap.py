"""Write arrays of Ethernet frames as a classic pcap file."""

import struct
from typing import BinaryIO

import numpy as np

from vedette.sources.packets.layout import LINK_ETHERNET

_MICROSECOND_MAGIC = 0xA1B2C3D4
_VERSION = (2, 4)
_FRAMES_PER_WRITE = 16_384


def write_header(file: BinaryIO, snap_bytes: int = 65_535) -> None:
    fields = _MICROSECOND_MAGIC, *_VERSION, 0, 0, snap_bytes, LINK_ETHERNET
    file.write(struct.pack("<IHHiIII", *fields))


def write_frames(
    file: BinaryIO,
    time_us: np.ndarray,
    frames: np.ndarray,
    captured_bytes: np.ndarray | None = None,
    wire_bytes: np.ndarray | None = None,
) -> None:
    """Append one packet for each row of `frames`, a two-dimensional array of bytes.

    The first `captured_bytes` of a row are kept, by default all. `wire_bytes` is what the frame
    measured before a snap length cut it, by default what is kept.
    """
    count, width = frames.shape
    captured = np.full(count, width) if captured_bytes is None else captured_bytes
    wire = captured if wire_bytes is None else wire_bytes
    fields = np.stack([*np.divmod(time_us, 1_000_000), captured, wire], axis=1)
    headers = fields.astype("<u4").view(np.uint8)
    positions = np.arange(-headers.shape[1], width, dtype=np.int32)
    for first in range(0, count, _FRAMES_PER_WRITE):
        part = slice(first, first + _FRAMES_PER_WRITE)
        rows = np.hstack([headers[part], frames[part]])
        file.write(rows[positions < captured[part, None]].data)
