"""How a stream's state lies in memory: each state in order, then the position of each ring."""

import numpy as np

from vedette.graph import Array, Graph, ops


def rings(graph: Graph) -> dict[int, int]:
    """The states that only a `push` reads and replaces, each with the length of a row.

    Such a state is kept as a ring, so a record overwrites one row and moves none.
    """
    uses = graph.uses()
    found = {}
    for value, state in enumerate(graph.states, start=1):
        node = graph.nodes[state.update - graph.first_node]
        if isinstance(node.op, ops.Push) and node.inputs[0] == value and uses[value] == 1:
            found[value] = graph.types[node.inputs[1]].size
    return found


def initial_state(graph: Graph) -> Array:
    positions = np.zeros(len(rings(graph)), np.float32)
    return np.concatenate([*(state.initial for state in graph.states), positions])
