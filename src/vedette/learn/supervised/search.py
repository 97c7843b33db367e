"""Trains candidates and judges each on the validation rows, as compiled code."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vedette.compiler.timing import latency_s
from vedette.console import log
from vedette.errors import VedetteError
from vedette.evaluate import Metrics, Outcome, measure
from vedette.graph import INPUT, Array, Detector, Graph, GraphBuilder, ops
from vedette.learn.assemble import finished_size, gated_outcome
from vedette.learn.ceiling import threshold_under
from vedette.learn.families import FAMILIES, SMALL_TREE, TEACHERS
from vedette.learn.parallel import train_each
from vedette.learn.recipe import Fitted, Job, Recipe, probabilities
from vedette.learn.results import Budget, Candidate
from vedette.learn.split import evenly
from vedette.sources import Dataset
from vedette.units import format_seconds, format_size

_MACRO_F1_WEIGHT = 0.25
# Macro-F1 hangs on the few validation rows of rare classes, so it may buy only this much accuracy.
_ACCURACY_TRADED = 0.002
_TIE = 0.0005

Teacher = Callable[[Dataset], Array]


@dataclass(frozen=True)
class Entry:
    fitted: Fitted
    candidate: Candidate


def quality(metrics: Metrics) -> float:
    return metrics.accuracy + _MACRO_F1_WEIGHT * metrics.macro.f1


def _outcome_under(data: Dataset, class_probabilities: Array, ceiling: float | None) -> Outcome:
    """The verdicts at the threshold that these rows set for the ceiling."""
    scores = ops.AttackShare(data.is_attack).evaluate(class_probabilities)[:, 0]
    benign = np.flatnonzero(~data.row_is_attack)
    threshold = threshold_under(scores[benign[evenly(data.weights[benign])]], ceiling)
    return gated_outcome(data, class_probabilities, scores, scores > threshold)


class Search:
    """Teachers and feature selections are made once, and shared by the recipes that use them."""

    def __init__(
        self,
        job: Job,
        budget: Budget,
        detector_of: Callable[[Graph], Detector],
        given_teacher: Teacher | None = None,
    ) -> None:
        self.job, self.budget, self.detector_of = job, budget, detector_of
        self.given_teacher = given_teacher
        self._teachers: dict[str, Fitted] = {}
        self._selections: dict[int, list[int]] = {}
        self._teaching, self._selecting = threading.Lock(), threading.Lock()

    def run(self, recipes: Sequence[Recipe]) -> list[Entry]:
        """Also judges the yardsticks: a small tree, and any teacher. Timing waits for quiet."""
        trainers = {recipe: FAMILIES[recipe.family].load() for recipe in (*recipes, SMALL_TREE)}

        def fit(recipe: Recipe) -> list[Fitted]:
            models = trainers[recipe](self.job_for(self.job, recipe), recipe)
            return [replace(model, graph=self.widened(model.graph, recipe)) for model in models]

        is_timed = self.budget.latency_s is not None
        *tried, small_trees = train_each(fit, [*recipes, SMALL_TREE], one_at_a_time=is_timed)
        log.info("Candidates, on %s validation rows:", f"{len(self.job.validation.labels):,}")
        return [
            self._judge(small_trees[0], "small tree"),
            *(self._judge(self._teachers[name], "teacher") for name in sorted(self._teachers)),
            *(self._judge(fitted) for models in tried for fitted in models),
        ]

    def selection(self, count: int) -> list[int]:
        from vedette.learn.supervised.selection import select_features

        with self._selecting:
            if count not in self._selections:
                self._selections[count] = select_features(self.job.train, count, self.job.seed)
        return self._selections[count]

    def teacher(self, family: str) -> Teacher:
        with self._teaching:
            if family not in self._teachers:
                unlimited = replace(self.job, room=lambda _: np.inf)
                self._teachers[family] = next(FAMILIES[family].load()(unlimited, TEACHERS[family]))
        return lambda data: probabilities(self._teachers[family].graph, data.features)

    def refit(self, fitted: Fitted, rows: Dataset) -> Graph | None:
        """The same model trained on these rows, if its family does that."""
        if (refit := fitted.refit) is None:
            return None
        job = self.job_for(replace(self.job, train=rows), fitted.recipe)
        return self.widened(train_each(refit, [job])[0], fitted.recipe)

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

    def _judge(self, fitted: Fitted, yardstick: str | None = None) -> Entry:
        rows, ceiling = self.job.validation, self.budget.false_positive_rate
        metrics = measure(_outcome_under(rows, probabilities(fitted.graph, rows.features), ceiling))
        detector = self.detector_of(fitted.graph)
        size, latency = finished_size(detector), latency_s(fitted.graph, rows.features)
        footprint = self.budget.footprint(detector)
        fits = self.budget.admits(size, latency) and self.budget.room_for(footprint) >= 1
        name = f"teacher: {fitted.name}" if yardstick == "teacher" else fitted.name
        log.info(
            "  %6.2f%%  macro-F1 %.3f  %9s  %10s  %s%s",
            *(100 * metrics.accuracy, metrics.macro.f1, format_size(size), format_seconds(latency)),
            *(f"{name}; {footprint}" if footprint else name, "" if fits else " (over budget)"),
        )
        judged = size, latency, metrics, fits, yardstick, footprint
        return Entry(fitted, Candidate(name, fitted.recipe.family, *judged))


def choose(entries: list[Entry], budget: Budget) -> Entry:
    """The best that fits, or a smaller one that is as good."""
    fitting = [entry for entry in entries if entry.candidate.fits]
    if not fitting:
        raise _none_fits([entry.candidate for entry in entries], budget)
    least = max(entry.candidate.metrics.accuracy for entry in fitting) - _ACCURACY_TRADED
    accurate = [entry for entry in fitting if entry.candidate.metrics.accuracy >= least]
    top = max(quality(entry.candidate.metrics) for entry in accurate)
    tied = [entry for entry in accurate if quality(entry.candidate.metrics) >= top - _TIE]
    return min(tied, key=lambda entry: entry.candidate.size_bytes)


def _none_fits(candidates: list[Candidate], budget: Budget) -> VedetteError:
    def excess(candidate: Candidate) -> float:
        size, latency = budget.size_bytes, budget.latency_s
        return max(
            0 if size is None else candidate.size_bytes / max(size, 1),
            0 if latency is None else candidate.latency_s / max(latency, 1e-12),
            1 / max(budget.room_for(candidate.footprint), 1e-12),
        )

    nearest, options = min(candidates, key=excess), []
    if budget.size_bytes is not None:
        options.append(f"--max-size {math.ceil(nearest.size_bytes / 1024)}KB")
    if budget.latency_s is not None:
        options.append(f"--max-latency {int(nearest.latency_s * 1.25e9) + 1}ns")
    if (need := nearest.footprint) and budget.flash_bytes is not None:
        options.append(f"--max-flash {math.ceil(need.flash_bytes / 1024)}KB")
    if need and budget.ram_bytes is not None:
        options.append(f"--max-ram {math.ceil(need.ram_bytes / 1024)}KB")
    cost = need or f"{format_size(nearest.size_bytes)} and {format_seconds(nearest.latency_s)}"
    return VedetteError(
        f"no model fits the budget. The nearest is {nearest.name}, at {cost} with "
        f"{nearest.metrics.accuracy:.1%} accuracy; {' '.join(options)} would allow it"
    )
