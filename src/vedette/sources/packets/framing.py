"""What the two capture formats share."""

from typing import Protocol

from vedette.compiler.native import kernel
from vedette.compiler.native.memory import be32, le32
from vedette.sources.packets.layout import Bytes, Records

# Longer lengths are taken for damage. Capturing stops at 256 KiB, and offload at 512 KiB.
LONGEST_FRAME_BYTES = 1 << 20


class DamageError(Exception):
    """What is wrong with the first of the bytes given."""


class Format(Protocol):
    link_types: set[int]  # those declared so far
    may_add_link_types: bool

    def index(self, data: Bytes, frames: Records) -> tuple[int, int]:
        """Describe the first whole frames; say how many there are and how many bytes are done with.

        No bytes means that more are needed.
        """


@kernel
def word(data: Bytes, at: int, big_endian: int) -> int:
    return be32(data, at) if big_endian else le32(data, at)
