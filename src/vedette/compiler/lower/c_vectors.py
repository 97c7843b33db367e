"""The schedule for a long input to few outputs in C, on a 64-bit CPU.

A C compiler may not reorder a sum, so the partial sums are written out side by side. Each loop
covers whole vectors, or GCC would not vectorise it at -O2.
"""

from functools import reduce
from operator import add

import numpy as np

from vedette.compiler.loops import Scalar
from vedette.compiler.lower.tile import Position, Tensor, Tile
from vedette.graph import ops

_WIDEST, _NARROWEST = 16, 4  # floats in a vector
_MAX_VECTORS_AT_ONCE = 8
_MIN_INPUTS, _MAX_OUTPUTS = 48, 8


def suits_c_vectors(tile: Tile, op: ops.Dense) -> bool:
    inputs, outputs = op.weights.shape
    is_c = not tile.target.triple
    return is_c and inputs >= _MIN_INPUTS and outputs <= _MAX_OUTPUTS


def _padded_copy(tile: Tile, x: Tensor, width: int) -> Tensor:
    values, whole = tile.allocate("values", width), x.width - x.width % _WIDEST
    tile.copy(x.part(0, whole), values)
    if whole < x.width:
        tile.copy(x.part(whole, x.width - whole), values, whole)
    tile.copy(Tensor(width - x.width, Scalar.F32, lambda *_: tile.number(0)), values, x.width)
    return values


def in_c_vectors(tile: Tile, op: ops.Dense, x: Tensor, *addends: Tensor) -> Tensor:
    code, outputs, vectors = tile.code, len(op.bias), -(-x.width // _WIDEST)
    steps = -(-vectors // _MAX_VECTORS_AT_ONCE)
    stride = -(-vectors // steps) * _WIDEST
    depth = steps * stride
    values = _padded_copy(tile, x, depth)
    weights = code.constant("weights", np.pad(op.weights, [(0, depth - x.width), (0, 0)]).T)
    partial = code.stack("partial_sums", Scalar.F32, outputs * _WIDEST)

    def add_products(first: Position, is_first: bool) -> None:
        with code.loop("lane", _WIDEST) as lane:
            places = [lane + first + offset for offset in range(0, stride, _WIDEST)]
            inputs = [code.let("x", values.at(at, 0)) for at in places]
            for output in range(outputs):
                slot = lane + output * _WIDEST
                total = None if is_first else partial.load(slot)
                for value, at in zip(inputs, places, strict=True):
                    weight = weights.load(at + output * depth)
                    total = value * weight if total is None else value.muladd(weight, total)
                    total = code.let("sum", total)
                assert total is not None
                code.store(partial, slot, total)

    add_products(0, is_first=True)
    if steps > 1:
        with code.loop("input", depth, stride, stride) as first:
            add_products(first, is_first=False)

    folded = code.stack("folded", Scalar.F32, outputs * _NARROWEST)
    result = tile.allocate("layer", outputs)
    for output in range(outputs):
        with code.loop("lane", _NARROWEST) as lane:
            starts = range(output * _WIDEST, (output + 1) * _WIDEST, _NARROWEST)
            total = reduce(add, (partial.load(lane + start) for start in starts))
            code.store(folded, lane + output * _NARROWEST, total)
    for output, bias in enumerate(op.bias.tolist()):
        a, b, c, d = (folded.load(output * _NARROWEST + lane) for lane in range(_NARROWEST))
        others = [addend.at(output, 0) for addend in addends]
        total = code.let("sum", reduce(add, others, (a + c) + (b + d) + bias))
        tile.put(result, output, 0, total.at_least(0) if op.relu else total)
    return result
