"""The one timing loop, and the calls and processes that take turns in it. Python alone."""

import math
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from typing import Any, NamedTuple

_MOST_ROUNDS, _TURN_S, _CONTEST_S = 10, 0.02, 1.5
_TOO_SLOW_TO_REPEAT_S = 6
# Many different rows, since a CPU learns the branches of a few by heart.
_SINGLE_ROWS = 256


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_bytes: int = 0


Turn = Callable[[], Cost]


def fastest(turns: Sequence[Turn], least_rounds: int) -> list[Cost]:
    """They take turns, so that all meet the same noise, and the fastest run counts, as other work
    only ever adds to it. The first is Vedette's, whose first run may have to compile."""
    costs: list[list[Cost]] = [[] for _ in turns]
    ends = time.perf_counter() + _CONTEST_S
    for number in range(_MOST_ROUNDS):
        if number >= least_rounds and time.perf_counter() > ends:
            break
        for turn, own in zip(turns, costs, strict=True):
            if not own or turn is turns[0] or min(own).wall_s < _TOO_SLOW_TO_REPEAT_S:
                own.append(turn())
    return [min(own)._replace(cpu_s=min(cost.cpu_s for cost in own)) for own in costs]


def calling(call: Callable[[Any], object], given: Any, records: int = 1) -> Turn:
    """A call in this process. Its cost is shared among `records`."""

    def turn() -> Cost:
        least_s, calls, cpu_s, now = math.inf, 0, time.process_time(), time.perf_counter()
        ends = now + _TURN_S
        while (start := now) < ends:
            call(given)
            now = time.perf_counter()
            least_s, calls = min(least_s, now - start), calls + 1
        return Cost(least_s / records, (time.process_time() - cpu_s) / calls / records)

    return turn


def scoring(score: Callable[[Any], object], rows: Any, count: int) -> Turn:
    """The cost of a row, in calls of `count` rows."""
    if count > 1:
        return calling(score, rows.take(range(count), axis=0, mode="wrap"), count)
    singles = [rows[row : row + 1] for row in range(min(len(rows), _SINGLE_ROWS))]
    return calling(lambda each: [score(row) for row in each], singles, len(singles))


def running(*command: object, give_up_s: float = threading.TIMEOUT_MAX) -> Turn:
    """A whole process. One that is given up on takes forever."""
    return lambda: _launcher().submit(_run, list(map(str, command)), give_up_s).result()


def python(code: str, *arguments: object) -> Turn:
    return running(sys.executable, "-c", f"from sys import argv; {code}", *arguments)


def command(*arguments: object) -> Turn:
    return running(sys.executable, "-m", "vedette", *arguments)


@cache
def _launcher() -> ProcessPoolExecutor:
    """A child's peak of memory starts at its parent's, so a small process starts them all."""
    return ProcessPoolExecutor(1, get_context("spawn"))


def _run(words: list[str], give_up_s: float) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        (timer := threading.Timer(give_up_s, process.kill)).start()
        messages = process.stderr.read().decode(errors="replace")
        timer.cancel()
        _, status, usage = os.wait4(process.pid, 0)
    if (wall_s := time.perf_counter() - start) >= give_up_s:
        return Cost(math.inf, math.inf)
    if status:
        raise RuntimeError(f"{' '.join(words)} failed: {messages[-2000:]}")
    return Cost(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
