"""Lowers the element-wise operations. Each result has a variable, so no two steps are fused."""

from collections.abc import Callable
from dataclasses import replace

from vedette.compiler.loops import Expr, Scalar, select
from vedette.compiler.lower.tile import Position, Tensor, Tile
from vedette.graph import ops
from vedette.graph.ops.encode import FLOAT32_MANTISSA_BITS

SIGN_BIT, MAGNITUDE_BITS = 0x80000000, 0x7FFFFFFF


def magnitude(x: Expr) -> Expr:
    return (x.bitcast(Scalar.U32) & MAGNITUDE_BITS).bitcast(Scalar.F32)


def _floor(tile: Tile, x: Expr) -> Expr:
    """By way of an integer: SSE2 and C have no floor without a maths library."""
    has_fraction = tile.code.let("has_fraction", magnitude(x) < 2.0**FLOAT32_MANTISSA_BITS)
    cut = tile.code.let("cut", select(has_fraction, x, 0).cast(Scalar.I32).cast(Scalar.F32))
    return select(has_fraction, select(cut > x, cut - 1, cut), x)


def _modulo(tile: Tile, x: Expr, y: Expr) -> Expr:
    return x - tile.code.let("whole", _floor(tile, tile.code.let("ratio", x / y)) * y)


def _truth(tile: Tile, condition: Expr) -> Expr:
    return select(condition, tile.number(1), 0)


# Each takes the tile and an element of each input.
FORMULAS: dict[type[ops.Op], Callable[..., Expr]] = {
    ops.Add: lambda tile, x, y: x + y,
    ops.Subtract: lambda tile, x, y: x - y,
    ops.Multiply: lambda tile, x, y: x * y,
    ops.Divide: lambda tile, x, y: x / y,
    ops.Modulo: _modulo,
    ops.Min: lambda tile, x, y: select((x < y) | x.is_nan(), x, y),
    ops.Max: lambda tile, x, y: select((x > y) | x.is_nan(), x, y),
    ops.Less: lambda tile, x, y: _truth(tile, x < y),
    ops.LessEqual: lambda tile, x, y: _truth(tile, x <= y),
    ops.Equal: lambda tile, x, y: _truth(tile, x.eq(y)),
    ops.IsNan: lambda tile, x: _truth(tile, x.is_nan()),
    ops.Abs: lambda tile, x: magnitude(x),
    ops.Sqrt: lambda tile, x: x.sqrt(),
    ops.Floor: _floor,
    ops.Select: lambda tile, condition, x, y: select(condition > 0, x, y),
}


def element_wise(tile: Tile, op: ops.Op, *inputs: Tensor) -> Tensor:
    width = max(x.width for x in inputs)
    operands = [x if x.width == width or x.is_free else tile.stored(x) for x in inputs]

    def at(feature: Position, row: Position) -> Expr:
        elements = [tile.code.let("x", x.at(feature if x.width > 1 else 0, row)) for x in operands]
        return FORMULAS[type(op)](tile, *elements)

    def adjacent(feature: Position, lanes: int) -> Expr:
        elements = [
            x.adjacent(feature, lanes) if x.adjacent and x.width > 1 else x.at(0, 0).splat(lanes)
            for x in operands
        ]
        named = [tile.code.let("x", element) for element in elements]
        return FORMULAS[type(op)](replace(tile, lanes=lanes), *named)

    in_vectors = tile.alone and all(x.adjacent or x.width == 1 for x in operands)
    return Tensor(width, Scalar.F32, at, adjacent=adjacent if in_vectors else None)


def constant(tile: Tile, op: ops.Constant | ops.Number) -> Tensor:
    (values,) = op.evaluate()
    if tile.alone and (values != values[0]).any():
        return tile.view(tile.code.constant("constant", values), len(values), 1).part(
            0, len(values)
        )
    value_of = tile.per_feature("constant", values)
    return Tensor(
        len(values),
        Scalar.F32,
        lambda feature, _: value_of(feature),
        is_free=True,
        adjacent=(lambda _, lanes: value_of(0).splat(lanes)) if tile.alone else None,
    )


def sum_(tile: Tile, op: ops.Sum, x: Tensor) -> Tensor:
    return tile.sum(x)
