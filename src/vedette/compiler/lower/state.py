"""Lowers what a stream remembers."""

from dataclasses import dataclass
from itertools import accumulate

from vedette.compiler.loops import Buffer, Expr, Scalar, index, select
from vedette.compiler.lower import encode
from vedette.compiler.lower.tile import Position, Stored, Tensor, Tile
from vedette.compiler.state import rings
from vedette.graph import Graph, ops


@dataclass(frozen=True)
class Ring(Tensor):
    """A state before its `push`, which is all that may read it."""

    rows: Stored
    oldest: Stored  # the number of the oldest row


def states_at(tile: Tile, graph: Graph, buffer: Buffer, start: Position) -> dict[int, Tensor]:
    """Each state of the stream whose memory begins at `start`, by its value's number."""
    *firsts, end = accumulate((len(state.initial) for state in graph.states), initial=0)
    places = {
        value: tile.view(buffer, graph.types[value].size, 1, index(start) + first)
        for value, first in enumerate(firsts, start=1)
    }
    states: dict[int, Tensor] = dict(places)
    for position, value in enumerate(rings(graph), start=end):
        rows, oldest = places[value], tile.view(buffer, 1, 1, index(start) + position)
        states[value] = Ring(rows.width, rows.scalar, rows.at, rows, oldest)
    return states


def restart(tile: Tile, graph: Graph, states: dict[int, Tensor]) -> None:
    row_widths = rings(graph)
    for value, state in states.items():
        row = graph.states[value - 1].repeated(row_widths.get(value, state.width))
        if isinstance(state, Ring):
            tile.put(state.oldest, 0, 0, tile.number(0))
            state = state.rows
        assert isinstance(state, Stored)
        initial, width = tile.per_feature("initial", row), len(row)
        with tile.code.loop("row", state.width, width) as first, tile.code.loop("at", width) as at:
            tile.put(state, first + at, 0, initial(at))


def push(tile: Tile, op: ops.Push, history: Tensor, row: Tensor) -> Tensor:
    code, size = tile.code, history.width
    if not isinstance(history, Ring):
        kept = encode.slice_(tile, ops.Slice(row.width, size), history)
        return encode.concat(tile, ops.Concat(), kept, row)
    count = size // row.width
    # The caller owns the state, so the position in it is not trusted.
    held = code.let("held", history.oldest.at(0, 0).at_least(0)).at_most(count - 1)
    newest = code.let("newest", index(held))
    tile.copy(row, history.rows, newest * row.width)
    oldest = code.let("oldest", select(newest < count - 1, newest + 1, 0))
    tile.put(history.oldest, 0, 0, oldest.cast(Scalar.F32))

    def wrapped(feature: Position) -> Expr:
        at = code.let("at", oldest * row.width + feature)
        return code.let("at", select(at < size, at, at - size))

    def part(start: int, stop: int) -> Tensor | None:
        if start // row.width != (stop - 1) // row.width:
            return None
        return history.rows.part(wrapped(start), stop - start)

    return encode.Window(
        size, Scalar.F32, lambda feature, _: history.at(wrapped(feature), 0), part, is_free=True
    )
