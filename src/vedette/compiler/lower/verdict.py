"""Lowers the steps from logits to a verdict."""

from vedette.compiler.loops import Expr, Scalar, index, select
from vedette.compiler.lower.layers import exp
from vedette.compiler.lower.tile import Position, Tensor, Tile
from vedette.graph import ops
from vedette.graph.ops.layers import EXP_FLOOR
from vedette.graph.ops.verdict import DOUBT_FLOOR, LOGIT_LIMIT


def softmax(tile: Tile, op: ops.Softmax, x: Tensor) -> Tensor:
    def finite(value: Expr, _: Position) -> Expr:
        return tile.code.let("raised", value.at_least(-LOGIT_LIMIT)).at_most(LOGIT_LIMIT)

    logits = tile.map(tile.stored(x), finite)
    top = tile.reduce("top", logits, -LOGIT_LIMIT, lambda top, value: value.at_least(top))

    def power(feature: Position, row: Position) -> Expr:
        below_top = tile.code.let("below_top", logits.at(feature, row) - top.at(0, row))
        return exp(tile, below_top.at_least(EXP_FLOOR))

    return normalize(tile, ops.Normalize(), Tensor(x.width, Scalar.F32, power))


def normalize(tile: Tile, op: ops.Normalize, x: Tensor) -> Tensor:
    votes = tile.stored(x)
    total = tile.sum(votes)
    return Tensor(x.width, Scalar.F32, lambda c, row: votes.at(c, row) / total.at(0, row))


def attack_share(tile: Tile, op: ops.AttackShare, x: Tensor) -> Tensor:
    is_attack = tile.flags("is_attack", op.is_attack)
    total = tile.sum(tile.map(x, lambda value, c: select(is_attack(c), value, 0)))
    return tile.map(total, lambda value, _: value.at_most(1))


def doubt(tile: Tile, op: ops.Doubt, x: Tensor, share: Tensor) -> Tensor:
    x, share = tile.stored(x), tile.stored(share)
    is_attack = tile.flags("is_attack", op.is_attack)
    attacks = tile.sum(tile.map(x, lambda p, c: select(is_attack(c), p + DOUBT_FLOOR, 0)))
    benign = tile.sum(tile.map(x, lambda p, c: select(~is_attack(c), p, 0)))

    def at(c: Position, row: Position) -> Expr:
        p = tile.code.let("p", x.at(c, row))
        moved = share.at(0, row) * benign.at(0, row)
        gained = p + moved * (p + DOUBT_FLOOR) / attacks.at(0, row)
        return select(is_attack(c), gained, p * (tile.number(1) - share.at(0, row)))

    return Tensor(x.width, Scalar.F32, at)


def gate(tile: Tile, op: ops.Gate, x: Tensor, score: Tensor) -> Tensor:
    is_attack, score = tile.flags("is_attack", op.is_attack), tile.stored(score)

    def at(c: Position, row: Position) -> Expr:
        flagged = score.at(0, row) > op.threshold
        return select(flagged.eq(is_attack(c)), x.at(c, row), -1)

    return Tensor(x.width, Scalar.F32, at)


def argmax(tile: Tile, op: ops.ArgMax, x: Tensor) -> Tensor:
    code, result = tile.code, tile.allocate("best", 1, Scalar.I32)
    with tile.each_vector() as row:
        top, best = code.let("top", x.at(0, row)), code.let("best", tile.number(0, Scalar.I32))
        for feature in tile.each_feature(x, start=1):
            value = code.let("x", x.at(feature, row))
            here = index(feature).cast(Scalar.I32).splat(tile.lanes)
            code.set(best, select(value > top, here, best))
            code.set(top, value.at_least(top))
        tile.put(result, 0, row, best)
    return result
