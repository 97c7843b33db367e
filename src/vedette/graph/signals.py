"""Writes graphs with Python's operators.

    sample = record(3)
    mean = Memory(np.zeros(3))
    mean.becomes(mean + (sample - mean) / 16)
    features = trace(abs(sample - mean))

Equal steps are kept once, and steps that no output needs are dropped.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vedette.graph import ops
from vedette.graph.graph import INPUT, Graph, GraphBuilder
from vedette.graph.ops.base import Array, GraphError, TensorType, require, vector

type Operand = "Signal | float | Sequence[float] | Array"


def _operator(op: ops.Op, *, swapped: bool = False) -> Any:
    def method(self: Signal, other: Operand) -> Signal:
        return apply(op, other, self) if swapped else apply(op, self, other)

    return method


class Signal:
    """A vector for each record. Comparisons give 1 or 0, and `&`, `|` and `~` work on those."""

    __array_ufunc__ = None  # so that `array * signal` comes here

    def __init__(
        self, type_: TensorType, op: ops.Op | None = None, inputs: Sequence[Signal] = ()
    ) -> None:
        self.type, self.op, self.inputs = type_, op, inputs

    __add__ = __radd__ = _operator(ops.Add())
    __mul__ = __rmul__ = __and__ = __rand__ = _operator(ops.Multiply())
    __or__ = __ror__ = _operator(ops.Max())
    __sub__, __rsub__ = _operator(ops.Subtract()), _operator(ops.Subtract(), swapped=True)
    __truediv__, __rtruediv__ = _operator(ops.Divide()), _operator(ops.Divide(), swapped=True)
    __mod__, __rmod__ = _operator(ops.Modulo()), _operator(ops.Modulo(), swapped=True)
    __lt__, __gt__ = _operator(ops.Less()), _operator(ops.Less(), swapped=True)
    __le__, __ge__ = _operator(ops.LessEqual()), _operator(ops.LessEqual(), swapped=True)

    def __eq__(self, other: Operand) -> Signal:  # type: ignore[override]
        return apply(ops.Equal(), self, other)

    def __ne__(self, other: Operand) -> Signal:  # type: ignore[override]
        return ~(self == other)

    def __invert__(self) -> Signal:
        return self == 0

    def __neg__(self) -> Signal:
        return self * -1

    def __abs__(self) -> Signal:
        return apply(ops.Abs(), self)

    def __floordiv__(self, other: Operand) -> Signal:
        return floor(self / other)

    def __bool__(self) -> bool:
        raise GraphError("a signal is neither true nor false; use where(), & and |")

    def __len__(self) -> int:
        return self.type.size

    def __getitem__(self, key: int | slice | Sequence[int] | Array) -> Signal:
        columns = np.atleast_1d(np.arange(len(self))[key])
        if len(columns) and (np.diff(columns) == 1).all():
            return apply(ops.Slice(int(columns[0]), int(columns[-1]) + 1), self)
        return apply(ops.Take(columns), self)

    def sum(self) -> Signal:
        return apply(ops.Sum(), self)

    def then(self, *steps: ops.Op | Graph) -> Signal:
        """Through each operation or stateless graph in turn."""
        signal = self
        for step in steps:
            signal = apply(step, signal) if isinstance(step, ops.Op) else _inline(step, signal)
        return signal


class Memory(Signal):
    """A value from the stream's previous record, or `initial` at its first."""

    def __init__(self, initial: float | Sequence[float] | Array) -> None:
        self.initial = np.atleast_1d(np.array(initial, np.float32))
        self.update: Signal | None = None
        super().__init__(vector(len(self.initial)))

    def becomes(self, value: Operand) -> Signal:
        """Say what the next record finds here, and return that."""
        require(self.update is None, "a memory has one update; choose with where()")
        update = _signal(value)
        require(update.type == self.type, "a memory and its update differ in length")
        self.update = update if update.op else update[:]
        return self.update


def record(width: int) -> Signal:
    return Signal(vector(width))


def _signal(value: Operand) -> Signal:
    if isinstance(value, Signal):
        return value
    values = np.atleast_1d(np.asarray(value, np.float32))
    if values.shape == (1,) and np.isfinite(values[0]):
        return apply(ops.Number(float(str(values[0]))))  # in the fewest digits
    return apply(ops.Constant(values))


def apply(op: ops.Op, *operands: Operand) -> Signal:
    inputs = [_signal(operand) for operand in operands]
    require(len(inputs) in op.arity, f"{op.name} has the wrong number of inputs")
    return Signal(op.infer(*(signal.type for signal in inputs)), op, inputs)


def _inline(graph: Graph, signal: Signal) -> Signal:
    require(not graph.states, "a graph with state cannot be part of another")
    require(signal.type == graph.input, "the signal does not fit the graph's input")
    values = [signal]
    for node in graph.nodes:
        values.append(apply(node.op, *(values[value] for value in node.inputs)))
    return values[graph.outputs[0]]


def where(condition: Operand, if_true: Operand, if_false: Operand) -> Signal:
    return apply(ops.Select(), condition, if_true, if_false)


def minimum(x: Operand, y: Operand) -> Signal:
    return apply(ops.Min(), x, y)


def maximum(x: Operand, y: Operand) -> Signal:
    return apply(ops.Max(), x, y)


def clip(x: Operand, low: Operand, high: Operand) -> Signal:
    return minimum(maximum(x, low), high)


def sqrt(x: Operand) -> Signal:
    return apply(ops.Sqrt(), x)


def floor(x: Operand) -> Signal:
    return apply(ops.Floor(), x)


def is_nan(x: Operand) -> Signal:
    return apply(ops.IsNan(), x)


def fill(x: Operand, if_missing: Operand) -> Signal:
    return where(is_nan(x), if_missing, x)


def concat(*parts: Operand) -> Signal:
    return apply(ops.Concat(), *parts)


def previous(x: Signal, initial: float = np.nan) -> Signal:
    memory = Memory(np.full(len(x), initial))
    memory.becomes(x)
    return memory


def window(row: Signal, rows: int, initial: float | Array = 0) -> Signal:
    """The last `rows` values of `row`, oldest first. Those before the stream are `initial`."""
    memory = Memory(np.broadcast_to(initial, (rows, len(row))).ravel())
    return memory.becomes(apply(ops.Push(), memory, row))


def _in_order(outputs: Sequence[Signal]) -> list[Signal]:
    """Every signal that the outputs need, each after its inputs."""
    done: dict[int, Signal] = {}
    pending = list(reversed(outputs))
    while pending:
        signal = pending.pop()
        if missing := [operand for operand in signal.inputs if id(operand) not in done]:
            pending += [signal, *reversed(missing)]
        elif id(signal) not in done:
            done[id(signal)] = signal
            if isinstance(signal, Memory):
                if signal.update is None:
                    raise GraphError("a memory has no update; call becomes()")
                pending.insert(0, signal.update)
    return list(done.values())


def trace(*outputs: Signal) -> Graph:
    """The graph that computes these signals from their record."""
    signals = _in_order(outputs)
    memories = [signal for signal in signals if isinstance(signal, Memory)]
    records = [signal for signal in signals if type(signal) is Signal and not signal.op]
    require(len(records) == 1, "the outputs must come from one record()")
    builder = GraphBuilder(len(records[0]), [memory.initial for memory in memories])
    values = {id(signal): value for value, signal in enumerate([*records, *memories], INPUT)}
    steps: dict[object, int] = {}
    for signal in signals:
        if op := signal.op:
            inputs = [values[id(operand)] for operand in signal.inputs]
            step = op.fingerprint, *inputs
            if step not in steps:
                steps[step] = builder.add(op, *inputs)
            values[id(signal)] = steps[step]
    updates = [values[id(memory.update)] for memory in memories]
    return builder.build(*(values[id(signal)] for signal in outputs), updates=updates)
