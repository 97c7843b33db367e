"""What every source yields, for training and detection alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from vedette.console import listing
from vedette.errors import VedetteError
from vedette.graph import Array, Input
from vedette.sources.labels import ATTACK, BENIGN

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Records:
    """A batch. Context says where and when a record was seen, and is never a feature."""

    origin: str
    features: Array  # float32, a row per record, in the order of the model's inputs
    labels: pl.Series | None = None
    # time_us (since 1970, UTC), src_ip, src_port, dst_ip, dst_port and protocol
    context: pl.DataFrame | None = None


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
    # As the input has them, before classes were merged. One may be "".
    benign_labels: tuple[str, ...] = ()
    families: bool | None = None  # whether labels were grouped into families, if the user chose
    unlabelled: int = 0  # rows of the input that were skipped
    # Where rows near in time are alike, the source marks whole stretches for validation.
    held_out: Array | None = None

    @property
    def is_attack(self) -> Array:
        """For each class."""
        return np.array([name not in self.benign for name in self.classes])

    @property
    def row_is_attack(self) -> Array:
        return self.is_attack[self.labels]

    def require_benign(self) -> None:
        if not self.benign:
            hint = ', or --benign "" for the rows with an empty label' if self.unlabelled else ""
            raise VedetteError(
                f"cannot tell which class of {self.label_column!r} is benign: "
                f"{listing(self.classes)}. Name it with --benign{hint}"
            )

    def binary(self) -> Dataset:
        """Benign, then attack. A side that is one class keeps its name."""
        attacks = [name for name in self.classes if name not in self.benign]
        benign = self.benign[0] if len(self.benign) == 1 else BENIGN
        attack = attacks[0] if len(attacks) == 1 else ATTACK
        labels = self.row_is_attack.astype(np.int64)
        return replace(self, labels=labels, classes=(benign, attack), benign=(benign,))

    def with_one_benign_class(self) -> Dataset:
        """Under the name of the largest."""
        if len(self.benign) < 2:
            return self
        sizes = np.bincount(self.labels, self.weights, len(self.classes))
        benign = self.classes[np.argmax(sizes * ~self.is_attack)]
        classes = tuple(name for name in self.classes if name == benign or name not in self.benign)
        merged = np.array([classes.index(n if n in classes else benign) for n in self.classes])
        return replace(self, labels=merged[self.labels], classes=classes, benign=(benign,))

    def rows(self, chosen: Array) -> Dataset:
        return replace(
            self,
            features=self.features[chosen],
            labels=self.labels[chosen],
            kinds=self.kinds[chosen],
            weights=self.weights[chosen],
            held_out=None if self.held_out is None else self.held_out[chosen],
        )

    def columns(self, chosen: Sequence[int]) -> Dataset:
        inputs = tuple(self.inputs[column] for column in chosen)
        return replace(self, features=self.features[:, list(chosen)], inputs=inputs)

    def joined(self, other: Dataset) -> Dataset:
        """These rows and then `other`'s, which must have the same inputs and classes."""
        return replace(
            self,
            features=np.concatenate([self.features, other.features]),
            labels=np.concatenate([self.labels, other.labels]),
            kinds=np.concatenate([self.kinds, other.kinds]),
            weights=np.concatenate([self.weights, other.weights]),
            held_out=None,
        )

    def with_inputs(self, inputs: tuple[Input, ...]) -> Dataset:
        if inputs == self.inputs:
            return self
        return replace(self, features=self.features_for(inputs), inputs=inputs)

    def features_for(self, inputs: Sequence[Input]) -> Array:
        """The features as another model takes them: its columns, and its category indices."""
        position = {entry.name: column for column, entry in enumerate(self.inputs)}
        if missing := [entry.name for entry in inputs if entry.name not in position]:
            raise VedetteError(
                f"the model reads {listing(missing)}, which training left out; see --keep"
            )
        features = self.features[:, [position[entry.name] for entry in inputs]]
        for column, entry in enumerate(inputs):
            own = self.inputs[position[entry.name]].vocabulary
            if own != entry.vocabulary:
                if own is None or entry.vocabulary is None:
                    raise VedetteError(
                        f"{entry.name} is a number for one model, a category for the other"
                    )
                index = {text: code for code, text in enumerate(entry.vocabulary)}
                codes = np.array([*(index.get(text, -1) for text in own), -1])
                known = ~np.isnan(features[:, column])
                features[known, column] = codes[features[known, column].astype(int)]
        return features
