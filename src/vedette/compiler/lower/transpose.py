"""Moves record-major memory into a feature-major tile, a square of vectors at a time."""

from collections.abc import Callable, Iterator

from vedette.compiler.loops import Expr, index
from vedette.compiler.lower.tile import Stored, Tile

_LANES_PER_GROUP = 4

ReadRecord = Callable[[Expr, Expr, int], Expr]


def load_transposed(tile: Tile, result: Stored, read: ReadRecord) -> None:
    """Fill `result` from `read(row, feature, lanes)`, which gives adjacent features of a record."""
    code, lanes = tile.code, tile.lanes
    if result.width < lanes or lanes == 1:
        with code.loop("row", tile.rows) as row, code.loop("feature", result.width) as feature:
            tile.put(result, feature, row, read(row, feature, 1))
        return
    with code.loop("block", result.width, lanes) as block, tile.each_vector() as row:
        # The last square overlaps the one before, so nothing is read past a record's end.
        feature = code.let("feature", block.at_most(index(result.width - lanes)))
        square = [code.let("record", read(row + lane, feature, lanes)) for lane in range(lanes)]
        for offset, column in enumerate(_transpose(tile, square)):
            tile.put(result, feature + offset, row, column)


def _transpose(tile: Tile, vectors: list[Expr]) -> list[Expr]:
    """Each round shuffles pairs of vectors. `features` follows which feature is in each lane."""
    lanes = len(vectors)
    features = [list(range(lanes))] * lanes
    for round_, halves in enumerate(_rounds(lanes)):
        bit = 1 << round_
        plan = [(i & ~bit, i | bit, halves[bool(i & bit)]) for i in range(lanes)]
        vectors = [tile.code.let("mixed", vectors[a].shuffle(vectors[b], p)) for a, b, p in plan]
        features = [[(features[a] + features[b])[lane] for lane in p] for a, b, p in plan]
    return [vectors[i] for i in sorted(range(lanes), key=lambda i: features[i][0])]


def _rounds(lanes: int) -> Iterator[tuple[list[int], list[int]]]:
    """Only the shuffles that CPUs do fastest: within 128-bit groups, then of whole groups."""
    groups = range(0, lanes, _LANES_PER_GROUP)
    for pattern in ((0, lanes, 1, lanes + 1), (0, 1, lanes, lanes + 1)):
        low = [group + lane for group in groups for lane in pattern]
        yield low, [lane + _LANES_PER_GROUP // 2 for lane in low]
    even_groups = [lane for lane in range(2 * lanes) if lane // _LANES_PER_GROUP % 2 == 0]
    for _ in range(len(groups).bit_length() - 1):
        yield even_groups, [lane + _LANES_PER_GROUP for lane in even_groups]
