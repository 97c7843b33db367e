"""Work on a few threads, with results in order and only a few held at a time."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from itertools import chain, islice
from operator import call
from typing import cast

# Polars has its own threads. These only keep it fed, and each one holds a block in memory.
_THREADS = min(4, (os.process_cpu_count() or 1) + 1)
_LARGEST_BATCH_BYTES = 12 << 20


@cache
def _keep_freed_batches() -> None:
    """glibc gives a freed batch's pages back, and the next batch faults them in again.

    It keeps blocks up to the largest that it has seen freed: see M_MMAP_THRESHOLD in mallopt(3).
    """
    bytes(_LARGEST_BATCH_BYTES)


def ahead[T](items: Generator[T], count: int) -> Iterator[T]:
    """The same items, made on another thread up to `count` before they are needed."""
    _keep_freed_batches()
    end = object()
    with closing(items), ThreadPoolExecutor(1) as pool:
        pending = deque(pool.submit(next, items, end) for _ in range(count))
        try:
            while (item := pending.popleft().result()) is not end:
                pending.append(pool.submit(next, items, end))
                yield cast(T, item)
        finally:
            pool.shutdown(cancel_futures=True)


def in_parallel[T](jobs: Iterable[Callable[[], T]]) -> Iterator[T]:
    first = list(islice(jobs := iter(jobs), 2))
    if len(first) < 2:  # starting a thread may cost more than a lone job
        yield from map(call, first)
        return
    _keep_freed_batches()
    with ThreadPoolExecutor(_THREADS) as pool:
        yield from pool.map(call, chain(first, jobs), buffersize=_THREADS)
