"""Work on a few threads, with results in order and only a few held at a time."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
# Polars has its own threads. These only keep it fed, and each one holds a block in memory.
_THREADS = min(4, (os.cpu_count() or 1) + 1)


def in_parallel(jobs: Iterable[Callable[[], T]]) -> Iterator[T]:
    pending: deque[Future[T]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for job in jobs:
            pending.append(pool.submit(job))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
