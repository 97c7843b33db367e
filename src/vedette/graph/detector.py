"""A graph together with what its inputs and outputs mean: everything a model file holds."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from vedette.graph.graph import Graph, GraphBuilder
from vedette.graph.ops import ArgMax, AttackShare, Gate, Neighbours
from vedette.graph.ops.base import Array, require, require_shape, vector

MAX_CLASSES = 256
MAX_INPUTS = 4096
USUAL_LOW, USUAL_TYPICAL, USUAL_HIGH = range(3)


def _distinct_texts(names: tuple[str, ...]) -> bool:
    return all(isinstance(name, str) for name in names) and len(set(names)) == len(names)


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
        require(_distinct_texts(tuple(i.name for i in self.inputs)), "input names must differ")
        require(
            all(_distinct_texts(i.vocabulary or ()) for i in self.inputs), "a category is repeated"
        )
        require(2 <= len(self.classes) <= MAX_CLASSES, f"there must be 2 to {MAX_CLASSES} classes")
        require(_distinct_texts(self.classes), "class names must differ")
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

    @cached_property
    def is_attack(self) -> Array:
        return np.array([name not in self.benign for name in self.classes])

    @property
    def holds_training_rows(self) -> bool:
        has_points = any(isinstance(node.op, Neighbours) for node in self.graph.nodes)
        return has_points or bool(self.card.get("holds_training_rows"))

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
