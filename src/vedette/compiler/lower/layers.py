"""Lowers dense layers and their activations."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from vedette.compiler.loops import Expr, Scalar, const
from vedette.compiler.lower.c_vectors import in_c_dot_products, in_c_vectors, suits_c_vectors
from vedette.compiler.lower.contraction import Contraction, Site
from vedette.compiler.lower.integers import ROUNDER, Packing, to_byte
from vedette.compiler.lower.tile import Position, Stored, Tensor, Tile
from vedette.compiler.lower.transpose import sums_of_lanes
from vedette.compiler.target import Dot
from vedette.graph import Array, ops
from vedette.graph.ops.encode import FLOAT32_MANTISSA_BITS, FLOAT32_ONE_BITS
from vedette.graph.ops.layers import EXP_FLOOR

# ln 2 in two parts. The first is short enough that small multiples of it are exact.
_LN2_HEAD = 355 / 512
_LN2_TAIL = math.log(2) - _LN2_HEAD
_EXP_TERMS = 7  # within 2e-7 for remainders up to ln(2) / 2
# A layer with this many vectors of inputs, and few outputs, has its lanes along the inputs.
_VECTORS_OF_A_LONG_INPUT = 32
_OUTPUTS_AT_ONCE = 8


def exp(tile: Tile, x: Expr) -> Expr:
    """2**n times a Taylor series in the remainder, for |x| up to -EXP_FLOOR."""
    code = tile.code
    x = code.let("x", x)
    rounded = code.let("rounded", x.muladd(1 / math.log(2), ROUNDER))
    n = code.let("n", rounded - ROUNDER)
    remainder = code.let("remainder", n.muladd(-_LN2_TAIL, n.muladd(-_LN2_HEAD, x)))
    series = tile.number(1 / math.factorial(_EXP_TERMS - 1))
    for power in reversed(range(_EXP_TERMS - 1)):
        series = series.muladd(remainder, 1 / math.factorial(power))
    power_of_two = (rounded.bitcast(Scalar.U32) << FLOAT32_MANTISSA_BITS) + FLOAT32_ONE_BITS
    return series * power_of_two.bitcast(Scalar.F32)


def sigmoid(tile: Tile, op: ops.Sigmoid, x: Tensor) -> Tensor:
    def squash(value: Expr, _: Position) -> Expr:
        limited = tile.code.let("raised", value.at_least(EXP_FLOOR)).at_most(-EXP_FLOOR)
        return tile.number(1) / (exp(tile, limited * -1) + 1)

    return tile.map(x, squash)


def _along_inputs(tile: Tile, weights: Array, x: Tensor) -> Tensor:
    """x @ weights for whole vectors of inputs. Lanes across few outputs would wait on few sums."""
    code, lanes, read = tile.code, tile.target.lanes, tile.side_by_side(x)
    depth, outputs = weights.shape
    blocks = -(-outputs // _OUTPUTS_AT_ONCE)
    together = -(-outputs // blocks)
    padded = np.pad(weights, [(0, 0), (0, blocks * together - outputs)])
    packed = code.constant(
        "weights", padded.reshape(-1, lanes, blocks, together).transpose(2, 0, 3, 1)
    )
    result = tile.allocate("products", blocks * together)
    with code.loop("output", result.width, together) as first:
        sums = [code.let("sum", const(0, Scalar.F32, lanes)) for _ in range(together)]
        with code.loop("input", depth, lanes) as at:
            inputs = code.let("x", read(at, lanes))
            for offset, total in enumerate(sums):
                weight = packed.load(first * depth + at * together + offset * lanes, lanes)
                code.set(total, inputs.muladd(weight, total))
        for offset, total in enumerate(sums):
            tile.put(result, first + offset, 0, sums_of_lanes(tile, [total]))
    return result


def _start(
    tile: Tile, bias: Callable[[Site], Expr], addends: Sequence[Tensor]
) -> Callable[[Site], Expr]:
    """What each sum holds before its first product."""
    stored = [tile.stored(addend, on_stack=True) for addend in addends]
    return lambda site: sum((site.value_of(addend) for addend in stored), bias(site))


def dense(tile: Tile, op: ops.Dense, x: Tensor, *addends: Tensor) -> Tensor:
    if not suits_c_vectors(tile, op):
        return _dense(tile, op, x, *addends)
    return tile.by_word_size(
        len(op.bias),
        lambda: in_c_vectors(tile, op, x, *addends),
        lambda: _dense(tile, op, x, *addends),
    )


def _dense(tile: Tile, op: ops.Dense, x: Tensor, *addends: Tensor) -> Tensor:
    product, lanes = Contraction(tile, [op.weights]), tile.target.lanes
    is_long = x.width >= _VECTORS_OF_A_LONG_INPUT * lanes and len(op.bias) < product.block_width
    if tile.alone and lanes > 1 and is_long:
        most = (x.width - 1) // lanes * lanes
        addends = (*addends, _along_inputs(tile, op.weights[:most], x.part(0, most)))
        x, product = x.part(most, x.width - most), Contraction(tile, [op.weights[most:]])
    bias = product.per_output("bias", op.bias)
    start = _start(tile, bias, addends)
    result = tile.allocate("layer", len(op.bias))

    def finish(site: Site, total: Expr) -> None:
        tile.put(result, site.output, site.row, total.at_least(0) if op.relu else total)

    product.emit(
        x,
        start,
        step=lambda total, value, weight: value.muladd(weight, total),
        finish=finish,
        skip_zeros=True,
    )
    return result


def quantize(tile: Tile, op: ops.Quantize, x: Tensor) -> Tensor:
    """The bytes stay in 32-bit lanes until a layer packs them."""
    return tile.map(x, lambda value, _: to_byte(tile, value), Scalar.U32)


def _packed(tile: Tile, x: Tensor, packing: Packing) -> Stored:
    whole, rest = divmod(x.width, packing.per_word)

    def pack(word: Position, row: Position, count: int = packing.per_word) -> Expr:
        return packing.pack([x.at(word * packing.per_word + part, row) for part in range(count)])

    words = tile.allocate("words", whole + bool(rest), Scalar.U32)
    if whole:
        tile.copy(Tensor(whole, Scalar.U32, pack), words)
    if rest:
        tile.copy(Tensor(1, Scalar.U32, lambda _, row: pack(whole, row, rest)), words, whole)
    return words


def int_dense(tile: Tile, op: ops.IntDense, x: Tensor, *addends: Tensor) -> Tensor:
    if not tile.target.is_c:
        return _int_dense(tile, op, x, *addends)
    return tile.by_word_size(
        len(op.bias),
        lambda: in_c_dot_products(tile, op, x, *addends),
        lambda: _int_dense(tile, op, x, *addends),
    )


def _int_dense(tile: Tile, op: ops.IntDense, x: Tensor, *addends: Tensor) -> Tensor:
    packing = Packing(tile.target.dot)
    inputs = x if packing.kind is Dot.WORDS else _packed(tile, x, packing)
    product = Contraction(tile, [packing.weights(op.weights, widened=tile.rows > 1)])
    bias = product.per_output("bias", packing.bias(op.bias, op.weights))
    scale = product.per_output("scale", op.scale)
    start = _start(tile, bias, addends)
    result = tile.allocate("layer", len(op.bias))

    def finish(site: Site, total: Expr) -> None:
        tile.put(result, site.output, site.row, total.cast(Scalar.F32) * scale(site))

    product.emit(
        inputs,
        start,
        step=packing.step,
        finish=finish,
        skip_zeros=packing.kind is Dot.WORDS,
    )
    return result
