"""Moves record-major memory into a feature-major tile, a square of vectors at a time."""

from collections.abc import Callable

from vedette.compiler.loops import Expr, index
from vedette.compiler.lower.tile import Stored, Tile

ReadRecord = Callable[[Expr, Expr, int], Expr]


def load_transposed(tile: Tile, result: Stored, read: ReadRecord) -> None:
    """Fill `result` from `read(row, feature, lanes)`, which gives adjacent features of a record."""
    code, lanes = tile.code, tile.lanes
    if result.width < lanes or lanes == 1:
        with code.loop("row", tile.rows) as row, code.loop("feature", result.width) as feature:
            tile.put(result, feature, row, read(row, feature, 1))
        return
    with tile.each_vector() as row, code.loop("block", result.width, lanes) as block:
        # The last square overlaps the one before, so nothing is read past a record's end.
        feature = code.let("feature", block.at_most(index(result.width - lanes)))
        square = [code.let("record", read(row + lane, feature, lanes)) for lane in range(lanes)]
        for offset, column in enumerate(_transpose(tile, square)):
            tile.put(result, feature + offset, row, column)


def _transpose(tile: Tile, vectors: list[Expr]) -> list[Expr]:
    """Each round swaps one bit of the vector's number with one bit of the lane's number."""
    lanes, distance = len(vectors), 1
    while distance < lanes:
        low = [i + lanes - distance if i & distance else i for i in range(lanes)]
        high = [i + lanes if i & distance else i + distance for i in range(lanes)]
        vectors = [
            tile.code.let(
                "mixed",
                vectors[i & ~distance].shuffle(vectors[i | distance], high if i & distance else low),
            )
            for i in range(lanes)
        ]
        distance *= 2
    return vectors
