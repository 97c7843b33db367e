"""Arrays in the fewest bytes that lose nothing, so that pruning and rounding shrink the file."""

import math

import numpy as np

from vedette.graph.ops.base import Array, require

MASK_SUFFIX = ".mask"
_NARROW_TYPES = (np.uint8, np.int8, np.uint16, np.int16, np.float16)
_HEADER_BYTES_PER_TENSOR = 80


def narrowest(array: Array) -> Array:
    """The same values in the smallest element type that holds all of them."""
    with np.errstate(all="ignore"):
        for dtype in _NARROW_TYPES:
            if np.array_equal(narrow := array.astype(dtype), array):
                return narrow
    return array


def pack(name: str, array: Array) -> dict[str, Array]:
    """One flat tensor; or, where zeros are many, the other values and a bit mask of them."""
    values = narrowest(array.ravel())
    mask, kept = np.packbits(values != 0), values[values != 0]
    if mask.nbytes + kept.nbytes + _HEADER_BYTES_PER_TENSOR < values.nbytes:
        return {name: kept, name + MASK_SUFFIX: mask}
    return {name: values}


def unpack(name: str, shape: list[int], tensors: dict[str, Array]) -> Array:
    values, mask = tensors[name], tensors.get(name + MASK_SUFFIX)
    if mask is None:
        return values.reshape(shape)
    size = math.prod(shape)
    require(mask.shape == ((size + 7) // 8,), f"the mask of {name} has the wrong length")
    present = np.unpackbits(mask, count=size).astype(bool)
    require(values.shape == (present.sum(),), f"{name} does not fit its mask")
    array = np.zeros(size, values.dtype)
    array[present] = values
    return array.reshape(shape)
