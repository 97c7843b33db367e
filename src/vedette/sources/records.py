"""What every source yields, for training and detection alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from vedette.graph import Array, Input

if TYPE_CHECKING:
    import polars as pl

# The columns of `Records.context`. The time is in microseconds since 1970, UTC.
CONTEXT_FIELDS = ("time_us", "src_ip", "src_port", "dst_ip", "dst_port", "protocol")


@dataclass(frozen=True)
class Records:
    """A batch. Context says where and when a record was seen, and is never a feature."""

    origin: str
    features: Array  # float32, a row per record, in the order of the model's inputs
    labels: "pl.Series | None" = None
    context: "pl.DataFrame | None" = None


@dataclass(frozen=True)
class Dataset:
    """Labelled records held in memory, for training."""

    features: Array
    labels: Array  # indices into `classes`
    kinds: Array  # the finest labels that the input has, numbered; each lies within one class
    # How many records of the input each row stands for: above 1 where a class was thinned.
    weights: Array
    inputs: tuple[Input, ...]
    classes: tuple[str, ...]
    benign: tuple[str, ...]
    label_column: str | None = None
    profile: str | None = None
    dropped: tuple[tuple[str, str], ...] = ()  # each column left out, and why
    benign_labels: tuple[str, ...] = ()  # as the input has them, before classes were merged
    unlabelled: int = 0  # rows of the input that were skipped

    @property
    def is_attack(self) -> Array:
        """For each class."""
        return np.array([name not in self.benign for name in self.classes])

    def rows(self, chosen: Array) -> "Dataset":
        return replace(
            self,
            features=self.features[chosen],
            labels=self.labels[chosen],
            kinds=self.kinds[chosen],
            weights=self.weights[chosen],
        )

    def columns(self, chosen: Sequence[int]) -> "Dataset":
        inputs = tuple(self.inputs[column] for column in chosen)
        return replace(self, features=self.features[:, list(chosen)], inputs=inputs)
