"""Operations that turn raw values into something a model can use."""

from dataclasses import dataclass

import numpy as np

from vedette.graph.ops.base import (
    Array,
    Floats,
    Int8s,
    Ints,
    Op,
    TensorType,
    require,
    require_indices,
    require_shape,
    vector,
)
from vedette.graph.ops.layers import UINT8_MAX

FLOAT32_ONE_BITS = 0x3F800000
FLOAT32_MANTISSA_BITS = 23
_MAX_LOOKUP_COLUMNS = 4096  # so that an integer sum cannot overflow

# Each column's part of a look-up table starts with these rows. The vocabulary follows.
UNSEEN_ROW, MISSING_ROW, FIRST_CATEGORY_ROW = range(3)
# The same two as category codes. The offset is added to integers: in floats, 2.9999998 + 2 is 5.
UNSEEN_CODE, MISSING_CODE = UNSEEN_ROW - FIRST_CATEGORY_ROW, MISSING_ROW - FIRST_CATEGORY_ROW


@dataclass(frozen=True, eq=False)
class Take(Op):
    """The given columns, in the given order."""

    name = "take"
    columns: Ints

    def infer(self, *inputs: TensorType) -> TensorType:
        require_shape("columns", self.columns, None)
        require_indices("columns", self.columns, inputs[0].width())
        return vector(len(self.columns))

    def evaluate(self, *inputs: Array) -> Array:
        return inputs[0][:, self.columns]


@dataclass(frozen=True, eq=False)
class Slice(Op):
    """The columns from `start` up to `stop`."""

    name = "slice"
    start: int
    stop: int

    def infer(self, *inputs: TensorType) -> TensorType:
        require(0 <= self.start < self.stop <= inputs[0].width(), "the slice is out of range")
        return vector(self.stop - self.start)

    def evaluate(self, *inputs: Array) -> Array:
        return inputs[0][:, self.start : self.stop]


@dataclass(frozen=True, eq=False)
class Push(Op):
    """The rows of the first input less the first of them, then the second input as a new row."""

    name = "push"
    arity = range(2, 3)

    def infer(self, *inputs: TensorType) -> TensorType:
        rows, rest = divmod(inputs[0].width(), inputs[1].width())
        require(rows > 1 and not rest, "the history is not two or more whole rows")
        return inputs[0]

    def evaluate(self, *inputs: Array) -> Array:
        history, row = inputs
        return np.concatenate([history[:, row.shape[1] :], row], axis=1)


@dataclass(frozen=True, eq=False)
class Concat(Op):
    """Its inputs, side by side."""

    name = "concat"
    arity = range(1, 4097)

    def infer(self, *inputs: TensorType) -> TensorType:
        return vector(sum(part.width() for part in inputs))

    def evaluate(self, *inputs: Array) -> Array:
        return np.concatenate(inputs, axis=1)


@dataclass(frozen=True, eq=False)
class Clamp(Op):
    """Replace NaN with `fill`, then limit to low..high. The result is always finite."""

    name = "clamp"
    fill: Floats
    low: Floats
    high: Floats

    def infer(self, *inputs: TensorType) -> TensorType:
        for name in ("fill", "low", "high"):
            require_shape(name, getattr(self, name), inputs[0].width())
        require((self.low <= self.high).all(), "low is above high")
        return inputs[0]

    def evaluate(self, *inputs: Array) -> Array:
        return np.clip(np.where(np.isnan(inputs[0]), self.fill, inputs[0]), self.low, self.high)


@dataclass(frozen=True, eq=False)
class Affine(Op):
    """(x - centre) * scale. Subtracting first keeps the digits of a column such as 1e10 +- 1e4."""

    name = "affine"
    centre: Floats
    scale: Floats

    def infer(self, *inputs: TensorType) -> TensorType:
        require_shape("centre", self.centre, inputs[0].width())
        require_shape("scale", self.scale, inputs[0].width())
        return inputs[0]

    def evaluate(self, *inputs: Array) -> Array:
        return (inputs[0] - self.centre) * self.scale


@dataclass(frozen=True, eq=False)
class SignedLog(Op):
    """sign(x) * log2(1 + |x|), exact at powers of two and straight between them.

    That curve is a float's bit pattern read as an integer. A model learns as well from it as from
    the true logarithm, it needs no maths library, and every CPU gives the same bits.
    """

    name = "signed_log"

    def infer(self, *inputs: TensorType) -> TensorType:
        return vector(inputs[0].width())

    def evaluate(self, *inputs: Array) -> Array:
        bits = (np.abs(inputs[0]) + np.float32(1)).view(np.int32) - FLOAT32_ONE_BITS
        octaves = bits.astype(np.float32) * np.float32(2.0**-FLOAT32_MANTISSA_BITS)
        return np.copysign(octaves, inputs[0])


@dataclass(frozen=True, eq=False)
class Lookup(Op):
    """The sum of one table row per category column: a one-hot product without the zeros.

    Column `i` has `sizes[i]` categories. NaN is missing; any other value out of range is unseen.
    A fraction is cut off.
    """

    name = "lookup"
    columns: Ints
    sizes: Ints
    table: Floats

    @property
    def first_rows(self) -> Array:
        rows = self.sizes.astype(np.int64) + FIRST_CATEGORY_ROW
        return np.cumsum(rows) - rows

    @property
    def dtype(self) -> str:
        return "float32" if self.table.dtype == np.float32 else "int32"

    def infer(self, *inputs: TensorType) -> TensorType:
        require_shape("columns", self.columns, None)
        require_indices("columns", self.columns, inputs[0].width())
        require(len(self.columns) <= _MAX_LOOKUP_COLUMNS, "it has too many columns")
        require_shape("sizes", self.sizes, len(self.columns))
        require_indices("sizes", self.sizes, 2**FLOAT32_MANTISSA_BITS)
        rows = int(self.sizes.sum()) + FIRST_CATEGORY_ROW * len(self.sizes)
        require_shape("table", self.table, rows, None)
        return vector(self.table.shape[1], self.dtype)

    def rows(self, values: Array) -> Array:
        """The table row that each record's each category selects."""
        codes = values[:, self.columns]
        known = (codes >= 0) & (codes < self.sizes)
        other = np.where(np.isnan(codes), MISSING_CODE, UNSEEN_CODE)
        return self.first_rows + FIRST_CATEGORY_ROW + np.where(known, codes, other).astype(np.int64)

    def evaluate(self, *inputs: Array) -> Array:
        total = np.zeros((len(inputs[0]), self.table.shape[1]), self.dtype)
        for rows in self.rows(inputs[0]).T:
            total += self.table[rows]
        return total


@dataclass(frozen=True, eq=False)
class IntLookup(Lookup):
    """A look-up in an int8 table, summed as int32, where a one-hot input counts as 255."""

    name = "int_lookup"
    table: Int8s

    def evaluate(self, *inputs: Array) -> Array:
        return super().evaluate(*inputs) * np.int32(UINT8_MAX)
