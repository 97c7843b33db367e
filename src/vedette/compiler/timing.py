"""How long compiled code takes."""

import time
from collections.abc import Callable

import numpy as np

from vedette.compiler.jit import Kernel
from vedette.compiler.target import Layout
from vedette.graph import Array, Graph

_LATENCY_ROWS = 2_000


def best_seconds(call: Callable[[], object], budget_s: float = 0.2) -> float:
    """The time of one call, from the fastest of several runs: noise only ever adds."""
    start = time.perf_counter()
    call()
    once_s = time.perf_counter() - start
    calls = max(1, int(budget_s / 10 / max(once_s, 1e-6)))
    best, runs = once_s, 0
    while runs < 3 or time.perf_counter() - start < budget_s:
        began = time.perf_counter()
        for _ in range(calls):
            call()
        best, runs = min(best, (time.perf_counter() - began) / calls), runs + 1
    return best


def latency_s(graph: Graph, records: Array) -> float:
    """The mean time that native code takes for one record on its own, without Python's call."""
    kernel = Kernel(graph, Layout.SINGLE_ROWS, cached=False)
    rows = np.resize(records, (_LATENCY_ROWS, records.shape[1])).astype(np.float32)
    if best_seconds(lambda: kernel(rows[:10]), 0) > 1e-3:
        rows = rows[:50]
    return best_seconds(lambda: kernel(rows), 0.03) / len(rows)
