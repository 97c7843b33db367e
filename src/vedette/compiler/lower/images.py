"""Lowers convolution and pooling. The lanes run across the columns of an image.

One row of a convolution is then a dense layer over a tile, whose records are that row's pixels.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vedette.compiler.loops import Buffer, Expr, Scalar, const, index
from vedette.compiler.lower.contraction import Contraction, Site
from vedette.compiler.lower.integers import Packing, to_byte
from vedette.compiler.lower.tile import Tensor, Tile
from vedette.compiler.sliding import ConvRows
from vedette.graph import Array, ops


def _padded(
    tile: Tile,
    op: ops.Conv,
    shape: tuple[int, int, int],
    blank: Expr,
    pixels: Callable[[Expr, Expr, Expr, int], Expr],
) -> Buffer:
    """An image of this shape: `pixels(row, plane, column, lanes)` amid a margin that is `blank`."""
    code, (rows, planes, pitch) = tile.code, shape
    above, left = (side // 2 for side in op.weights.shape[2:])
    image = code.stack("padded", blank.type.scalar, rows * planes * pitch)
    with code.loop("row", rows) as row, code.loop("plane", planes) as plane:
        start = code.let("start", (row * planes + plane) * pitch)
        with code.loop("column", pitch, blank.type.lanes) as column:
            code.store(image, start + column, blank)
        with code.when((row >= above) & (row < rows - above)):
            for column, lanes in tile.each_span(op.columns):
                code.store(image, start + column + left, pixels(row + -above, plane, column, lanes))
    return image


def _convolve(tile: Tile, op: ops.Conv, x: Tensor, wanted: Array) -> Tensor:
    code, lanes, read = tile.code, tile.target.lanes, tile.side_by_side(x)
    outputs, channels, height, width = op.weights.shape
    rows = x.width // (channels * op.columns)
    group = lanes * min(-(-op.columns // lanes), tile.target.registers // 8)
    groups = -(-op.columns // group)
    pitch = groups * group + width - 1 + (1 - width) % lanes
    across = replace(tile, rows=group, lanes=lanes, alone=False)
    packing = Packing(tile.target.dot) if isinstance(op, ops.IntConv) else None
    planes = -(-channels // packing.per_word) if packing else channels

    def floats(row: Expr, channel: Expr, column: Expr, lanes: int) -> Expr:
        return read((row * channels + channel) * op.columns + column, lanes)

    shape = rows + height - 1, planes, pitch
    by_tap = op.weights.transpose(2, 3, 1, 0)
    if packing and isinstance(op, ops.IntConv):

        def words(row: Expr, plane: Expr, column: Expr, lanes: int) -> Expr:
            # Past the last channel any byte will do, as its weights are zero.
            parts = [
                floats(row, (plane * packing.per_word + part).at_most(channels - 1), column, lanes)
                for part in range(min(packing.per_word, channels))
            ]
            return packing.pack(
                [to_byte(tile, part * op.input_scale, op.zero_point) for part in parts]
            )

        blank = packing.pack([const(op.zero_point, Scalar.U32, lanes)] * packing.per_word)
        image = _padded(tile, op, shape, code.let("blank", blank), words)
        weights = packing.weights(by_tap, widened=lanes > 1)
        biases = packing.bias(op.bias, by_tap.reshape(-1, outputs), op.zero_point)
    else:
        image = _padded(tile, op, shape, across.number(0), floats)
        weights, biases = by_tap, op.bias

    # Along a row last, so that taps which share cache lines come together.
    weights = weights.swapaxes(1, 2)
    down, plane, right = np.indices(weights.shape[:3]).reshape(3, -1)
    offsets = code.indices("taps", (down * planes + plane) * pitch + right)
    row_numbers = code.indices("rows", wanted)
    product = Contraction(across, [weights.reshape(-1, outputs)])
    bias = product.per_output("bias", biases)
    scale, shift = product.per_output("scale", op.scale), product.per_output("shift", op.shift)
    size = len(wanted) * outputs * op.columns
    result = code.stack("convolved", Scalar.F32, size + group)

    # Stores run past the end of a channel, into the start of the next. So groups of columns go
    # from right to left, and what comes later overwrites the excess.
    with code.loop("row", len(wanted)) as position, code.loop("group", groups) as from_right:
        row = code.let("row", index(row_numbers.load(position)))
        column = code.let("column", (index(groups - 1) - from_right) * group)
        corner = code.let("corner", row * (planes * pitch) + column)
        first = code.let("first", position * (outputs * op.columns) + column)

        def finish(site: Site, total: Expr) -> None:
            active = (total.at_least(0) if op.relu else total).cast(Scalar.F32)
            scaled = code.let("scaled", active * scale(site))
            code.store(result, first + site.output * op.columns + site.row, scaled + shift(site))

        # Rows of zeros above and below the image add nothing.
        taps = (
            (index(height // 2) - row).at_least(0),
            (index(rows + height // 2) - row).at_most(height),
        )
        start, stop = (
            (code.let("tap", tap * (width * planes)) for tap in taps)
            if not packing
            else (0, offsets.length)
        )
        product.emit(
            Tensor(
                offsets.length,
                image.scalar,
                lambda tap, pixel: image.load(corner + index(offsets.load(tap)) + pixel, lanes),
                is_free=True,
            ),
            start=bias,
            step=packing.step
            if packing
            else lambda total, value, weight: value.muladd(weight, total),
            finish=finish,
            only=(start, stop),
        )
    return tile.view(result, size, 1)


def conv(tile: Tile, op: ops.Conv, x: Tensor) -> Tensor:
    return _convolve(tile, op, x, np.arange(x.width // (op.channels * op.columns)))


def conv_rows(tile: Tile, op: ConvRows, x: Tensor) -> Tensor:
    return _convolve(tile, op.conv, x, op.rows)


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
