"""The NumPy evaluator. It defines the right answer, and every back end is held to it."""

import numpy as np

from vedette.graph.graph import INPUT, Graph
from vedette.graph.ops.base import Array

_VALUES_AT_ONCE = 1 << 23


def evaluate(graph: Graph, records: Array) -> list[Array]:
    """Each output for a batch of records. With state, they are one stream from its start."""
    records = np.asarray(records, np.float32)
    states = [state.initial[np.newaxis] for state in graph.states]
    types = [graph.types[output] for output in graph.outputs]
    results = [np.empty((len(records), *type_.shape), type_.dtype) for type_ in types]
    step = 1 if states else _VALUES_AT_ONCE // sum(type_.size for type_ in graph.types)
    for first in range(0, len(records), step):
        values = _run(graph, [records[first : first + step], *states])
        states = [values[state.update] for state in graph.states]
        for result, output in zip(results, graph.outputs, strict=True):
            result[first : first + step] = values[output]
    return results


def _run(graph: Graph, values: list[Array]) -> list[Array]:
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            result = node.op.evaluate(*(values[value] for value in node.inputs))
            values.append(result if node.inputs else result.repeat(len(values[INPUT]), axis=0))
    return values
