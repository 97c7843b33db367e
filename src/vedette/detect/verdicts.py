"""A model's answers for a batch of records."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from vedette.compiler import Kernel, Layout
from vedette.graph import Array, Detector

if TYPE_CHECKING:
    import polars as pl

_KERNELS = WeakKeyDictionary[Detector, Kernel]()


@dataclass(frozen=True)
class Verdicts:
    origin: str
    features: Array  # a row per record, in the order of the model's inputs
    scores: Array  # one per record
    classes: Array  # one index per record
    labels: pl.Series | None = None  # text; null where a record has none
    context: pl.DataFrame | None = None  # columns that `predict` writes after its own
    family_of: Callable[[str], str] = str  # the wider class of a label, in its data set


def verdict_kernel(detector: Detector) -> Kernel:
    """Column-major rows to probabilities, scores and class indices. Compiled once."""
    if detector not in _KERNELS:
        _KERNELS[detector] = Kernel(detector.verdict_graph, Layout.COLUMNS)
    return _KERNELS[detector]
