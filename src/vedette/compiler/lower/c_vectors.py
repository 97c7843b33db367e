"""Schedules for dense layers in C on a 64-bit CPU, in plain loops that a compiler vectorises.

Each loop covers whole vectors, or GCC would not vectorise it at -O2.
"""

from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np

from vedette.compiler.loops import Expr, Scalar
from vedette.compiler.lower.tile import Position, Stored, Tensor, Tile
from vedette.graph import ops

_WIDEST, NARROWEST = 16, 4  # floats in a vector
_HALVES = 8  # 16-bit integers in the narrowest
_DOTS_AT_ONCE = 4
_MAX_VECTORS_AT_ONCE = 8
_MIN_INPUTS, _MAX_OUTPUTS = 48, 8


def suits_c_vectors(tile: Tile, op: ops.Dense) -> bool:
    inputs, outputs = op.weights.shape
    return tile.target.is_c and inputs >= _MIN_INPUTS and outputs <= _MAX_OUTPUTS


def whole_vectors(width: int) -> list[tuple[int, int]]:
    """The starts and stops of loops over the widest vectors, the narrowest, and what is left."""
    return list(pairwise(sorted({0, width - width % _WIDEST, width - width % NARROWEST, width})))


def _padded_copy(tile: Tile, x: Tensor, width: int) -> Stored:
    values = tile.allocate("values", width, x.scalar)
    for start, stop in whole_vectors(x.width):
        tile.copy(x.part(start, stop - start), values, start)
    tile.copy(tile.filled(width - x.width, 0, x.scalar), values, x.width)
    return values


def in_c_vectors(tile: Tile, op: ops.Dense, x: Tensor, *addends: Tensor) -> Tensor:
    """A C compiler may not reorder a sum of floats, so partial sums are written side by side."""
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

    folded = code.stack("folded", Scalar.F32, outputs * NARROWEST)
    result = tile.allocate("layer", outputs)
    for output in range(outputs):
        with code.loop("lane", NARROWEST) as lane:
            starts = range(output * _WIDEST, (output + 1) * _WIDEST, NARROWEST)
            total = reduce(add, (partial.load(lane + start) for start in starts))
            code.store(folded, lane + output * NARROWEST, total)
    for output, bias in enumerate(op.bias.tolist()):
        a, b, c, d = (folded.load(output * NARROWEST + lane) for lane in range(NARROWEST))
        others = [addend.at(output, 0) for addend in addends]
        total = code.let("sum", reduce(add, others, (a + c) + (b + d) + bias))
        tile.put(result, output, 0, total.at_least(0) if op.relu else total)
    return result


def in_c_dot_products(tile: Tile, op: ops.IntDense, x: Tensor, *addends: Tensor) -> Tensor:
    """Sums of 16-bit products, for which vector units have one instruction."""
    code, (inputs, outputs) = tile.code, op.weights.shape
    padded = np.pad(op.weights, [(0, -inputs % _HALVES), (0, -outputs % _DOTS_AT_ONCE)])
    depth, width = padded.shape
    values = _padded_copy(tile, tile.map(x, lambda v, _: v.cast(Scalar.I16), Scalar.I16), depth)
    weights = code.constant("weights", padded.T.astype(np.int16))
    sums = tile.allocate("sums", width, Scalar.I32)
    with code.loop("output", width, _DOTS_AT_ONCE) as first:
        totals = [code.let("sum", tile.number(0, Scalar.I32)) for _ in range(_DOTS_AT_ONCE)]
        with code.loop("input", depth) as at:
            value = code.let("x", values.at(at, 0).cast(Scalar.I32))
            for offset, total in enumerate(totals):
                weight = weights.load((first + offset) * depth + at).cast(Scalar.I32)
                code.set(total, total + value * weight)
        for offset, total in enumerate(totals):
            tile.put(sums, first + offset, 0, total)
    bias, scale = tile.per_feature("bias", op.bias), tile.per_feature("scale", op.scale)

    def scaled(total: Expr, output: Position) -> Expr:
        whole = reduce(add, (addend.at(output, 0) for addend in addends), total + bias(output))
        return whole.cast(Scalar.F32) * scale(output)

    return tile.map(sums.part(0, outputs), scaled)
