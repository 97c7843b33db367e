"""A graph together with what its inputs and outputs mean: everything a model file holds."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from vedette.graph.graph import Graph, GraphBuilder
from vedette.graph.ops import ArgMax, AttackShare, Gate, Neighbours
from vedette.graph.ops.base import Array, require, require_shape, vector

SOURCES = ("table", "network", "avtp", "uav")
MAX_CLASSES = 256
MAX_INPUTS = 4096
USUAL_LOW, USUAL_TYPICAL, USUAL_HIGH = range(3)
SAVES_FLASH = "saves_flash"  # on the card of a model that was trained with a limit on flash
_MAX_CARD_LEVELS = 16
_SURROGATE = re.compile("[\ud800-\udfff]")


def _require_names(what: str, names: tuple[str, ...]) -> None:
    require(all(isinstance(name, str) for name in names), f"{what} must be text")
    # JSON can spell half of a surrogate pair, and no output format can.
    require(not _SURROGATE.search("".join(names)), f"{what} must be valid Unicode")
    require(len(set(names)) == len(names), f"{what} must differ")


def _is_within(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    items = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(_is_within(item, levels - 1) for item in items)


@dataclass(frozen=True)
class Input:
    """A number, or a category given as its index in `vocabulary` (-1 if unseen). NaN is missing."""

    name: str
    vocabulary: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False)
class Detector:
    graph: Graph  # raw inputs to class probabilities
    inputs: tuple[Input, ...]
    classes: tuple[str, ...]
    benign: tuple[str, ...]
    # A record is flagged when its score is above this. With None, the likeliest class wins.
    threshold: float | None = None
    # The low, typical and high value of each input in benign records, for explanations.
    usual: Array | None = None
    source: str = "table"
    profile: str | None = None  # the data set whose column names and units the inputs follow
    card: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(len(self.inputs) <= MAX_INPUTS, f"there are over {MAX_INPUTS} inputs")
        require(len(self.inputs) == self.graph.input.width(), "the inputs do not fit the graph")
        _require_names("input names", tuple(entry.name for entry in self.inputs))
        for entry in self.inputs:
            _require_names(f"the categories of {entry.name!r}", entry.vocabulary or ())
        require(2 <= len(self.classes) <= MAX_CLASSES, f"there must be 2 to {MAX_CLASSES} classes")
        _require_names("class names", self.classes)
        require(set(self.benign) < set(self.classes), "benign must name some classes, not all")
        require(
            [self.graph.types[value] for value in self.graph.outputs]
            == [vector(len(self.classes))],
            "the graph does not give one probability per class",
        )
        if self.threshold is not None:
            require(self.benign, "a threshold needs a benign class")
            require(type(self.threshold) is float and 0 <= self.threshold <= 1, "bad threshold")
        if self.usual is not None:
            require_shape("usual", self.usual, USUAL_HIGH + 1, len(self.inputs))
        require(isinstance(self.profile, str | None), "the profile is not text")
        require(isinstance(self.card, dict), "the card is not an object")
        require(_is_within(self.card, _MAX_CARD_LEVELS), "the card is nested too deeply")

    @cached_property
    def is_attack(self) -> Array:
        return np.array([name not in self.benign for name in self.classes])

    @property
    def holds_training_rows(self) -> bool:
        return self.graph.has(Neighbours) or bool(self.card.get("holds_training_rows"))

    @cached_property
    def verdict_graph(self) -> Graph:
        """The graph with three outputs: the probabilities, the score and the class index."""
        builder = GraphBuilder.extending(self.graph)
        ranked = probabilities = self.graph.outputs[0]
        score = builder.add(AttackShare(self.is_attack), probabilities)
        if self.threshold is not None:
            ranked = builder.add(Gate(self.is_attack, self.threshold), probabilities, score)
        updates = [state.update for state in self.graph.states]
        return builder.build(probabilities, score, builder.add(ArgMax(), ranked), updates=updates)
