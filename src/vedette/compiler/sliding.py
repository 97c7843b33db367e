"""Rewrites convolution and pooling over a window of records into a step that reuses earlier rows.

A row that no padding reaches is *steady*: one record later, the same numbers belong one record
further up. So each layer computes its newest steady row and the rows at its edges, and takes the
rest from a ring. The ring gets a row for every record, which serves each phase of pooling in turn.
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
    """Some rows of a convolution's result. It arises only here, and is never in a file."""

    name = "conv_rows"
    conv: ops.Conv
    rows: Ints

    def infer(self, *inputs: TensorType) -> TensorType:
        return vector(len(self.rows) * len(self.conv.bias) * self.conv.columns)

    def evaluate(self, *inputs: Array) -> Array:
        shape = len(inputs[0]), -1, len(self.conv.bias) * self.conv.columns
        return self.conv.evaluate(*inputs).reshape(shape)[:, self.rows].reshape(len(inputs[0]), -1)


@dataclass(frozen=True, eq=False)
class _Image:
    height: int
    steady: range
    records_per_row: int
    before_start: Array  # any steady row, until the stream's first record
    computed: Signal  # the rows in `_fresh_rows`

    def gather(self, rows: Sequence[int]) -> Signal:
        width, fresh = len(self.before_start), _fresh_rows(self.height, self.steady)

        def row_of(signal: Signal, number: int) -> Signal:
            return apply(ops.Slice(number * width, (number + 1) * width), signal)

        ages = {r: (self.steady[-1] - r) * self.records_per_row for r in rows if r not in fresh}
        oldest = max(ages.values(), default=0)
        newest = row_of(self.computed, fresh.index(self.steady[-1]))
        ring = window(newest, oldest + 1, self.before_start) if ages else newest
        return concat(
            *(
                row_of(ring, oldest - ages[r])
                if r in ages
                else row_of(self.computed, fresh.index(r))
                for r in rows
            )
        )

    def whole(self) -> Signal:
        return self.gather(range(self.height))


def _fresh_rows(height: int, steady: range) -> list[int]:
    return [*range(steady.start), *range(steady[-1], height)]


def _at_rest(op: ops.Op, image: _Image, rows: int) -> Array:
    with np.errstate(all="ignore"):
        return op.evaluate(np.tile(image.before_start, (1, rows)))[0]


def _convolved(op: ops.Conv, image: _Image) -> _Image | None:
    reach = op.weights.shape[2] // 2
    if not (steady := range(image.steady.start + reach, image.steady.stop - reach)):
        return None
    fresh = _fresh_rows(image.height, steady)
    # Stacked into a short image, each fresh row still has the same neighbours and padding.
    read = sorted({r + step for r in fresh for step in range(-reach, reach + 1)})
    read = [r for r in read if 0 <= r < image.height]
    computed = apply(ConvRows(op, np.searchsorted(read, fresh)), image.gather(read))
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
            rows = graph.states[first - 1].initial.reshape(-1, row_widths[first])
            if np.array_equal(rows[1:], rows[:-1], equal_nan=True):
                images[value] = _Image(
                    len(rows), range(len(rows)), 1, rows[0], values[node.inputs[1]]
                )
    for memory, state in zip(memories, graph.states, strict=True):
        memory.becomes(values[state.update])
    return trace(*(values[value] for value in graph.outputs))
