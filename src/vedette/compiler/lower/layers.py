"""Lowers dense layers and their activations."""

import math

import numpy as np

from vedette.compiler.loops import Expr, Scalar, dot
from vedette.compiler.lower.contraction import Contraction, Site
from vedette.compiler.lower.tile import Position, Stored, Tensor, Tile
from vedette.compiler.target import Dot
from vedette.graph import ops
from vedette.graph.ops.encode import FLOAT32_MANTISSA_BITS, FLOAT32_ONE_BITS
from vedette.graph.ops.layers import EXP_FLOOR, UINT8_MAX

# Adding this leaves no bits for a fraction: the sum's low bits are the nearest integer.
_ROUNDER = 1.5 * 2**FLOAT32_MANTISSA_BITS
# ln 2 in two parts. The first is short enough that small multiples of it are exact.
_LN2_HEAD = 355 / 512
_LN2_TAIL = math.log(2) - _LN2_HEAD
_EXP_TERMS = 7  # within 2e-7 for remainders up to ln(2) / 2
_WORD_BITS = 32
_SIGN_FLIP = 128


def exp(tile: Tile, x: Expr) -> Expr:
    """2**n times a Taylor series in the remainder, for |x| up to -EXP_FLOOR."""
    code = tile.code
    x = code.let("x", x)
    rounded = code.let("rounded", x.muladd(1 / math.log(2), _ROUNDER))
    n = code.let("n", rounded - _ROUNDER)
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


def dense(tile: Tile, op: ops.Dense, x: Tensor, *addends: Tensor) -> Tensor:
    product = Contraction(tile, [op.weights])
    bias = product.per_output("bias", op.bias)
    stored = [tile.stored(addend, on_stack=True) for addend in addends]
    result = tile.allocate("layer", len(op.bias))

    def finish(site: Site, total: Expr) -> None:
        tile.put(result, site.output, site.row, total.at_least(0) if op.relu else total)

    product.emit(
        x,
        start=lambda site: sum((site.value_of(addend) for addend in stored), bias(site)),
        step=lambda total, value, weight: value.muladd(weight, total),
        finish=finish,
        skip_zeros=True,
    )
    return result


def quantize(tile: Tile, op: ops.Quantize, x: Tensor) -> Tensor:
    """The bytes stay in 32-bit lanes until a layer packs them."""

    def to_byte(value: Expr, _: Position) -> Expr:
        limited = tile.code.let("raised", value.at_least(0)).at_most(UINT8_MAX)
        return (limited + _ROUNDER).bitcast(Scalar.U32) & UINT8_MAX

    return tile.map(x, to_byte, Scalar.U32)


def _packed(tile: Tile, x: Tensor, per_word: int, flip: int) -> Stored:
    """`per_word` inputs in each lane, each with `flip` added in its own width."""
    whole, rest = divmod(x.width, per_word)

    def pack(word: Position, row: Position, count: int = per_word) -> Expr:
        packed = tile.code.let("packed", tile.number(0, Scalar.U32))
        for part in range(count):
            value = x.at(word * per_word + part, row)
            value = value + flip & UINT8_MAX if flip else value
            tile.code.set(packed, packed | value << _WORD_BITS // per_word * part)
        return packed

    words = tile.allocate("words", whole + bool(rest), Scalar.U32)
    if whole:
        tile.copy(Tensor(whole, Scalar.U32, pack), words)
    if rest:
        tile.copy(Tensor(1, Scalar.U32, lambda _, row: pack(whole, row, rest)), words, whole)
    return words


def int_dense(tile: Tile, op: ops.IntDense, x: Tensor, *addends: Tensor) -> Tensor:
    """Packs as many inputs into each lane as the CPU can multiply and add in one instruction."""
    kind = tile.target.dot
    # Signed inputs are 128 too low, and the bias makes up for it.
    flip = _SIGN_FLIP if kind is Dot.SIGNED_BYTES else 0
    if kind is Dot.WORDS:
        # Bytes save a device's flash, but a vector unit cannot broadcast and widen in one step.
        inputs, weights = x, op.weights.astype(np.int8 if tile.rows == 1 else np.int32)
    else:
        per_word = 2 if kind is Dot.HALVES else 4
        inputs = _packed(tile, x, per_word, flip)
        by_output = np.zeros((len(op.bias), inputs.width * per_word), f"<i{4 // per_word}")
        by_output[:, : x.width] = op.weights.T
        weights = by_output.view("<u4").T
    product = Contraction(tile, [weights])
    bias = product.per_output("bias", op.bias + flip * op.weights.sum(axis=0, dtype=np.int32))
    scale = product.per_output("scale", op.scale)
    stored = [tile.stored(addend, on_stack=True) for addend in addends]
    result = tile.allocate("layer", len(op.bias))

    def step(total: Expr, value: Expr, weight: Expr) -> Expr:
        if kind is Dot.WORDS:
            return total + value.cast(Scalar.I32) * weight.cast(Scalar.I32)
        return dot(value, weight, total)

    def finish(site: Site, total: Expr) -> None:
        tile.put(result, site.output, site.row, total.cast(Scalar.F32) * scale(site))

    product.emit(
        inputs,
        start=lambda site: sum((site.value_of(addend) for addend in stored), bias(site)),
        step=step,
        finish=finish,
        skip_zeros=kind is Dot.WORDS,
    )
    return result
