"""The schedule for a linear model on wide records that lie one after another.

There is so little arithmetic for each input that transposing the records would be most of the work.
So the lanes run along a record as it lies, and only its few vectors of partial sums are shuffled.
"""

from dataclasses import replace

import numpy as np

from vedette.compiler.loops import Buffer, Expr, Prefetch, Scalar, select
from vedette.compiler.lower import encode
from vedette.compiler.lower.tile import Position, Stored, Tensor, Tile
from vedette.compiler.lower.transpose import sums_of_lanes
from vedette.compiler.target import Target
from vedette.graph import Graph, ops

_STEPS = {ops.Clamp: encode.clamp, ops.Affine: encode.affine}
_MAX_STEPS = 8
_MAX_RECORDS_AT_ONCE = 4
_FLOATS_AHEAD = 2048


def linear_value(graph: Graph, target: Target) -> int | None:
    """The result of a narrow dense layer, if the input goes to it alone, through scaling alone."""
    uses = graph.uses()
    for value, node in graph.numbered()[:_MAX_STEPS]:
        if graph.states or node.inputs != (value - 1,) or uses[value - 1] > 1:
            break
        if isinstance(node.op, ops.Dense):
            inputs, outputs = node.op.weights.shape
            fits_registers = outputs <= target.registers // _MAX_RECORDS_AT_ONCE
            pays = fits_registers and inputs >= outputs * target.lanes
            return value if pays and target.lanes > 1 and not node.op.relu else None
        if type(node.op) not in _STEPS:
            break
    return None


def linear(tile: Tile, graph: Graph, value: int, source: Buffer, first: Expr) -> Stored:
    """Computes `linear_value` for the records from `first` on."""
    code, lanes, width = tile.code, tile.target.lanes, graph.input.size
    *steps, layer = (node.op for node in graph.nodes[:value])
    assert isinstance(layer, ops.Dense)
    along, outputs = replace(tile, lanes=lanes, across_features=True), len(layer.bias)
    x = Tensor(width, Scalar.F32, lambda at, row: source.load((first + row) * width + at, lanes))
    for op in steps:
        x = _STEPS[type(op)](along, op, x)  # type: ignore[operator]
    weights = [along.per_feature("weights", column) for column in layer.weights.T]
    partial = code.stack("partial_sums", Scalar.F32, tile.rows * outputs * lanes)
    together = min(tile.rows, _MAX_RECORDS_AT_ONCE)
    if together * outputs > tile.target.registers * 3 // 4:
        together = -(-together // 2)

    with code.loop("row", tile.rows, together) as row:
        sums = [[code.let("sum", along.number(0)) for _ in weights] for _ in range(together)]

        def add(feature: Position, is_new: Expr | None = None) -> None:
            for offset, totals in enumerate(sums):
                if tile.rows > 1:
                    ahead = (first + row + offset) * width + feature + _FLOATS_AHEAD
                    code.emit(Prefetch(source, ahead))
                inputs = x.at(feature, row + offset)
                inputs = code.let("x", inputs if is_new is None else select(is_new, inputs, 0))
                for total, weight in zip(totals, weights, strict=True):
                    code.set(total, inputs.muladd(weight(feature), total))

        with code.loop("feature", width - width % lanes, lanes) as feature:
            add(feature)
        if rest := width % lanes:
            # The last vector overlaps the one before, so nothing is read past a record's end.
            is_new = along.per_feature(
                "is_new", (np.arange(lanes) >= lanes - rest).astype(np.float32)
            )
            add(width - lanes, is_new(0) > 0)
        for offset, totals in enumerate(sums):
            for position, total in enumerate(totals):
                code.store(partial, ((row + offset) * outputs + position) * lanes, total)

    result, bias = tile.allocate("layer", outputs), tile.per_feature("bias", layer.bias)
    with code.loop("output", outputs) as output, tile.each_vector() as row:
        places = [((row + offset) * outputs + output) * lanes for offset in range(tile.lanes)]
        total = sums_of_lanes(tile, [partial.load(at, lanes) for at in places])
        tile.put(result, output, row, total + bias(output))
    return result
