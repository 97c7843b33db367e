"""How far float32 rounding alone can move a model's answers.

Back ends add in orders of their own, and large terms that cancel leave their rounding behind. So
the evaluator runs again with each sum off by that much, up or down at random.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from vedette.graph import Array, Graph, ops
from vedette.graph.ops.base import TensorType

_EPSILON = float(np.finfo(np.float32).eps)
_SUMMING = ops.Dense | ops.Conv | ops.Trees | ops.Lookup | ops.Distance


def _terms(op: ops.Op, x: Array) -> tuple[int, Array | float]:
    """How many terms each sum has, and the size of what may cancel in it. Exact sums have none.

    Only the terms that a row reaches count, or one huge entry in a table would excuse every row.
    """
    match op:
        case ops.IntConv() | ops.IntLookup():
            pass
        case ops.Dense(weights, bias):
            return len(weights), np.sqrt(np.square(x, dtype=float) @ weights**2 + bias**2)
        case ops.Conv(weights, bias, scale, shift, columns):
            squared = ops.Conv(weights**2, bias**2, scale**2, shift**2, columns)
            return weights[0].size, np.sqrt(squared.evaluate(x**2))
        case ops.Trees() if not op.has_whole_sums:
            reached = replace(op, leaves=np.abs(op.leaves), bias=np.abs(op.bias)).evaluate(x)
            return len(op.targets), np.minimum(reached, np.abs(op.leaves).max())
        case ops.Lookup() if len(op.columns) > 1:
            reached = replace(op, table=np.abs(op.table)).evaluate(x)
            return len(op.columns), np.minimum(reached, np.abs(op.table).max())
        case ops.Distance():
            return len(op.centres), 0
    return 0, 0


@dataclass(frozen=True, eq=False)
class _Jittered(ops.Op):
    name = "jittered"
    arity = range(1, 3)
    op: ops.Op
    random: np.random.Generator

    def infer(self, *inputs: TensorType) -> TensorType:
        return self.op.infer(*inputs)

    def evaluate(self, *inputs: Array) -> Array:
        result, (count, size) = self.op.evaluate(*inputs), _terms(self.op, inputs[0])
        error = np.nan_to_num(_EPSILON * math.sqrt(count) * (size + np.abs(result)), posinf=0)
        return (result + error * self.random.choice([-1, 1], result.shape)).astype(result.dtype)


def jittered(graph: Graph) -> Graph:
    """The same graph, whose sums round in another way each time that it is evaluated."""
    random = np.random.default_rng(0)
    nodes = (
        replace(node, op=_Jittered(node.op, random)) if isinstance(node.op, _SUMMING) else node
        for node in graph.nodes
    )
    return replace(graph, nodes=tuple(nodes))
