"""Training from labelled rows: search, choose, spend on unseen attacks, refit, set a threshold."""

from dataclasses import replace

import numpy as np

from vedette.compiler.timing import latency_s
from vedette.console import listing
from vedette.errors import VedetteError
from vedette.evaluate import Metrics, measure
from vedette.graph import Array, Detector, Graph
from vedette.learn import assemble
from vedette.learn.ceiling import EVEN_ODDS, cut_for, lowered, require_rows_for, threshold_under
from vedette.learn.families import BLEND, FAMILIES
from vedette.learn.novelty.strangeness import fit_strangeness, with_doubt
from vedette.learn.options import AUTO, TrainOptions
from vedette.learn.recipe import Job, probabilities
from vedette.learn.results import Training
from vedette.learn.split import benign_part, benign_sample, split, with_recurring
from vedette.learn.supervised.search import Entry, Search, Teacher, choose
from vedette.learn.supervised.unseen import LEAST_GAIN, Spending, Trials, attack_types
from vedette.learn.vocabulary import grouped_by_class, trim_vocabularies
from vedette.sources import Dataset
from vedette.sources.labels import class_key
from vedette.sources.thinning import thin

# The search runs on a thinned table when rows x inputs x classes pass this. The refit gets more.
_SEARCH_WORK = 40e6
_REFIT_WORK = 250e6
_FEWEST_SEARCH_ROWS = 20_000
_MAX_NOVELTY_SHARE_OF_SIZE = 0.15
_LEAST_ROOM_FOR_NOVELTY = 3  # times over that it must fit the device, and the latency
# With no ceiling, unseen attacks get the first of these shares of benign rows that costs
# validation no more than the accuracy and macro-F1 below.
_FREE_FALSE_ALARMS = (0.004, 0.002, 0.001, 0.0005)
_FREE_ACCURACY, _FREE_MACRO_F1 = 0.001, 0.01
_NEAR_ACCURACY, _NEAR_MACRO_F1 = 0.002, 0.02
_ROWS_TO_JUDGE_A_CLASS = 30
_LATENCY_MARGIN = 0.9  # for the noise of measuring


def train_supervised(data: Dataset, options: TrainOptions) -> Training:
    data.require_benign()
    if not data.is_attack.any():
        raise VedetteError("every row is benign; add attack rows, or train with --benign-only")
    return _Run(trim_vocabularies(data, options.limits.size_bytes), options).result()


def _given_teacher(teacher: Detector, data: Dataset) -> Teacher:
    keys = [class_key(name) for name in teacher.classes]
    if sorted(keys) != sorted(map(class_key, data.classes)):
        raise VedetteError(
            f"the teacher's classes ({listing(teacher.classes)}) are not the data's "
            f"({listing(data.classes)})"
        )
    order = [keys.index(class_key(name)) for name in data.classes]
    return lambda rows: probabilities(teacher.graph, rows.features_for(teacher.inputs))[:, order]


def _steady_f1(metrics: Metrics) -> float:
    """Macro-F1, with less weight for a class whose figure would hang on a few rows."""
    weights = [min(entry.rows, _ROWS_TO_JUDGE_A_CLASS) for entry in metrics.classes]
    return float(np.average([entry.f1 for entry in metrics.classes], weights=weights))


def _is_near(metrics: Metrics, best: Metrics) -> bool:
    as_accurate = metrics.accuracy >= best.accuracy - _NEAR_ACCURACY
    return as_accurate and _steady_f1(metrics) >= _steady_f1(best) - _NEAR_MACRO_F1


class _Run:
    def __init__(self, data: Dataset, options: TrainOptions) -> None:
        self.options, self.budget = options, options.limits
        train, validation = split(data, options.seed)
        inputs = grouped_by_class(train)
        self.data = data = data.with_inputs(inputs)
        self.train, self.validation = train.with_inputs(inputs), validation.with_inputs(inputs)
        self.benign_rows = benign_sample(self.validation).features
        require_rows_for(self.budget.false_positive_rate, len(self.benign_rows))
        self.under_ceiling = []
        if self.budget.false_positive_rate is not None:
            self.under_ceiling = [self.benign_rows, with_recurring(self.train, self.validation)]
        self.blank = assemble.blank_detector(data, options.seed, self.budget)
        self.bare_size = self.size_of(self.blank.graph)
        self.strangeness = self.fit_novelty()
        self.job = Job(
            thin(self.train, self.rows_within(_SEARCH_WORK), options.seed),
            thin(self.validation, self.rows_within(_SEARCH_WORK), options.seed),
            options.seed,
            options.epochs,
            room=self.room,
        )
        given = options.teacher if isinstance(options.teacher, Detector) else None
        self.search = Search(
            self.job, self.budget, self.detector, _given_teacher(given, data) if given else None
        )

    def rows_within(self, work: float) -> int:
        per_row = len(self.data.inputs) * max(4, len(self.data.classes))
        return max(_FEWEST_SEARCH_ROWS, int(self.options.effort * work / per_row))

    def detector(self, graph: Graph, threshold: float = EVEN_ODDS) -> Detector:
        return assemble.without_unused_inputs(replace(self.blank, graph=graph, threshold=threshold))

    def size_of(self, graph: Graph) -> int:
        return assemble.finished_size(self.detector(graph))

    def fit_novelty(self) -> Graph | None:
        """Only the search adds one, and only if most of the budget stays with the classifier."""
        is_searched = self.options.family == AUTO and self.options.select is None
        if not (is_searched and len(self.benign_rows)):
            return None
        strangeness = fit_strangeness(benign_part(self.train), self.options.seed)
        graph = with_doubt(self.blank.graph, strangeness, self.data.is_attack, 0, EVEN_ODDS)
        size_limit, latency_limit = self.budget.size_bytes, self.budget.latency_s
        assert size_limit is not None  # the search has a default
        if self.size_of(graph) - self.bare_size > _MAX_NOVELTY_SHARE_OF_SIZE * size_limit:
            return None
        if self.budget.device_room(self.detector(graph)) < _LEAST_ROOM_FOR_NOVELTY:
            return None
        latency = latency_s(graph, self.benign_rows) if latency_limit else 0
        if latency_limit and latency >= latency_limit / _LEAST_ROOM_FOR_NOVELTY:
            return None
        return strangeness

    def room(self, graph: Graph) -> float:
        """With space kept for the novelty detector, whether or not it proves worth having."""
        if self.strangeness:
            graph = with_doubt(graph, self.strangeness, self.data.is_attack, 0, EVEN_ODDS)
        room = np.inf
        if self.budget.size_bytes is not None:
            size, fixed = self.size_of(graph), min(self.bare_size, self.budget.size_bytes - 1)
            room = (self.budget.size_bytes - fixed) / max(size - fixed, 1)
        room = min(room, self.budget.device_room(self.detector(graph)))
        if self.budget.latency_s is not None and room >= 1:
            latency = latency_s(graph, self.validation.features)
            room = min(room, _LATENCY_MARGIN * self.budget.latency_s / latency)
        return room

    def scores(self, graph: Graph, rows: Array) -> Array:
        return probabilities(graph, rows) @ self.data.is_attack

    def result(self) -> Training:
        entries = self.search.run(self.options.recipes())
        is_auto = self.options.family == AUTO
        allowed = [entry for entry in entries if is_auto or not entry.candidate.yardstick]
        chosen, spending = choose(allowed, self.budget), Spending()
        if is_auto and len(self.benign_rows):
            chosen, spending = self.best_on_unseen_attacks(chosen, allowed)

        detector = validated = self.finish(chosen.fitted.graph, spending)
        outcome = assemble.outcome_on(detector, self.validation)
        metrics = measure(outcome)
        self.require_detection(metrics)
        graph = self.search.refit(chosen.fitted, self.refit_rows())
        if graph and self.room(graph) >= 1:
            detector = self.finish(graph, spending, like=chosen.fitted.graph)
        detector = assemble.with_card(detector, chosen.fitted.name, metrics)
        return Training(
            detector, self.budget, self.train, self.validation, outcome,
            tuple(entry.candidate for entry in entries), chosen.candidate, spending.evidence,
            validated,
        )  # fmt: skip

    def require_detection(self, metrics: Metrics) -> None:
        """A detector that flags nothing keeps any ceiling, and would only give false comfort."""
        if self.budget.false_positive_rate is not None and metrics.detection_rate == 0:
            raise VedetteError(
                "under that ceiling, the best model finds no attack in the validation rows; "
                "raise --max-fpr, or try another family or more columns"
            )

    def refit_rows(self) -> Dataset:
        """Rare classes need every row. Under a ceiling, the benign validation rows stay unseen,
        to set the threshold on."""
        extra = self.validation
        if self.budget.false_positive_rate is not None:
            extra = extra.rows(extra.row_is_attack)
        return thin(self.train.joined(extra), self.rows_within(_REFIT_WORK), self.options.seed)

    def best_on_unseen_attacks(self, best: Entry, entries: list[Entry]) -> tuple[Entry, Spending]:
        """Where validation can hardly tell the blend from the best, held-out types decide."""
        spending = self.plan(best)
        blend = next((entry for entry in entries if entry.fitted.recipe == BLEND), best)
        if blend is best or not blend.candidate.fits or len(attack_types(self.train)) < 2:
            return best, spending
        if not _is_near(blend.candidate.metrics, best.candidate.metrics):
            return best, spending
        other = self.plan(blend)
        return (blend, other) if other.merit > spending.merit + LEAST_GAIN else (best, spending)

    def plan(self, entry: Entry) -> Spending:
        graph, ceiling = entry.fitted.graph, self.budget.false_positive_rate
        # The teacher and the selection have seen the types that are held out.
        recipe = replace(entry.fitted.recipe, teacher=None, select=None)
        trials = Trials(
            replace(self.job, validation=self.validation),
            graph,
            lambda job: next(FAMILIES[recipe.family].load()(job, recipe)).graph,
            self.strangeness if self.room(graph) >= 1 else None,
            ceiling,
        )
        if ceiling is not None:
            return trials.spend(
                max(0, ceiling - (entry.candidate.metrics.false_positive_rate or 0))
            )
        before = trials.on_validation(Spending())
        for allowance in _FREE_FALSE_ALARMS:
            after = trials.on_validation(spending := trials.spend(allowance))
            keeps_accuracy = before.accuracy - after.accuracy <= _FREE_ACCURACY
            if keeps_accuracy and before.macro.f1 - after.macro.f1 <= _FREE_MACRO_F1:
                return spending
        return trials.spend(0)

    def finish(self, graph: Graph, spending: Spending, like: Graph | None = None) -> Detector:
        """`like` sets the threshold for a graph that has seen the benign validation rows."""
        ceiling = self.budget.false_positive_rate
        scores = self.scores(like if like and ceiling is None else graph, self.benign_rows)
        threshold = lowered(scores, threshold_under(scores, ceiling), spending.on_threshold)
        if spending.on_novelty and self.strangeness:
            cut = cut_for(
                probabilities(self.strangeness, self.benign_rows)[:, 0], spending.on_novelty
            )
            graph = with_doubt(graph, self.strangeness, self.data.is_attack, cut, threshold)
        for rows in self.under_ceiling:
            threshold = threshold_under(self.scores(graph, rows), ceiling, threshold)
        return self.detector(graph, threshold)
