"""Moves values between record-major memory and a feature-major tile."""

from collections.abc import Callable, Iterator

from vedette.compiler.loops import Buffer, Expr, Scalar, index
from vedette.compiler.lower.tile import Stored, Tile

_LANES_PER_GROUP = 4
_ROWS_WRITTEN_TOGETHER = 16
_MAX_WIDTH_TO_SHUFFLE = 8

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


def store_transposed(tile: Tile, result: Stored, output: Buffer, first: Expr) -> None:
    """Write `result` to the records of `output` from `first` on."""
    code, lanes, width = tile.code, tile.lanes, result.width
    # Only AVX-512 picks any lanes of two vectors in one instruction.
    if lanes > 1 and tile.target.unit == "avx512" and width <= _MAX_WIDTH_TO_SHUFFLE:
        with tile.each_vector() as row:
            columns = [code.let("column", result.at(at, row)) for at in range(width)]
            for start in range(0, width * lanes, lanes):
                places = [divmod(start + lane, width) for lane in range(lanes)]
                mixed = columns[0].shuffle(columns[0], [record for record, _ in places])
                for column in range(1, width):
                    picks = [lanes + r if at == column else i for i, (r, at) in enumerate(places)]
                    mixed = mixed.shuffle(columns[column], picks)
                code.store(output, (first + row) * width + start, mixed.cast(output.scalar))
        return
    if tile.rows == 1:
        for feature in tile.each_feature(result):
            code.store(output, first * width + feature, result.one(feature, 0).cast(output.scalar))
        return
    together = min(tile.rows, _ROWS_WRITTEN_TOGETHER)
    with code.loop("row", tile.rows, together) as row, code.loop("feature", width) as feature:
        at = code.let("start", (first + row) * width + feature)
        for offset in range(together):
            item = result.one(feature, row + offset).cast(output.scalar)
            code.store(output, at + offset * width, item)


def sums_of_lanes(tile: Tile, vectors: list[Expr]) -> Expr:
    """Given a vector for each lane of the tile, their sums. One vector adds in the same order."""
    lanes = vectors[0].type.lanes
    for low, high in _rounds(lanes):
        pairs = zip(vectors[::2], vectors[1::2] or vectors, strict=True)
        vectors = [tile.code.let("half", a.shuffle(b, low) + a.shuffle(b, high)) for a, b in pairs]
    if tile.lanes > 1:
        return vectors[0]
    scratch = tile.code.stack("sum", Scalar.F32, lanes)
    tile.code.store(scratch, 0, vectors[0])
    return scratch.load(0)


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
