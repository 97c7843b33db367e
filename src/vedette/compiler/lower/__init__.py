"""Lowering: from the graph to the loop form, with a schedule for batches and one for a row."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from vedette.compiler.loops import (
    Buffer,
    Comment,
    Expr,
    Function,
    Prefetch,
    Scalar,
    Storage,
    const,
    index,
    select,
)
from vedette.compiler.lower import (
    arithmetic,
    distance,
    encode,
    images,
    layers,
    state,
    trees,
    verdict,
)
from vedette.compiler.lower.linear import linear, linear_value
from vedette.compiler.lower.tile import Stored, Tensor, Tile
from vedette.compiler.lower.transpose import load_transposed, store_transposed
from vedette.compiler.sliding import ConvRows
from vedette.compiler.state import initial_state
from vedette.compiler.target import Layout, Target
from vedette.compiler.writer import TooLargeError, Writer
from vedette.graph import INPUT, Graph, ops

LOWERINGS: dict[type[ops.Op], Callable[..., Tensor]] = {
    **dict.fromkeys(arithmetic.FORMULAS, arithmetic.element_wise),
    ops.Constant: arithmetic.constant,
    ops.Number: arithmetic.constant,
    ops.Sum: arithmetic.sum_,
    ops.Push: state.push,
    ops.Slice: encode.slice_,
    ops.Take: encode.take,
    ops.Concat: encode.concat,
    ops.Clamp: encode.clamp,
    ops.Affine: encode.affine,
    ops.SignedLog: encode.signed_log,
    ops.Lookup: encode.lookup,
    ops.IntLookup: encode.int_lookup,
    ops.Dense: layers.dense,
    ops.Sigmoid: layers.sigmoid,
    ops.Quantize: layers.quantize,
    ops.IntDense: layers.int_dense,
    ops.Conv: images.conv,
    ops.IntConv: images.conv,
    ConvRows: images.conv_rows,
    ops.MaxPool: images.max_pool,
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


def lower_record(graph: Graph, target: Target, name: str, scalar: Scalar = Scalar.F32) -> Function:
    """`name(input, [state,] result_0, ...)` for one record, whose values are of type `scalar`."""
    code = Writer(name)
    source = code.buffer_parameter("input", scalar, Storage.INPUT)
    memory, outputs = _state_and_outputs(code, graph, bool(graph.states))
    tile = _one_row(code, target, graph)
    states = state.states_at(tile, graph, memory, 0) if memory else {}
    _run(tile, graph, {INPUT: _record(tile, graph, source, index(0)), **states}, outputs, index(0))
    return code.function


def lower_restart(graph: Graph, target: Target, name: str) -> Function:
    """`name(state)`, which begins a stream."""
    tile = _one_row(Writer(name), target, graph)
    memory = tile.code.buffer_parameter("state", Scalar.F32, Storage.OUTPUT)
    state.restart(tile, graph, state.states_at(tile, graph, memory, 0))
    return tile.code.function


def lower_batch(graph: Graph, target: Target, name: str, layout: Layout) -> Function:
    """`name(count, input, [state,] result_0, ...)`, in the largest tiles that fit.

    For a layout with slots, it is `name(count, input, slots, started, state, result_0, ...)`.
    """
    if layout.has_slots:
        return _streams(graph, target, name, Scalar(layout.dtype))
    if _has_batch_schedule(graph) and target.lanes > 1 and layout is not Layout.SINGLE_ROWS:
        for vectors in [_VECTORS_PER_TREE_TILE] * graph.has(ops.Trees) + [_VECTORS_PER_TILE]:
            with suppress(TooLargeError):
                function = _batch(graph, target, name, layout, vectors * target.lanes)
                fits_cache = function.bytes_in(Storage.STACK) <= _MAX_TREE_TILE_BYTES
                if (fits_cache or vectors == _VECTORS_PER_TILE) and not function.is_sprawling:
                    return function
    return _batch(graph, target, name, layout, tile_rows=0)


def _has_batch_schedule(graph: Graph) -> bool:
    return not (graph.states or any(map(graph.has, (ops.Conv, ConvRows, ops.MaxPool))))


def _one_row(code: Writer, target: Target, graph: Graph) -> Tile:
    return Tile(code, target, rows=1, lanes=1, alone=not _has_batch_schedule(graph))


def _record(tile: Tile, graph: Graph, source: Buffer, number: Expr) -> Tensor:
    values = tile.view(source, graph.input.size, 1, number * graph.input.size)
    if source.scalar is Scalar.F32:
        return values
    return Tensor(
        values.width, Scalar.F32, lambda *at: values.at(*at).cast(Scalar.F32), is_free=True
    )


def _streams(graph: Graph, target: Target, name: str, scalar: Scalar) -> Function:
    code = Writer(name)
    count = code.index_parameter("count")
    source = code.buffer_parameter("input", scalar, Storage.INPUT)
    slots = code.buffer_parameter("slots", Scalar.I32, Storage.INPUT)
    started = code.buffer_parameter("started", Scalar.U8, Storage.OUTPUT)
    memory, outputs = _state_and_outputs(code, graph, has_state=True)
    assert memory is not None
    tile = _one_row(code, target, graph)
    with code.loop("record", count) as number:
        given = code.let("given", index(slots.load(number)))
        slot = code.let("slot", select(given < 0, index(-1) - given, given))
        start = code.let("start", slot * len(initial_state(graph)))
        states = state.states_at(tile, graph, memory, start)
        with code.when((given < 0) | started.load(slot).eq(0)):
            code.store(started, slot, const(1, Scalar.U8))
            state.restart(tile, graph, states)
        _run(tile, graph, {INPUT: _record(tile, graph, source, number), **states}, outputs, number)
    return code.function


def _batch(graph: Graph, target: Target, name: str, layout: Layout, tile_rows: int) -> Function:
    code, width = Writer(name), graph.input.size
    count = code.index_parameter("count")
    source = code.buffer_parameter("input", Scalar.F32, Storage.INPUT)
    memory, outputs = _state_and_outputs(code, graph, bool(graph.states))

    along_rows = None if layout is Layout.COLUMNS else linear_value(graph, target)

    def run(tile: Tile, first: Expr) -> None:
        known = state.states_at(tile, graph, memory, 0) if memory else {}
        if along_rows:
            known[along_rows] = linear(tile, graph, along_rows, source, first)
        elif layout is Layout.COLUMNS:
            known[INPUT] = tile.view(source, width, count, first)
        elif tile.rows == 1:
            known[INPUT] = _record(tile, graph, source, first)
        else:
            known[INPUT] = _load_records(tile, source, width, first)
        _run(tile, graph, known, outputs, first)

    rows_left = code.let("rows_left", count)
    if tile_rows:
        with code.when(count >= tile_rows):
            code.set(rows_left, index(0))
            with code.loop("tile", count, tile_rows) as start:
                # The last tile overlaps the one before, and scores a few records twice.
                first = code.let("first", start.at_most(count - tile_rows))
                run(Tile(code, target, tile_rows, target.lanes), first)
    with code.loop("record", rows_left) as first:
        run(_one_row(code, target, graph), first)
    return code.function


def _load_records(tile: Tile, source: Buffer, width: int, first: Expr) -> Stored:
    code, records = tile.code, tile.allocate("records", width)
    load_transposed(
        tile, records, lambda row, at, lanes: source.load(first * width + at + row * width, lanes)
    )
    ahead = code.let("ahead", (first + tile.rows) * width)
    last = code.let("last", ahead + tile.rows * width)

    def prefetch(floats: int) -> None:
        for _ in range(0, floats, _FLOATS_PER_CACHE_LINE):
            code.emit(Prefetch(source, ahead.at_most(last)))
            code.set(ahead, ahead + _FLOATS_PER_CACHE_LINE)

    tile.prefetches.append(prefetch)
    return records


def _state_and_outputs(
    code: Writer, graph: Graph, has_state: bool
) -> tuple[Buffer | None, list[Buffer]]:
    memory = code.buffer_parameter("state", Scalar.F32, Storage.OUTPUT) if has_state else None
    return memory, [
        code.buffer_parameter(f"result_{i}", Scalar(graph.types[value].dtype), Storage.OUTPUT)
        for i, value in enumerate(graph.outputs)
    ]


def _run(
    tile: Tile, graph: Graph, known: dict[int, Tensor], outputs: list[Buffer], first: Expr
) -> None:
    """Lower every node that an output needs, then write the outputs and the new state."""
    code = tile.code
    uses = Counter([*graph.outputs, *(entry.update for entry in graph.states)])
    for value, node in reversed(graph.numbered()):
        uses.update(node.inputs if uses[value] and value not in known else ())
    values = dict(known)
    fused: Counter[int] = Counter()
    for value, node in graph.numbered():
        if uses[value] and value not in known:
            code.emit(Comment(node.op.name))
            result = LOWERINGS[type(node.op)](tile, node.op, *(values[v] for v in node.inputs))
            kept = uses[value] > 1 and not result.is_free
            chain = 1 + sum(fused[v] for v in node.inputs)
            values[value] = tile.stored(result) if kept or chain > _MAX_FUSED_OPERATIONS else result
            fused[value] = 0 if isinstance(values[value], Stored) else chain

    code.emit(Comment("outputs"))
    for output, value in zip(outputs, graph.outputs, strict=True):
        store_transposed(tile, tile.stored(values[value]), output, first)
    # Every update is computed before any state changes. A ring has changed already.
    updates = [
        (tile.stored(values[entry.update], on_stack=True), place)
        for value, entry in enumerate(graph.states, start=1)
        if isinstance(place := known[value], Stored)
    ]
    for update, place in updates:
        tile.copy(update, place)
