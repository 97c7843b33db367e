"""Lowering: from the graph to the loop form, with a schedule for batches and one for a row."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from vedette.compiler.loops import Buffer, Comment, Expr, Function, Prefetch, Scalar, Storage, index
from vedette.compiler.lower import distance, encode, layers, trees, verdict
from vedette.compiler.lower.linear import linear, linear_value
from vedette.compiler.lower.tile import Stored, Tensor, Tile
from vedette.compiler.lower.transpose import load_transposed, store_transposed
from vedette.compiler.target import Layout, Target
from vedette.compiler.writer import TooLargeError, Writer
from vedette.graph import INPUT, Graph, ops

LOWERINGS: dict[type[ops.Op], Callable[..., Tensor]] = {
    ops.Take: encode.take,
    ops.Concat: encode.concat,
    ops.Clamp: encode.clamp,
    ops.Affine: encode.affine,
    ops.SignedLog: encode.signed_log,
    ops.Lookup: encode.lookup,
    ops.IntLookup: encode.int_lookup,
    ops.Dense: layers.dense,
    ops.Multiply: layers.multiply,
    ops.Sigmoid: layers.sigmoid,
    ops.Quantize: layers.quantize,
    ops.IntDense: layers.int_dense,
    ops.Trees: trees.trees,
    ops.Distance: distance.distance,
    ops.Minimum: distance.minimum,
    ops.Neighbours: distance.neighbours,
    ops.Softmax: verdict.softmax,
    ops.Normalize: verdict.normalize,
    ops.AttackShare: verdict.attack_share,
    ops.Doubt: verdict.doubt,
    ops.Gate: verdict.gate,
    ops.ArgMax: verdict.argmax,
}

_MAX_TREE_TILE_BYTES = 1 << 20  # to stay in the level 2 cache
_MAX_FUSED_OPERATIONS = 16  # each is a level of recursion, here and in the printers
_FLOATS_PER_CACHE_LINE = 16
_VECTORS_PER_TILE = 4
_VECTORS_PER_TREE_TILE = 16  # four vectors of bytes


def lower_record(graph: Graph, target: Target, name: str) -> Function:
    """`name(input, [state,] result_0, ...)` for one record."""
    code = Writer(name)
    source = code.buffer_parameter("input", Scalar.F32, Storage.INPUT)
    state, outputs = _state_and_outputs(code, graph)
    tile = Tile(code, target, rows=1, lanes=1)
    _run(tile, graph, {INPUT: tile.view(source, graph.input.size, 1)}, state, outputs, index(0))
    return code.function


def lower_batch(graph: Graph, target: Target, name: str, layout: Layout) -> Function:
    """`name(count, input, [state,] result_0, ...)`, in the largest tiles that fit."""
    if not graph.states and target.lanes > 1 and layout is not Layout.SINGLE_ROWS:
        for vectors in [_VECTORS_PER_TREE_TILE] * graph.has(ops.Trees) + [_VECTORS_PER_TILE]:
            with suppress(TooLargeError):
                function = _batch(graph, target, name, layout, vectors * target.lanes)
                fits_cache = function.bytes_in(Storage.STACK) <= _MAX_TREE_TILE_BYTES
                if (fits_cache or vectors == _VECTORS_PER_TILE) and not function.is_sprawling:
                    return function
    return _batch(graph, target, name, layout, tile_rows=0)


def _batch(graph: Graph, target: Target, name: str, layout: Layout, tile_rows: int) -> Function:
    code, width = Writer(name), graph.input.size
    count = code.index_parameter("count")
    source = code.buffer_parameter("input", Scalar.F32, Storage.INPUT)
    state, outputs = _state_and_outputs(code, graph)

    along_rows = None if layout is Layout.COLUMNS else linear_value(graph, target)

    def run(tile: Tile, first: Expr) -> None:
        if along_rows:
            known = {along_rows: linear(tile, graph, along_rows, source, first)}
        elif layout is Layout.COLUMNS:
            known = {INPUT: tile.view(source, width, count, first)}
        elif tile.rows == 1:
            known = {INPUT: tile.view(source, width, 1, first * width)}
        else:
            known = {INPUT: _load_records(tile, source, width, first)}
        _run(tile, graph, known, state, outputs, first)

    rows_left = code.let("rows_left", count)
    if tile_rows:
        with code.when(count >= tile_rows):
            code.set(rows_left, index(0))
            with code.loop("tile", count, tile_rows) as start:
                # The last tile overlaps the one before, and scores a few records twice.
                first = code.let("first", start.at_most(count - tile_rows))
                run(Tile(code, target, tile_rows, target.lanes), first)
    with code.loop("record", rows_left) as first:
        run(Tile(code, target, rows=1, lanes=1), first)
    return code.function


def _load_records(tile: Tile, source: Buffer, width: int, first: Expr) -> Stored:
    code, records = tile.code, tile.allocate("records", width)
    load_transposed(
        tile, records, lambda row, at, lanes: source.load(first * width + at + row * width, lanes)
    )
    ahead = code.let("ahead", (first + tile.rows) * width)
    last = code.let("last", ahead + tile.rows * width)

    def prefetch() -> None:
        code.emit(Prefetch(source, ahead.at_most(last)))
        code.set(ahead, ahead + _FLOATS_PER_CACHE_LINE)

    tile.prefetches.append(prefetch)
    return records


def _state_and_outputs(code: Writer, graph: Graph) -> tuple[Buffer | None, list[Buffer]]:
    state = code.buffer_parameter("state", Scalar.F32, Storage.OUTPUT) if graph.states else None
    return state, [
        code.buffer_parameter(f"result_{i}", Scalar(graph.types[value].dtype), Storage.OUTPUT)
        for i, value in enumerate(graph.outputs)
    ]


def _run(
    tile: Tile,
    graph: Graph,
    known: dict[int, Stored],
    state: Buffer | None,
    outputs: list[Buffer],
    first: Expr,
) -> None:
    """Lower every node that an output needs, then write the outputs and the new state."""
    code, updates = tile.code, [entry.update for entry in graph.states]
    states, position = [], 0
    for entry in graph.states:
        assert state is not None
        states.append(tile.view(state, len(entry.initial), 1, position))
        position += len(entry.initial)

    uses = Counter([*graph.outputs, *updates])
    for value, node in reversed(graph.numbered()):
        uses.update(node.inputs if uses[value] and value not in known else ())
    values: dict[int, Tensor] = {**known, **dict(enumerate(states, start=1))}
    fused: Counter[int] = Counter()
    for value, node in graph.numbered():
        if uses[value] and value not in known:
            code.emit(Comment(node.op.name))
            result = LOWERINGS[type(node.op)](tile, node.op, *(values[v] for v in node.inputs))
            kept = uses[value] > 1 or value in updates or value in graph.outputs
            chain = 1 + sum(fused[v] for v in node.inputs)
            values[value] = tile.stored(result) if kept or chain > _MAX_FUSED_OPERATIONS else result
            fused[value] = 0 if isinstance(values[value], Stored) else chain

    code.emit(Comment("outputs"))
    for output, value in zip(outputs, graph.outputs, strict=True):
        store_transposed(tile, tile.stored(values[value]), output, first)
    for destination, update in zip(states, updates, strict=True):
        tile.copy(values[update], destination)
