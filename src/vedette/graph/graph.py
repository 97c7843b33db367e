"""The one model form: a list of operations on typed values. A graph that exists is valid."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from vedette.graph.ops.base import Array, GraphError, Op, TensorType, require, vector

INPUT = 0
MAX_NODES = 8192
MAX_VALUES_PER_RECORD = 1 << 21


@dataclass(frozen=True)
class Node:
    op: Op
    inputs: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class State:
    """A value that a stream carries from one record to the next."""

    initial: Array
    update: int  # the value that becomes this state after each record

    def repeated(self, width: int) -> Array:
        """The first `width` initial values if the others repeat them, and otherwise all."""
        repeats = np.array_equal(self.initial[width:], self.initial[:-width], equal_nan=True)
        return self.initial[:width] if repeats else self.initial


@dataclass(frozen=True, eq=False)
class Graph:
    """Values are numbered: the input is 0, then come the states, then each node's result."""

    input: TensorType
    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]
    states: tuple[State, ...] = ()
    types: tuple[TensorType, ...] = field(init=False)

    def __post_init__(self) -> None:
        require(len(self.nodes) <= MAX_NODES, f"there are over {MAX_NODES} operations")
        require(self.input.width() > 0, "there are no inputs")
        types = [self.input]
        for state in self.states:
            require(state.initial.dtype == np.float32, "a state is not float32")
            require(state.initial.ndim == 1 and state.initial.size, "a state has the wrong shape")
            types.append(vector(len(state.initial)))

        def type_of(value: int) -> TensorType:
            require(type(value) is int and 0 <= value < len(types), f"there is no value {value!r}")
            return types[value]

        for position, node in enumerate(self.nodes):
            try:
                require(len(node.inputs) in node.op.arity, "wrong number of inputs")
                types.append(node.op.infer(*map(type_of, node.inputs)))
            except GraphError as error:
                raise GraphError(f"operation {position} ({node.op.name}): {error}") from None
        require([type_of(value) for value in self.outputs], "there are no outputs")
        for value, state in enumerate(self.states, start=1):
            require(type_of(state.update) == types[value], "a state's update has the wrong type")
            require(state.update >= self.first_node, "a state's update is not a node's result")
        require(
            sum(type_.size for type_ in types) <= MAX_VALUES_PER_RECORD,
            f"one record needs over {MAX_VALUES_PER_RECORD:,} values",
        )
        object.__setattr__(self, "types", tuple(types))

    @property
    def first_node(self) -> int:
        return 1 + len(self.states)

    def uses(self) -> Counter[int]:
        """How often each value is read, by a node or as an output."""
        return Counter([*self.outputs, *(value for node in self.nodes for value in node.inputs)])

    def has(self, kind: type[Op]) -> bool:
        return any(isinstance(node.op, kind) for node in self.nodes)

    def numbered(self) -> list[tuple[int, Node]]:
        return list(enumerate(self.nodes, start=self.first_node))


class GraphBuilder:
    """Collects nodes. Each `add` returns the number of the new value."""

    def __init__(self, width: int, initial_states: Sequence[Array] = ()) -> None:
        self._input = vector(width)
        self._initial_states = initial_states
        self._nodes: list[Node] = []

    @classmethod
    def extending(cls, graph: Graph) -> GraphBuilder:
        builder = cls(graph.input.width(), [state.initial for state in graph.states])
        builder._nodes = list(graph.nodes)
        return builder

    def add(self, op: Op, *inputs: int) -> int:
        self._nodes.append(Node(op, inputs))
        return len(self._initial_states) + len(self._nodes)

    def chain(self, value: int, *ops: Op) -> int:
        for op in ops:
            value = self.add(op, value)
        return value

    def inline(self, graph: Graph, value: int) -> int:
        """Run a stateless graph on `value`, and return its first output."""
        require(not graph.states, "a graph with state cannot be part of another")
        renumbered = [value]
        for node in graph.nodes:
            renumbered.append(self.add(node.op, *(renumbered[v] for v in node.inputs)))
        return renumbered[graph.outputs[0]]

    def build(self, *outputs: int, updates: Sequence[int] = ()) -> Graph:
        require(len(updates) == len(self._initial_states), "each state needs one update")
        states = tuple(map(State, self._initial_states, updates, strict=True))
        return Graph(self._input, tuple(self._nodes), outputs, states)


def join(features: Graph, classifier: Graph) -> Graph:
    """A stateless classifier, run on the first output of a graph that may have state."""
    require(features.types[features.outputs[0]] == classifier.input, "the graphs do not fit")
    builder = GraphBuilder.extending(features)
    output = builder.inline(classifier, features.outputs[0])
    return builder.build(output, updates=[state.update for state in features.states])


def pipeline(width: int, *ops: Op) -> Graph:
    """The graph that applies each operation to the result of the one before."""
    builder = GraphBuilder(width)
    return builder.build(builder.chain(INPUT, *ops))
