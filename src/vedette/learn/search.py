"""Trains candidates and judges each on the validation rows, as compiled code."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from vedette.compiler.timing import latency_s
from vedette.console import log
from vedette.errors import VedetteError
from vedette.evaluate import Metrics, Outcome, measure
from vedette.graph import INPUT, Array, Graph, GraphBuilder, ops
from vedette.learn.ceiling import threshold_under
from vedette.learn.families import FAMILIES, TEACHERS
from vedette.learn.recipe import Fitted, Job, Recipe, probabilities
from vedette.learn.results import Budget, Candidate
from vedette.sources import Dataset
from vedette.units import format_seconds, format_size

# Two points of macro-F1 are worth half a point of accuracy.
_MACRO_F1_WEIGHT = 0.25
_TIE = 0.0005

Teacher = Callable[[Dataset], Array]


@dataclass(frozen=True)
class Entry:
    recipe: Recipe
    fitted: Fitted
    candidate: Candidate


def quality(metrics: Metrics) -> float:
    return metrics.accuracy + _MACRO_F1_WEIGHT * metrics.macro.f1


def outcome_under(data: Dataset, class_probabilities: Array, ceiling: float | None) -> Outcome:
    """The verdicts at the threshold that these rows set for the ceiling."""
    is_attack = data.is_attack
    scores = ops.AttackShare(is_attack).evaluate(class_probabilities)
    threshold = threshold_under(scores[~is_attack[data.labels], 0], ceiling)
    predicted = ops.Gate(is_attack, threshold).evaluate(class_probabilities, scores).argmax(axis=1)
    return Outcome(data.classes, is_attack, data.labels, predicted, scores[:, 0], data.weights)


class Search:
    """Teachers and feature selections are made once, and shared by the recipes that use them."""

    def __init__(
        self,
        job: Job,
        budget: Budget,
        size_of: Callable[[Graph], int],
        given_teacher: Teacher | None = None,
    ) -> None:
        self.job, self.budget, self.size_of = job, budget, size_of
        self.given_teacher = given_teacher
        self.entries: list[Entry] = []
        self.teacher = cache(self._train_teacher)
        self.selection = cache(self._select)

    def _select(self, count: int) -> list[int]:
        from vedette.learn.selection import select_features

        return select_features(self.job.train, count, self.job.seed)

    def _train_teacher(self, family: str) -> Teacher:
        recipe = TEACHERS[family]
        fitted = next(FAMILIES[family].fit(replace(self.job, room=lambda _: np.inf), recipe))
        self._judge(recipe, replace(fitted, name=f"teacher: {fitted.name}"), "teacher")
        return lambda data: probabilities(fitted.graph, data.features)

    def fit(self, job: Job, recipe: Recipe) -> Iterator[Fitted]:
        for fitted in FAMILIES[recipe.family].fit(self.job_for(job, recipe), recipe):
            yield replace(fitted, graph=self.widened(fitted.graph, recipe))

    def job_for(self, job: Job, recipe: Recipe) -> Job:
        """With the recipe's teacher, and only the recipe's features."""
        teacher = None
        if recipe.teacher:
            teacher = self.given_teacher or self.teacher(recipe.teacher)
        if recipe.select is None:
            return replace(job, teacher=teacher)
        columns = self.selection(recipe.select)
        train, validation = job.train.columns(columns), job.validation.columns(columns)

        def teach(data: Dataset) -> Array:
            assert teacher is not None
            return teacher(job.validation if data is validation else job.train)

        return replace(
            job,
            train=train,
            validation=validation,
            teacher=teach if teacher else None,
            room=lambda graph: job.room(self.widened(graph, recipe)),
        )

    def widened(self, graph: Graph, recipe: Recipe) -> Graph:
        """A graph over the recipe's features, as one over all of them."""
        if recipe.select is None:
            return graph
        builder = GraphBuilder(len(self.job.train.inputs))
        chosen = builder.add(ops.Take(np.array(self.selection(recipe.select))), INPUT)
        return builder.build(builder.inline(graph, chosen))

    def try_recipe(self, recipe: Recipe, yardstick: str | None = None) -> None:
        for fitted in self.fit(self.job, recipe):
            self._judge(recipe, fitted, yardstick)

    def _judge(self, recipe: Recipe, fitted: Fitted, yardstick: str | None) -> None:
        rows = self.job.validation
        ceiling = self.budget.false_positive_rate
        metrics = measure(outcome_under(rows, probabilities(fitted.graph, rows.features), ceiling))
        size, latency = self.size_of(fitted.graph), latency_s(fitted.graph, rows.features)
        fits = self.budget.admits(size, latency)
        candidate = Candidate(fitted.name, recipe.family, size, latency, metrics, fits, yardstick)
        self.entries.append(Entry(recipe, fitted, candidate))
        log.info(
            "  %6.2f%%  macro-F1 %.3f  %9s  %10s  %s%s",
            *(100 * metrics.accuracy, metrics.macro.f1, format_size(size), format_seconds(latency)),
            *(fitted.name, "" if fits else " (over budget)"),
        )


def choose(entries: list[Entry], budget: Budget) -> Entry:
    """The best that fits, or a smaller one that is as good."""
    if fitting := [entry for entry in entries if entry.candidate.fits]:
        top = max(quality(entry.candidate.metrics) for entry in fitting)
        tied = [entry for entry in fitting if quality(entry.candidate.metrics) >= top - _TIE]
        return min(tied, key=lambda entry: entry.candidate.size_bytes)

    def excess(candidate: Candidate) -> float:
        size, latency = budget.size_bytes, budget.latency_s
        return max(
            0 if size is None else candidate.size_bytes / max(size, 1),
            0 if latency is None else candidate.latency_s / max(latency, 1e-12),
        )

    nearest = min((entry.candidate for entry in entries), key=excess)
    options = [f"--max-size {-(-nearest.size_bytes // 1024)}KB"] * (budget.size_bytes is not None)
    if budget.latency_s is not None:
        options.append(f"--max-latency {int(nearest.latency_s * 1.25e9) + 1}ns")
    raise VedetteError(
        f"no model fits the budget. The nearest is {nearest.name}, at "
        f"{format_size(nearest.size_bytes)} and {format_seconds(nearest.latency_s)} with "
        f"{nearest.metrics.accuracy:.1%} accuracy; {' '.join(options)} would allow it"
    )
