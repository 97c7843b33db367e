"""A hash table in fixed memory that holds the keys most recently used.

Entries are appended to one of two generations. When the young one is full, the old one is
forgotten and they swap; a key found in the old one moves to the young. So nothing is ever deleted,
and what is forgotten depends only on the order of use, never on the random key of the hash.

A key is a keyed 64-bit hash. Its low bits choose a bucket, which holds its high bits and a slot.
"""

import os

import numpy as np

from vedette.compiler.native import kernel
from vedette.compiler.native.memory import mix, prefetch
from vedette.graph import Array

# The index starts with these, and two generations of buckets follow.
_USED, _YOUNG, _CAPACITY, _SECRET = range(4)
_SECRETS = 4
_HEADER = _SECRET + _SECRETS
_BUCKETS_PER_ENTRY = 4
_NEW_SLOTS_AHEAD = 16
_LINE_BYTES = 64
_SLOT_MASK = (1 << 22) - 1


def new_table(dtype: np.dtype, capacity: int) -> tuple[Array, Array]:
    """The index and the entries. It holds at least the last `capacity` keys, a power of two."""
    assert capacity & (capacity - 1) == 0 and 2 * capacity < _SLOT_MASK
    index = np.zeros(_HEADER + 2 * _BUCKETS_PER_ENTRY * capacity, np.int64)
    index[_CAPACITY] = capacity
    index[_SECRET:_HEADER] = np.frombuffer(os.urandom(8 * _SECRETS), np.int64)
    # Slot 0 stays blank. Begun at a cache line, an entry spans one line fewer.
    size_bytes = (1 + 2 * capacity) * dtype.itemsize
    memory = np.zeros(size_bytes + _LINE_BYTES, np.uint8)
    return index, memory[-memory.ctypes.data % _LINE_BYTES :][:size_bytes].view(dtype)


@kernel
def key_of(index: Array, a: int, b: int) -> int:
    once = mix(a ^ index[_SECRET], b ^ index[_SECRET + 1])
    return mix(once ^ index[_SECRET + 2], index[_SECRET + 3] | 1)


@kernel
def _home(index: Array, generation: int, key: int) -> int:
    buckets = _BUCKETS_PER_ENTRY * index[_CAPACITY]
    return _HEADER + generation * buckets + (key & (buckets - 1))


@kernel
def _bucket(index: Array, generation: int, key: int) -> int:
    """The one that holds the key, or the empty one where it belongs."""
    at, probe = _home(index, generation, key), key
    while index[at] and (index[at] ^ key) & ~_SLOT_MASK:
        probe += 1
        at = _home(index, generation, probe)
    return at


@kernel
def expect(index: Array, entries: Array, later_key: int, sooner_key: int) -> None:
    """So that `recall` does not wait for memory: fetches the buckets of one key that is to come,
    and the likely entry of another, whose buckets an earlier call fetched."""
    young = index[_YOUNG]
    prefetch(index, _home(index, young, later_key))
    prefetch(index, _home(index, 1 - young, later_key))
    slot = young * index[_CAPACITY] + index[_USED] + _NEW_SLOTS_AHEAD
    for generation in (1 - young, young):
        bucket = index[_home(index, generation, sooner_key)]
        slot = slot if (bucket ^ sooner_key) & ~_SLOT_MASK else bucket & _SLOT_MASK
    prefetch(entries, slot)


@kernel
def recall(index: Array, entries: Array, key: int) -> int:
    """The slot of the key's entry, which is blank if the key is new. There must be room."""
    young = index[_YOUNG]
    at = _bucket(index, young, key)
    if not index[at]:
        index[_USED] += 1
        slot = young * index[_CAPACITY] + index[_USED]
        index[at] = key & ~_SLOT_MASK | slot
        old = index[_bucket(index, 1 - young, key)] & _SLOT_MASK
        entries[slot] = entries[old]
        if old:
            entries[old] = entries[0]
    return index[at] & _SLOT_MASK


@kernel
def has_room(index: Array, keys: int) -> bool:
    return index[_USED] + keys <= index[_CAPACITY]


@kernel
def old_slots(index: Array) -> range:
    """Those that `forget_old` drops. The entries that have moved are blank."""
    first = (1 - index[_YOUNG]) * index[_CAPACITY] + 1
    return range(first, first + index[_CAPACITY])


@kernel
def forget_old(index: Array) -> None:
    """Slots found before this must not be used after it."""
    index[_YOUNG], index[_USED] = 1 - index[_YOUNG], 0
    first = _home(index, index[_YOUNG], 0)
    for at in range(first, first + _BUCKETS_PER_ENTRY * index[_CAPACITY]):
        index[at] = 0
