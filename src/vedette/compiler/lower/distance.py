"""Lowers distances and nearest neighbours."""

import math

from vedette.compiler.loops import Expr, Scalar, const, index, select
from vedette.compiler.lower.contraction import Contraction, Site
from vedette.compiler.lower.tile import Tensor, Tile
from vedette.graph import ops


def _zero(site: Site) -> Expr:
    return const(0, Scalar.F32, site.lanes)


def _add_square(tile: Tile, total: Expr, gap: Expr) -> Expr:
    gap = tile.code.let("gap", gap)
    return gap.muladd(gap, total)


def distance(tile: Tile, op: ops.Distance, x: Tensor) -> Tensor:
    result = tile.allocate("distances", op.centres.shape[1])
    Contraction(tile, [op.centres, op.scales]).emit(
        tile.stored(x),
        start=_zero,
        step=lambda total, value, centre, scale: _add_square(tile, total, (value - centre) * scale),
        finish=lambda site, total: tile.put(result, site.output, site.row, total),
    )
    return result


def minimum(tile: Tile, op: ops.Minimum, x: Tensor) -> Tensor:
    return tile.reduce("least", x, math.inf, lambda least, value: value.at_most(least))


def neighbours(tile: Tile, op: ops.Neighbours, x: Tensor) -> Tensor:
    """Measures a block of points at a time, and keeps each record's nearest in a sorted list."""
    code, last = tile.code, op.count - 1
    product = Contraction(tile, [op.points.T])
    labels = code.indices("labels", op.labels)
    block = tile.allocate("distances", product.block_width)
    nearest = tile.allocate("nearest", op.count)
    nearest_labels = tile.allocate("nearest_labels", op.count, Scalar.I32)
    tile.copy(tile.filled(op.count, math.inf), nearest)
    tile.copy(tile.filled(op.count, 0, Scalar.I32), nearest_labels)

    def insert(point: Expr, gap: Expr, row: Expr) -> None:
        label = code.let("label", labels.load(point).cast(Scalar.I32).splat(tile.lanes))
        carried = code.let("carried", gap)
        with code.loop("rank", op.count) as rank:
            held = code.let("held", nearest.at(rank, row))
            held_label = code.let("held_label", nearest_labels.at(rank, row))
            moves = code.let("moves", gap < held)
            tile.put(nearest, rank, row, select(moves, carried, held))
            tile.put(nearest_labels, rank, row, select(moves, label, held_label))
            code.set(carried, select(moves, held, carried))
            code.set(label, select(moves, held_label, label))

    def keep_nearest(first: Expr, width: int) -> None:
        real_points = (index(len(op.points)) - first).at_most(width)
        with (
            code.loop("point", code.let("points", real_points)) as point,
            tile.each_vector() as row,
        ):
            gap = code.let("gap", block.at(point, row))
            with code.when((gap < nearest.at(last, row)).any()):
                insert(first + point, gap, row)

    product.emit(
        tile.stored(x),
        start=_zero,
        step=lambda total, value, point: _add_square(tile, total, value - point),
        finish=lambda site, total: tile.put(block, site.offset, site.row, total),
        after_block=keep_nearest,
    )
    votes = tile.allocate("votes", op.classes)
    tile.copy(tile.filled(op.classes, 0), votes)
    with code.loop("rank", op.count) as rank, code.loop("row", tile.rows) as row:
        label = code.let("label", index(nearest_labels.one(rank, row)))
        tile.put(votes, label, row, votes.one(label, row) + 1)
    return votes
