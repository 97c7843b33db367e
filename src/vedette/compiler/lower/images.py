"""Lowers convolution and pooling. The lanes run across the columns of an image.

One row of a convolution is then a dense layer over a tile, whose records are that row's pixels.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from vedette.compiler.loops import Buffer, Expr, Scalar, const, index
from vedette.compiler.lower import encode
from vedette.compiler.lower.contraction import Contraction, Site
from vedette.compiler.lower.integers import Packing, to_byte
from vedette.compiler.lower.tile import Position, Tensor, Tile
from vedette.compiler.sliding import ConvRows
from vedette.graph import Array, ops


@dataclass(frozen=True)
class _Operands:
    """What a convolution multiplies. A plane is a channel, or the channels packed in one word."""

    pixels: Callable[[Expr, Expr, Expr, int], Expr]  # (row, plane, column, lanes)
    margin: Expr
    weights: Array  # by row, column, plane and output
    bias: Array
    step: Callable[[Expr, Expr, Expr], Expr]


def _in_floats(tile: Tile, op: ops.Conv, x: Tensor) -> _Operands:
    read = tile.side_by_side(x)

    def pixels(row: Expr, channel: Expr, column: Expr, lanes: int) -> Expr:
        return read((row * op.channels + channel) * op.columns + column, lanes)

    zero, weights = const(0, Scalar.F32, tile.target.lanes), op.weights.transpose(2, 3, 1, 0)
    return _Operands(pixels, zero, weights, op.bias, lambda total, a, b: a.muladd(b, total))


def _in_integers(tile: Tile, op: ops.IntConv, x: Tensor) -> _Operands:
    floats, packing = _in_floats(tile, op, x), Packing(tile.target.dot)

    def words(row: Expr, plane: Expr, column: Expr, lanes: int) -> Expr:
        parts = []
        for part in range(min(packing.per_word, op.channels)):
            # Past the last channel any byte will do, as its weights are zero.
            channel = (plane * packing.per_word + part).at_most(op.channels - 1)
            scaled = floats.pixels(row, channel, column, lanes) * op.input_scale
            parts.append(to_byte(tile, scaled, op.zero_point))
        return packing.pack(parts)

    return _Operands(
        words,
        packing.pack([const(op.zero_point, Scalar.U32, tile.target.lanes)] * packing.per_word),
        packing.weights(floats.weights, widened=tile.target.lanes > 1),
        packing.bias(op.bias, floats.weights.reshape(-1, len(op.bias)), op.zero_point),
        packing.step,
    )


def _padded(tile: Tile, op: ops.Conv, operands: _Operands, rows: int, pitch: int) -> Buffer:
    code, margin, (height, width, planes, _) = tile.code, operands.margin, operands.weights.shape
    image = code.stack("padded", margin.type.scalar, (rows + height - 1) * planes * pitch)
    above, left = height // 2, width // 2
    with code.loop("row", rows + above, start=-above) as row, code.loop("plane", planes) as plane:
        start = code.let("start", ((row + above) * planes + plane) * pitch)
        with code.loop("column", pitch, margin.type.lanes) as column:
            code.store(image, start + column, margin)
        with code.when((row >= 0) & (row < rows)):
            for column, lanes in tile.each_span(op.columns):
                code.store(image, start + column + left, operands.pixels(row, plane, column, lanes))
    return image


def _convolve(tile: Tile, op: ops.Conv, x: Tensor, wanted: Array, *sums: Tensor) -> Tensor:
    code, lanes, rows = tile.code, tile.target.lanes, x.width // (op.channels * op.columns)
    operands = _in_integers(tile, op, x) if isinstance(op, ops.IntConv) else _in_floats(tile, op, x)
    height, width, planes, outputs = operands.weights.shape
    group = lanes * min(-(-op.columns // lanes), tile.target.registers // 8)
    groups = -(-op.columns // group)
    pitch = groups * group + width - 1 + (1 - width) % lanes
    image = _padded(tile, op, operands, rows, pitch)

    # Along a row last, so that taps which share cache lines come together.
    down, plane, right = np.indices((height, planes, width)).reshape(3, -1)
    offsets = code.indices("taps", (down * planes + plane) * pitch + right)
    across = replace(tile, rows=group, lanes=lanes, alone=False)
    product = Contraction(across, [operands.weights[down, right, plane]])
    bias = product.per_output("bias", operands.bias)
    scale, shift = product.per_output("scale", op.scale), product.per_output("shift", op.shift)
    top, size = int(wanted.min()), len(wanted) * outputs * op.columns
    row_numbers = code.indices("rows", wanted - top)
    # Whole groups of columns are read, so the last one runs past the sums.
    zeros = tile.filled(group, 0)
    carried = [tile.side_by_side(encode.concat(tile, ops.Concat(), each, zeros)) for each in sums]
    result = code.stack("convolved", Scalar.F32, size + group)

    # Stores run past the end of a channel, into the start of the next. So groups of columns go
    # from right to left, and what comes later overwrites the excess.
    with code.loop("row", len(wanted)) as position, code.loop("group", groups) as from_right:
        row = code.let("row", index(row_numbers.load(position)) + top)
        column = code.let("column", (index(groups - 1) - from_right) * group)
        corner = code.let("corner", row * (planes * pitch) + column)
        first = code.let("first", position * (outputs * op.columns) + column)

        def patch(tap: Position, pixel: Position) -> Expr:
            return image.load(corner + index(offsets.load(tap)) + pixel, lanes)

        def place(site: Site) -> Expr:
            return first + site.output * op.columns + site.row

        def begin(site: Site) -> Expr:
            return sum((read(place(site), lanes) for read in carried), bias(site))

        def finish(site: Site, total: Expr) -> None:
            active = (total.at_least(0) if op.relu else total).cast(Scalar.F32)
            scaled = code.let("scaled", active * scale(site))
            code.store(result, place(site), scaled + shift(site))

        # A margin of zeros adds nothing, so its taps are left out. Rows above the image rely on
        # that, as their first taps lie before the buffer.
        inside = None
        if operands.margin.equals_const(0):
            start = (index(height // 2) - row).at_least(0) * (planes * width)
            stop = (index(rows + height // 2) - row).at_most(height) * (planes * width)
            inside = code.let("start", start), code.let("stop", stop)
        patches = Tensor(offsets.length, image.scalar, patch, is_free=True)
        product.emit(patches, begin, operands.step, finish, only=inside)
    return tile.view(result, size, 1)


def conv(tile: Tile, op: ops.Conv, x: Tensor) -> Tensor:
    return _convolve(tile, op, x, np.arange(x.width // (op.channels * op.columns)))


def conv_rows(tile: Tile, op: ConvRows, x: Tensor, *sums: Tensor) -> Tensor:
    return _convolve(tile, op.conv, x, op.rows, *sums)


def max_pool(tile: Tile, op: ops.MaxPool, x: Tensor) -> Tensor:
    code, read = tile.code, tile.side_by_side(x)
    row_width, columns = op.channels * op.columns, op.columns // 2
    rows = x.width // row_width // 2
    result = tile.allocate("pooled", rows * op.channels * columns)

    def larger(a: Expr, b: Expr) -> Expr:
        return code.let("larger", code.let("x", a).at_least(code.let("x", b)))

    with code.loop("row", rows) as row, code.loop("channel", op.channels) as channel:
        for column, lanes in tile.each_span(columns):
            at = row * (2 * row_width) + channel * op.columns + column * 2
            a, b = (
                larger(read(at + n, lanes), read(at + n + row_width, lanes)) for n in (0, lanes)
            )
            if lanes > 1:
                a, b = (a.shuffle(b, list(range(odd, 2 * lanes, 2))) for odd in (0, 1))
            tile.put(result, (row * op.channels + channel) * columns + column, 0, larger(a, b))
    return result
