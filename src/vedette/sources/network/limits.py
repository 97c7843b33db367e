"""The graph of a model of device baselines, and the limits read back from it."""

import numpy as np

from vedette.graph import Array, Graph, ops
from vedette.graph.ops.encode import FIRST_CATEGORY_ROW
from vedette.graph.signals import concat, fill, record, trace

_FOREIGN = 2  # a foreign service counts as twice the limit


def limits_graph(limits: Array, is_foreign: Array) -> Graph:
    """Its inputs are the measures and then the habit; `limits` has a row for each habit."""
    habits, measures = limits.shape
    table = np.c_[limits, _FOREIGN * is_foreign]
    unseen = np.r_[limits.max(axis=0), 0]
    # Rounded up to four bits, the values repeat enough to be stored in a byte each.
    fractions, exponents = np.frexp(np.r_[[unseen] * FIRST_CATEGORY_ROW, table])
    table = np.ldexp(np.ceil(fractions * 16) / 16, exponents)
    row = record(measures + 1)
    found = row.then(ops.Lookup(np.array([measures]), np.array([habits]), table))
    ratios = concat(fill(row[:measures] / found[:measures], 0), found[measures])
    benign = 1 / (1 - (-ratios).then(ops.Minimum()))
    return trace(concat(benign, 1 - benign))


def limits_of(graph: Graph, habit: int) -> tuple[Array, bool]:
    """A habit's limits, and whether it is foreign."""
    lookup = next(node.op for node in graph.nodes if isinstance(node.op, ops.Lookup))
    row = lookup.table[FIRST_CATEGORY_ROW + habit]
    return row[:-1], bool(row[-1])
