"""Work on a few threads, with results in order and only a few held at a time."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from typing import TypeVar, cast

T = TypeVar("T")
# Polars has its own threads. These only keep it fed, and each one holds a block in memory.
_THREADS = min(4, (os.cpu_count() or 1) + 1)


def ahead(items: Generator[T, None, None], count: int) -> Iterator[T]:
    """The same items, made on another thread up to `count` before they are needed."""
    end = object()
    with closing(items), ThreadPoolExecutor(1) as pool:
        pending = deque(pool.submit(next, items, end) for _ in range(count))
        try:
            while (item := pending.popleft().result()) is not end:
                pending.append(pool.submit(next, items, end))
                yield cast(T, item)
        finally:
            pool.shutdown(cancel_futures=True)


def in_parallel(jobs: Iterable[Callable[[], T]]) -> Iterator[T]:
    jobs = iter(jobs)
    first = deque(islice(jobs, 2))
    if len(first) == 1:  # starting a thread may cost more than a lone job
        yield first.pop()()
    pending: deque[Future[T]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        pending += (pool.submit(first.popleft()) for _ in range(len(first)))
        for job in jobs:
            pending.append(pool.submit(job))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
