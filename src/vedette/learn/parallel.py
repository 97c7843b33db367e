"""Trains several models at once, each on one thread.

That keeps the cores busier than sharing out one small model does, it stays fast on a machine with
other work, and the sums are added in the same order however many cores there are.
"""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# One more than the cores, since networks wait for each other.
_THREADS = min(8, (os.process_cpu_count() or 1) + 1)
_worker = threading.local()


def stop_if_cancelled() -> None:
    """Long loops call this, so that Ctrl-C or another model's error need not wait for them."""
    if hasattr(_worker, "cancelled") and _worker.cancelled.is_set():
        raise CancelledError


@contextmanager
def _without_sklearn_warnings() -> Iterator[None]:
    """Its solvers are stopped early on purpose, and validation judges the result.

    A filter is not enough: scikit-learn's threads each reset the filters, and may leave them empty.
    """
    show = warnings.showwarning

    def show_others(message: Any, category: Any, filename: str, *rest: Any) -> None:
        if "sklearn" not in Path(filename).parts:
            show(message, category, filename, *rest)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn")
        warnings.showwarning = show_others  # type: ignore[assignment]
        yield


def train_each[Item, Result](
    train: Callable[[Item], Result], items: Iterable[Item], *, one_at_a_time: bool = False
) -> list[Result]:
    from threadpoolctl import threadpool_limits

    cancelled = threading.Event()
    pool = ThreadPoolExecutor(
        1 if one_at_a_time else _THREADS,
        initializer=lambda: setattr(_worker, "cancelled", cancelled),
    )
    with threadpool_limits(1, "blas"), _without_sklearn_warnings():
        try:
            futures = [pool.submit(train, item) for item in items]
            for future in as_completed(futures):
                future.result()  # raises the first error as soon as there is one
            return [future.result() for future in futures]
        finally:
            cancelled.set()
            # scikit-learn cannot be stopped in the middle of a tree, which may take a minute.
            pool.shutdown(wait=False, cancel_futures=True)
