"""Trains several models at once, each on one thread.

That keeps the cores busier than sharing out one small model does, it stays fast on a machine with
other work, and the sums are added in the same order however many cores there are.
"""

import os
import threading
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# One more than the cores, since networks wait for each other.
_THREADS = min(8, (os.cpu_count() or 1) + 1)
_worker = threading.local()


def stop_if_cancelled() -> None:
    """Long loops call this, so that Ctrl-C or another model's error need not wait for them."""
    if hasattr(_worker, "cancelled") and _worker.cancelled.is_set():
        raise CancelledError


def train_each(
    train: Callable[[Item], Result], items: Iterable[Item], *, one_at_a_time: bool = False
) -> list[Result]:
    from threadpoolctl import threadpool_limits

    cancelled = threading.Event()
    pool = ThreadPoolExecutor(
        1 if one_at_a_time else _THREADS,
        initializer=lambda: setattr(_worker, "cancelled", cancelled),
    )
    with threadpool_limits(1, "blas"), warnings.catch_warnings():
        # Its solvers are stopped early on purpose, and validation judges the result.
        warnings.filterwarnings("ignore", module="sklearn")
        try:
            futures = [pool.submit(train, item) for item in items]
            for future in as_completed(futures):
                future.result()  # raises the first error as soon as there is one
            return [future.result() for future in futures]
        finally:
            cancelled.set()
            # scikit-learn cannot be stopped in the middle of a tree, which may take a minute.
            pool.shutdown(wait=False, cancel_futures=True)
