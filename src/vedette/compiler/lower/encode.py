"""Lowers the encoding operations. The element-wise ones fuse into a single pass."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from vedette.compiler.loops import Expr, Scalar, index, select
from vedette.compiler.lower.arithmetic import SIGN_BIT, magnitude
from vedette.compiler.lower.tile import Position, Tensor, Tile
from vedette.compiler.lower.transpose import load_transposed
from vedette.graph import Array, ops
from vedette.graph.ops.encode import (
    FIRST_CATEGORY_ROW,
    FLOAT32_MANTISSA_BITS,
    FLOAT32_ONE_BITS,
    MISSING_CODE,
    UNSEEN_CODE,
)
from vedette.graph.ops.layers import UINT8_MAX

_UNROLLED_COLUMNS = 8
_BYTES_WORTH_HALVING = 4096
_MORE_MANTISSA_BITS, _MORE_EXPONENT_BIAS = 13, 112  # in a float32 than in a float16
_HALF_FIELDS = 0x8FFFE000  # a float16's bits, once its mantissa is in a float32's place


@dataclass(frozen=True)
class Window(Tensor):
    """The rows of a ring, oldest first."""

    # `within_row(start, stop)` gives those features, if they do not cross the end of a row.
    within_row: Callable[[int, int], Tensor | None]


def slice_(tile: Tile, op: ops.Slice, x: Tensor) -> Tensor:
    in_one_row = x.within_row(op.start, op.stop) if isinstance(x, Window) else None
    return in_one_row or x.part(op.start, op.stop - op.start)


def take(tile: Tile, op: ops.Take, x: Tensor) -> Tensor:
    columns = tile.code.indices("columns", op.columns)

    def at(feature: Position, row: Position) -> Expr:
        return x.at(index(columns.load(feature)), row)

    return Tensor(len(op.columns), x.scalar, at)


def concat(tile: Tile, op: ops.Concat, *parts: Tensor) -> Tensor:
    result, first = tile.allocate("joined", sum(part.width for part in parts)), 0
    for part in parts:
        tile.copy(part, result, first)
        first += part.width
    return result


def clamp(tile: Tile, op: ops.Clamp, x: Tensor) -> Tensor:
    fill = tile.per_feature("fill", np.clip(op.fill, op.low, op.high))
    low, high = tile.per_feature("low", op.low), tile.per_feature("high", op.high)

    def limit(value: Expr, feature: Position) -> Expr:
        raised = tile.code.let("raised", value.at_least(tile.code.let("low", low(feature))))
        # Named first: a load under a condition keeps GCC from vectorising.
        limited = tile.code.let("limited", raised.at_most(tile.code.let("high", high(feature))))
        return select(value.is_nan(), tile.code.let("fill", fill(feature)), limited)

    return replace(tile.map(x, limit), least=op.low)


def affine(tile: Tile, op: ops.Affine, x: Tensor) -> Tensor:
    centre, scale = tile.per_feature("centre", op.centre), tile.per_feature("scale", op.scale)
    result = tile.map(x, lambda value, feature: (value - centre(feature)) * scale(feature))
    if x.least is None or not (op.scale > 0).all():
        return result
    with np.errstate(all="ignore"):
        return replace(result, least=op.evaluate(x.least))


def signed_log(tile: Tile, op: ops.SignedLog, x: Tensor) -> Tensor:
    def octaves(size: Expr) -> Expr:
        above_one = ((size + 1).bitcast(Scalar.U32) - FLOAT32_ONE_BITS).cast(Scalar.I32)
        return above_one.cast(Scalar.F32) * 2.0**-FLOAT32_MANTISSA_BITS

    def logarithm(value: Expr, _: Position) -> Expr:
        if x.least is not None and (x.least >= 0).all():  # as counts and sizes are
            return octaves(value)
        bits = tile.code.let("bits", value.bitcast(Scalar.U32))
        size = octaves(magnitude(value))
        return (size.bitcast(Scalar.U32) | bits & SIGN_BIT).bitcast(Scalar.F32)

    return tile.map(x, logarithm)


def _table(tile: Tile, values: Array) -> Callable[[Expr, int], Expr]:
    """Most of a table goes unread, so a device keeps it in half floats if they lose nothing."""
    with np.errstate(over="ignore"):
        halves = values.astype(np.float16)
    is_worth_it = tile.target.is_device and values.nbytes > _BYTES_WORTH_HALVING
    if not (is_worth_it and values.dtype == np.float32 and (halves == values).all()):
        return tile.code.constant("table", values).load
    table = tile.code.constant("half_table", halves.view(np.int16))

    def widened(at: Expr, lanes: int) -> Expr:
        bits = table.load(at, lanes).cast(Scalar.I32).cast(Scalar.U32) << _MORE_MANTISSA_BITS
        return (bits & _HALF_FIELDS).bitcast(Scalar.F32) * 2.0**_MORE_EXPONENT_BIAS

    return widened


def lookup(tile: Tile, op: ops.Lookup, x: Tensor) -> Tensor:
    """Finds each record's table rows, then adds them up along the row, where memory is adjacent."""
    code, width, scalar = tile.code, op.table.shape[1], Scalar(op.dtype)
    columns = code.indices("columns", op.columns)
    sizes = tile.per_feature("sizes", op.sizes.astype(np.float32))
    firsts = tile.per_feature("first_rows", (op.first_rows + FIRST_CATEGORY_ROW).astype(np.int32))

    def start(position: Position, row: Position) -> Expr:
        category = code.let("category", x.at(index(columns.load(position)), row))
        known = (category >= 0) & (category < sizes(position))
        other = select(category.is_nan(), tile.number(MISSING_CODE), UNSEEN_CODE)
        return (select(known, category, other).cast(Scalar.I32) + firsts(position)) * width

    starts = tile.allocate("table_rows", len(op.columns), Scalar.I32)
    if tile.rows == 1 and tile.target.lanes > 1 and starts.width <= _UNROLLED_COLUMNS:
        # LLVM would make the loop one masked store, and reading that back stalls.
        for position in range(starts.width):
            tile.put(starts, position, 0, start(position, 0))
    else:
        tile.copy(Tensor(starts.width, Scalar.I32, start), starts)
    table = _table(tile, op.table)

    def summed_rows(row: Expr, feature: Expr, lanes: int) -> Expr:
        def part(position: Position) -> Expr:
            return table(index(starts.one(position, row)) + feature, lanes).cast(scalar)

        total = code.let("total", part(0))
        for unrolled in range(1, min(starts.width, _UNROLLED_COLUMNS)):
            code.set(total, total + part(unrolled))
        if starts.width > _UNROLLED_COLUMNS:
            with code.loop("column", starts.width, start=_UNROLLED_COLUMNS) as position:
                code.set(total, total + part(position))
        return total

    result = tile.allocate("looked_up", width, scalar)
    load_transposed(tile, result, summed_rows)
    return result


def int_lookup(tile: Tile, op: ops.IntLookup, x: Tensor) -> Tensor:
    return tile.map(lookup(tile, op, x), lambda total, _: total * UINT8_MAX, Scalar.I32)
