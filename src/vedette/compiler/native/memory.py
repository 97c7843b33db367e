"""What kernels need of the machine. These definitions give the meaning, and run from Python;
`intrinsics` has the single instructions that stand for them. Every result is a signed 64-bit word.
"""

from collections.abc import Callable
from typing import Literal

from vedette.graph import Array

Load = Callable[[Array, int], int]
LOADS: dict[Load, tuple[int, str]] = {}


def _signed(word: int) -> int:
    return (word + 2**63) % 2**64 - 2**63


def _load(size_bytes: int, order: Literal["big", "little"]) -> Load:
    def load(data: Array, at: int) -> int:
        return _signed(int.from_bytes(data[range(at, at + size_bytes)], order))

    LOADS[load] = size_bytes, order
    return load


# Each takes an array of bytes and an offset, which need not be aligned.
u8 = _load(1, "little")
be16, be32, be64 = _load(2, "big"), _load(4, "big"), _load(8, "big")
le16, le32 = _load(2, "little"), _load(4, "little")


def mix(a: int, b: int) -> int:
    """The two halves of the 128-bit product, exclusive-ored. With a secret in each operand, this is
    a hash whose collisions an attacker cannot choose."""
    product = (int(a) % 2**64) * (int(b) % 2**64)
    return _signed(product >> 64 ^ product)


def prefetch(array: Array, index: int) -> None:
    """Start to fetch all of an element that will soon be needed. Any index is harmless."""
