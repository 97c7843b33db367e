"""Bytes times int8 weights, packed as the CPU multiplies and adds them in one instruction."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np

from vedette.compiler.loops import Expr, Scalar, dot
from vedette.compiler.lower.tile import Tile
from vedette.compiler.target import Dot
from vedette.graph import Array
from vedette.graph.ops.encode import FLOAT32_MANTISSA_BITS
from vedette.graph.ops.layers import UINT8_MAX

# Adding this leaves no bits for a fraction: the sum's low bits are the nearest integer.
ROUNDER = 1.5 * 2**FLOAT32_MANTISSA_BITS
_WORD_BITS = 32
_SIGN_FLIP = 128


def to_byte(tile: Tile, x: Expr, zero_point: int = 0) -> Expr:
    """Rounded, plus `zero_point`, and limited to 0..255. It stays in a 32-bit lane."""
    raised = tile.code.let("raised", tile.code.let("x", x).at_least(-zero_point))
    bits = (raised.at_most(UINT8_MAX - zero_point) + ROUNDER).bitcast(Scalar.U32)
    return (bits + zero_point if zero_point else bits) & UINT8_MAX


@dataclass(frozen=True)
class Packing:
    kind: Dot

    @property
    def per_word(self) -> int:
        return {Dot.WORDS: 1, Dot.HALVES: 2}.get(self.kind, 4)

    @property
    def _flip(self) -> int:
        """Signed inputs are this much too low, and the bias makes up for it."""
        return _SIGN_FLIP if self.kind is Dot.SIGNED_BYTES else 0

    def pack(self, values: Sequence[Expr]) -> Expr:
        parts = [value + self._flip & UINT8_MAX if self._flip else value for value in values]
        return reduce(
            or_, (part << _WORD_BITS // self.per_word * i for i, part in enumerate(parts))
        )

    def weights(self, matrices: Array, widened: bool) -> Array:
        """The last two axes are inputs and outputs, and the inputs become words.

        Bytes save a device's flash, but a vector unit cannot broadcast and widen in one step.
        """
        if self.kind is Dot.WORDS:
            return matrices.astype(np.int32 if widened else np.int8)
        *others, inputs, outputs = matrices.shape
        shape = *others, outputs, inputs + -inputs % self.per_word
        by_output = np.zeros(shape, f"<i{4 // self.per_word}")
        by_output[..., :inputs] = matrices.swapaxes(-1, -2)
        return by_output.view("<u4").swapaxes(-1, -2)

    def bias(self, bias: Array, weights: Array, zero_point: int = 0) -> Array:
        return bias + (self._flip - zero_point) * weights.sum(axis=0, dtype=np.int32)

    def step(self, total: Expr, value: Expr, weight: Expr) -> Expr:
        if self.kind is Dot.WORDS:
            return total + value.cast(Scalar.I32) * weight.cast(Scalar.I32)
        return dot(value, weight, total)
