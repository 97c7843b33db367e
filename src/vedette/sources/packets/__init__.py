"""Packets from capture files, pipes and network interfaces, with no Python object for each.

`read_frames` finds the frames, and a `Decoder` turns them into the records of `layout`.
"""

from vedette.sources.packets.decoder import Decoder
from vedette.sources.packets.files import MAGIC_BYTES, framing_entry, is_capture
from vedette.sources.packets.layout import FRAME, PACKET, Frames, Interface
from vedette.sources.packets.reader import read_frames

__all__ = [
    "FRAME",
    "MAGIC_BYTES",
    "PACKET",
    "Decoder",
    "Frames",
    "Interface",
    "framing_entry",
    "is_capture",
    "read_frames",
]
