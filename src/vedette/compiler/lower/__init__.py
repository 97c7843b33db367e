"""Lowering: from the graph to the loop form, with a schedule for batches and one for a row."""

from collections import Counter
from collections.abc import Callable

from vedette.compiler.loops import Buffer, Comment, Expr, Function, Prefetch, Scalar, Storage, index
from vedette.compiler.lower import distance, encode, layers, trees, verdict
from vedette.compiler.lower.tile import Stored, Tensor, Tile
from vedette.compiler.lower.transpose import load_transposed
from vedette.compiler.target import Layout, Target
from vedette.compiler.writer import Writer
from vedette.graph import Graph, ops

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

_MAX_TILE_STACK_BYTES = 1 << 20
_FLOATS_PER_CACHE_LINE = 16
_ROWS_WRITTEN_TOGETHER = 16
_VECTORS_PER_TILE = 4
_VECTORS_PER_TREE_TILE = 16  # four vectors of bytes


def lower_record(graph: Graph, target: Target, name: str) -> Function:
    """`name(input, [state,] result_0, ...)` for one record."""
    code = Writer(name)
    source = code.buffer_parameter("input", Scalar.F32, Storage.INPUT)
    state, outputs = _state_and_outputs(code, graph)
    tile = Tile(code, target, rows=1, lanes=1)
    _run(tile, graph, tile.view(source, graph.input.size, 1), state, outputs, index(0))
    return code.function


def lower_batch(graph: Graph, target: Target, name: str, layout: Layout) -> Function:
    """`name(count, input, [state,] result_0, ...)`, in the largest tiles that fit the stack."""
    if not graph.states and target.lanes > 1 and layout is not Layout.SINGLE_ROWS:
        has_trees = any(isinstance(node.op, ops.Trees) for node in graph.nodes)
        for vectors in [_VECTORS_PER_TREE_TILE] * has_trees + [_VECTORS_PER_TILE]:
            function = _batch(graph, target, name, layout, vectors * target.lanes)
            if function.bytes_in(Storage.STACK) <= _MAX_TILE_STACK_BYTES:
                return function
    return _batch(graph, target, name, layout, tile_rows=0)


def _batch(graph: Graph, target: Target, name: str, layout: Layout, tile_rows: int) -> Function:
    code, width = Writer(name), graph.input.size
    count = code.index_parameter("count")
    source = code.buffer_parameter("input", Scalar.F32, Storage.INPUT)
    state, outputs = _state_and_outputs(code, graph)

    def run(tile: Tile, first: Expr) -> None:
        if layout is Layout.COLUMNS:
            records = tile.view(source, width, count, first)
        elif tile.rows == 1:
            records = tile.view(source, width, 1, first * width)
        else:
            records = tile.allocate("records", width)
            load_transposed(
                tile,
                records,
                lambda row, feature, lanes: source.load(
                    first * width + feature + row * width, lanes
                ),
            )
            ahead = code.let("ahead", (first + tile.rows) * width)
            last = code.let("last", ahead + tile.rows * width)

            def prefetch() -> None:
                code.emit(Prefetch(source, ahead.at_most(last)))
                code.set(ahead, ahead + _FLOATS_PER_CACHE_LINE)

            tile.prefetches.append(prefetch)
        _run(tile, graph, records, state, outputs, first)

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


def _state_and_outputs(code: Writer, graph: Graph) -> tuple[Buffer | None, list[Buffer]]:
    state = code.buffer_parameter("state", Scalar.F32, Storage.OUTPUT) if graph.states else None
    return state, [
        code.buffer_parameter(f"result_{i}", Scalar(graph.types[value].dtype), Storage.OUTPUT)
        for i, value in enumerate(graph.outputs)
    ]


def _run(
    tile: Tile,
    graph: Graph,
    records: Stored,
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
        uses.update(node.inputs if uses[value] else ())
    values: dict[int, Tensor] = dict(enumerate([records, *states]))
    for value, node in graph.numbered():
        if uses[value]:
            code.emit(Comment(node.op.name))
            result = LOWERINGS[type(node.op)](tile, node.op, *(values[v] for v in node.inputs))
            kept = uses[value] > 1 or value in updates or value in graph.outputs
            values[value] = tile.stored(result) if kept else result

    code.emit(Comment("outputs"))
    for output, value in zip(outputs, graph.outputs, strict=True):
        result = tile.stored(values[value])
        together = min(tile.rows, _ROWS_WRITTEN_TOGETHER)
        with code.loop("row", tile.rows, together) as row, code.loop("feature", result.width) as at:
            start = code.let("start", (first + row) * result.width + at)
            for offset in range(together):
                item = result.one(at, row + offset).cast(output.scalar)
                code.store(output, start + offset * result.width, item)
    for destination, update in zip(states, updates, strict=True):
        tile.copy(values[update], destination)
