"""Timing for the benchmarks. It needs only Python, so that a peer's own environment can run it."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

Scorer = Callable[[Any], Any]

_ROUNDS, _TURN_S = 10, 0.05
# Many different rows, since a CPU learns the branches of a few by heart.
_SINGLE_ROWS = 256


def least_ns(calls: Sequence[Callable[[], object]]) -> list[float]:
    """The time of each call. They take turns, so that all meet the same noise, and the fastest run
    counts, as other work only ever adds to it."""
    least = [math.inf] * len(calls)
    for _ in range(_ROUNDS):
        for position, call in enumerate(calls):
            now = time.perf_counter()
            turn_ends = now + _TURN_S
            while (start := now) < turn_ends:
                call()
                now = time.perf_counter()
                least[position] = min(least[position], now - start)
    return [seconds * 1e9 for seconds in least]


def batch_ns(jobs: Sequence[tuple[Scorer, Any]]) -> list[float]:
    """For each scorer and its rows, the time per row when all go in one call."""
    times = least_ns([lambda score=score, rows=rows: score(rows) for score, rows in jobs])
    return [ns / len(rows) for ns, (_, rows) in zip(times, jobs, strict=True)]


def one_row_ns(jobs: Sequence[tuple[Scorer, Any]]) -> list[float]:
    """For each scorer and its rows, the time of a call with one row."""

    def one_at_a_time(score: Scorer, rows: Any) -> tuple[Scorer, Any]:
        singles = [rows[row : row + 1] for row in range(min(len(rows), _SINGLE_ROWS))]
        return lambda each: [score(row) for row in each], singles

    return batch_ns([one_at_a_time(*job) for job in jobs])
