"""The NumPy evaluator. It defines the right answer, and every back end is held to it."""

import numpy as np

from vedette.graph.graph import INPUT, Graph
from vedette.graph.ops.base import Array


def evaluate(graph: Graph, records: Array) -> list[Array]:
    """Each output for a batch of records. With state, they are one stream from its start."""
    records = np.asarray(records, np.float32)
    states = [state.initial[np.newaxis] for state in graph.states]
    if not states:
        values = _run(graph, [records])
        return [values[output] for output in graph.outputs]
    types = [graph.types[output] for output in graph.outputs]
    results = [np.empty((len(records), *type_.shape), type_.dtype) for type_ in types]
    for row, record in enumerate(records):
        values = _run(graph, [record[np.newaxis], *states])
        states = [values[state.update] for state in graph.states]
        for result, output in zip(results, graph.outputs, strict=True):
            result[row] = values[output][0]
    return results


def _run(graph: Graph, values: list[Array]) -> list[Array]:
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            result = node.op.evaluate(*(values[value] for value in node.inputs))
            values.append(result if node.inputs else result.repeat(len(values[INPUT]), axis=0))
    return values
