"""Rewrites convolution and pooling over a window of records into a step that reuses earlier rows.

A row that no padding reaches is *steady*: one record later, the same numbers belong one record
further up. So each layer computes its newest steady row and the rows at its edges, and takes the
rest from a ring. The ring gets a row for every record, which serves each phase of pooling in turn.

The last rows of a later layer read mostly steady rows, so their sums too are carried along.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from vedette.compiler.state import rings
from vedette.graph import Array, Graph, GraphError, ops
from vedette.graph.ops.base import Ints, TensorType, vector
from vedette.graph.signals import Memory, Signal, apply, concat, record, trace, window


@dataclass(frozen=True, eq=False)
class ConvRows(ops.Op):
    """Some rows of a convolution's result. It arises only here, and is never in a file.

    A second input holds sums to start from. The rows may then lie above the image, below 0.
    """

    name = "conv_rows"
    arity = range(1, 3)
    conv: ops.Conv
    rows: Ints

    def infer(self, *inputs: TensorType) -> TensorType:
        return vector(len(self.rows) * len(self.conv.bias) * self.conv.columns)

    def evaluate(self, *inputs: Array) -> Array:
        above = -int(self.rows.min(initial=0))
        image = np.pad(inputs[0], [(0, 0), (above * self.conv.channels * self.conv.columns, 0)])
        sums = self.conv.sums(image)[:, self.rows + above]
        return self.conv.activated(sums + sum(more.reshape(sums.shape) for more in inputs[1:]))


def _row_of(signal: Signal, number: int, width: int) -> Signal:
    return apply(ops.Slice(number * width, (number + 1) * width), signal)


@dataclass(frozen=True, eq=False)
class _Image:
    height: int
    steady: range
    records_per_row: int
    before_start: Array  # any steady row, until the stream's first record
    computed: Signal  # the rows in `_fresh_rows`

    def gather(self, rows: Sequence[int]) -> Signal:
        width, fresh = len(self.before_start), _fresh_rows(self.height, self.steady)
        ages = {r: (self.steady[-1] - r) * self.records_per_row for r in rows if r not in fresh}
        oldest = max(ages.values(), default=0)
        newest = _row_of(self.computed, fresh.index(self.steady[-1]), width)
        ring = window(newest, oldest + 1, self.before_start) if ages else newest
        return concat(
            *(
                _row_of(ring, oldest - ages[r], width)
                if r in ages
                else _row_of(self.computed, fresh.index(r), width)
                for r in rows
            )
        )

    def whole(self) -> Signal:
        return self.gather(range(self.height))


def _fresh_rows(height: int, steady: range) -> list[int]:
    return [*range(steady.start), *range(steady[-1], height)]


def _at_rest(op: ops.Op, image: _Image, rows: int) -> Array:
    return op.evaluate(np.tile(image.before_start, (1, rows)))[0]


def _some_rows(op: ops.Conv, image: _Image, rows: Sequence[int]) -> Signal:
    """Stacked into a short image, each row still has the same neighbours and padding."""
    reach = op.weights.shape[2] // 2
    near = {row + step for row in rows for step in range(-reach, reach + 1)}
    read = sorted(near.intersection(range(image.height)))
    return apply(ConvRows(op, np.searchsorted(read, rows)), image.gather(read))


def _last_rows(op: ops.Conv, image: _Image) -> Signal:
    """From the result's newest steady row on. A steady input row meets each kernel row only once.

    `sums[k]` is the kernel's rows up to k, laid so that row k is on the newest steady input row.
    """
    outputs, channels, height, side = op.weights.shape
    width, newest = outputs * op.columns, image.steady[-1]
    by_row = op.weights.transpose(2, 0, 1, 3).reshape(-1, channels, 1, side)
    zeros = np.zeros(len(by_row))
    each_row = ops.Conv(by_row, zeros, zeros + 1, zeros, op.columns, relu=False)
    products = apply(each_row, image.gather([newest]))
    sums = [_row_of(products, 0, width)]
    for at_rest in _at_rest(each_row, image, 1).reshape(height, width).cumsum(axis=0)[:-1]:
        a_row_ago = _row_of(window(sums[-1], image.records_per_row + 1, at_rest), 0, width)
        sums.append(a_row_ago + _row_of(products, len(sums), width))
    edge = range(newest + 1, image.height)
    rows = np.arange(newest - height // 2, image.height) - edge.start
    return apply(ConvRows(op, rows), image.gather(edge), concat(*sums[::-1][: len(rows)]))


def _convolved(op: ops.Conv, image: _Image) -> _Image | None:
    reach = op.weights.shape[2] // 2
    if not (steady := range(image.steady.start + reach, image.steady.stop - reach)):
        return None
    # Integer sums may be too large to carry exactly in a float.
    if type(op) is ops.Conv and 0 < image.height - image.steady.stop <= reach:
        computed = concat(_some_rows(op, image, range(steady.start)), _last_rows(op, image))
    else:
        computed = _some_rows(op, image, _fresh_rows(image.height, steady))
    before_start = _at_rest(ConvRows(op, np.array([reach])), image, 2 * reach + 1)
    return replace(image, steady=steady, before_start=before_start, computed=computed)


def _pooled(op: ops.MaxPool, image: _Image) -> _Image | None:
    if not (steady := range((image.steady.start + 1) // 2, image.steady.stop // 2)):
        return None
    height = image.height // 2
    pairs = image.gather([2 * r + half for r in _fresh_rows(height, steady) for half in (0, 1)])
    return _Image(
        height, steady, 2 * image.records_per_row, _at_rest(op, image, 2), apply(op, pairs)
    )


def _slid(op: ops.Op, image: _Image) -> _Image | None:
    if not isinstance(op, ops.Conv | ops.MaxPool):
        return None
    if op.channels * op.columns != len(image.before_start):
        return None
    return _convolved(op, image) if isinstance(op, ops.Conv) else _pooled(op, image)


def slide(graph: Graph) -> Graph:
    """A graph that gives the same outputs for every stream. Its state may be another."""
    if graph.states and (graph.has(ops.Conv) or graph.has(ops.MaxPool)):
        with suppress(GraphError):  # the rings may be over a graph's limits
            return _rewritten(graph)
    return graph


@np.errstate(all="ignore")
def _rewritten(graph: Graph) -> Graph:
    memories = [Memory(state.initial) for state in graph.states]
    values: list[Signal] = [record(graph.input.size), *memories]
    row_widths, images = rings(graph), dict[int, _Image]()
    for value, node in graph.numbered():
        first = node.inputs[0] if node.inputs else -1
        if first in images and (image := _slid(node.op, images[first])):
            images[value] = image
            values.append(image.whole())
            continue
        values.append(apply(node.op, *(values[v] for v in node.inputs)))
        if first in row_widths:
            state, width = graph.states[first - 1], row_widths[first]
            if len(row := state.repeated(width)) == width:
                height = len(state.initial) // width
                images[value] = _Image(height, range(height), 1, row, values[node.inputs[1]])
    for memory, state in zip(memories, graph.states, strict=True):
        memory.becomes(values[state.update])
    return trace(*(values[value] for value in graph.outputs))
