"""The tables that a recipe gives, and the figures that go in them."""

from dataclasses import dataclass

import numpy as np

from vedette.compiler.timing import latency_s
from vedette.evaluate import Metrics, Outcome, measure
from vedette.graph import Detector
from vedette.learn.recipe import probabilities
from vedette.sources import Dataset

Row = dict[str, object]  # each cell under its heading


@dataclass(frozen=True)
class Section:
    """One table. Rates are percentages; None is a figure that the paper does not give."""

    title: str
    notes: list[str]
    rows: list[Row]


@dataclass(frozen=True)
class CurvesSection(Section):
    """With each model's ROC curve: its false-positive rates, and its detection rates."""

    curves: dict[str, tuple[list[float], list[float]]]


@dataclass(frozen=True)
class RoundsSection(Section):
    """With the accuracy at each node after each round."""

    accuracies: list[list[float]]


def judge(*trials: tuple[Detector, Dataset]) -> Metrics:
    """Over the test rows of all the trials together. As in the papers, the likeliest class wins."""
    scores = np.concatenate([probabilities(m.graph, t.features_for(m.inputs)) for m, t in trials])
    labels, test = np.concatenate([t.labels for _, t in trials]), trials[0][1]
    return measure(
        Outcome(test.classes, test.is_attack, labels, scores.argmax(1), scores @ test.is_attack)
    )


def ns_a_row(model: Detector, test: Dataset) -> int:
    return round(1e9 * latency_s(model.graph, test.features_for(model.inputs)))


def accuracy_cells(metrics: Metrics) -> Row:
    interval = tuple(map(percent, metrics.accuracy_interval))
    return {"Accuracy": percent(metrics.accuracy), "95% interval": interval}


def percent(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 2)
