"""Decides how many false alarms to spend on attacks that training did not show.

Whole attack types are held out, and a recipe is trained without them. False alarms can then buy
recall in two ways: a lower threshold, or the novelty detector. A mix of the two is kept only if
the recall it gains, on those types and on validation, is worth what it spends.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from vedette.evaluate import Metrics, measure
from vedette.graph import Array, Graph
from vedette.learn.assemble import gated_outcome
from vedette.learn.ceiling import cut_for, lowered, rows_to_confirm, threshold_under
from vedette.learn.parallel import train_each
from vedette.learn.recipe import Job, probabilities
from vedette.learn.results import UnseenAttacks
from vedette.learn.split import benign_sample
from vedette.sources import Dataset
from vedette.sources.thinning import thin

# A point of false alarms must buy this many points of recall.
RECALL_PER_FALSE_ALARM = 2.0
LEAST_GAIN = 0.01
_FOLDS = 4
_TRAINING_ROWS = 15_000
_JUDGED_ROWS = 10_000
_ROWS_FOR_FULL_WEIGHT = 30
_SHARES_OF_ALLOWANCE = (0, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 5 / 8, 3 / 4, 7 / 8, 1)


@dataclass(frozen=True)
class _Trial:
    """What one classifier makes of the benign validation rows, and of the rows on trial."""

    benign_scores: Array
    probabilities: Array
    scores: Array
    is_named: Array  # whether the likeliest attack class is the right one
    strangeness: Array
    kinds: Array


@dataclass(frozen=True)
class Spending:
    """Shares of benign rows, flagged on top of those that the classifier flags anyway."""

    on_threshold: float = 0
    on_novelty: float = 0
    evidence: UnseenAttacks | None = None
    merit: float = 0  # attacks found and attacks rightly named, less the cost


def attack_types(data: Dataset) -> Array:
    return np.unique(data.kinds[data.row_is_attack])


class Trials:
    """A classifier on the attack types it knows, and its recipe on types held out in turn."""

    def __init__(
        self,
        job: Job,
        classifier: Graph,
        train: Callable[[Job], Graph],
        strangeness: Graph | None,
        ceiling: float | None,
    ) -> None:
        self.job, self.strangeness, self.ceiling = job, strangeness, ceiling
        self.benign = benign_sample(job.validation)
        self.benign_strangeness = self._strange(self.benign)
        self.everything = self._trial(classifier, job.validation)
        self.known = [self._trial(classifier, self._attacks(job.validation))]
        self.types, attacks = attack_types(job.train), self._attacks(job.train)
        # Where each class is one type, a type held out has no right name, and two classes do.
        has_families = len(self.types) > job.train.is_attack.sum()

        def part(data: Dataset, chosen: Array) -> Dataset:
            rows = thin(data.rows(chosen), _TRAINING_ROWS)
            return rows if has_families else rows.binary()

        def without(fold: Array) -> _Trial:
            rest = [part(data, ~np.isin(data.kinds, fold)) for data in (job.train, job.validation)]
            probe = train(Job(rest[0], rest[1], job.seed, job.epochs))
            return self._trial(probe, part(attacks, np.isin(attacks.kinds, fold)))

        self.unseen = train_each(without, self._folds(attacks))

    def _attacks(self, data: Dataset) -> Dataset:
        return thin(data.rows(data.row_is_attack), _JUDGED_ROWS, self.job.seed)

    def _folds(self, attacks: Dataset) -> list[Array]:
        """Dealt out class by class, so that a class keeps most of its types."""
        class_of = dict(zip(attacks.kinds.tolist(), attacks.labels.tolist(), strict=True))
        shuffled = np.random.default_rng(self.job.seed).permutation(self.types)
        order = np.array(sorted(shuffled, key=class_of.__getitem__))
        return [order[i::_FOLDS] for i in range(min(_FOLDS, len(order)))] if len(order) > 1 else []

    def _strange(self, data: Dataset) -> Array:
        if self.strangeness is None:
            return np.zeros(len(data.labels))
        return probabilities(self.strangeness, data.features)[:, 0]

    def _trial(self, graph: Graph, data: Dataset) -> _Trial:
        rows = np.vstack([self.benign.features, data.features])
        on_benign, on_trial = np.split(probabilities(graph, rows), [len(self.benign.labels)])
        return _Trial(
            benign_scores=on_benign @ data.is_attack,
            probabilities=on_trial,
            scores=on_trial @ data.is_attack,
            is_named=np.where(data.is_attack, on_trial, -1).argmax(axis=1) == data.labels,
            strangeness=self._strange(data),
            kinds=data.kinds,
        )

    def _flagged(self, trial: _Trial, on_threshold: float, on_novelty: float) -> Array:
        usual = threshold_under(trial.benign_scores, self.ceiling)
        cut = cut_for(self.benign_strangeness, on_novelty) if on_novelty else np.inf
        threshold = lowered(trial.benign_scores, usual, on_threshold)
        return (trial.scores > threshold) | (trial.strangeness > cut)

    def on_validation(self, spending: Spending) -> Metrics:
        trial = self.everything
        flagged = self._flagged(trial, spending.on_threshold, spending.on_novelty)
        return measure(
            gated_outcome(self.job.validation, trial.probabilities, trial.scores, flagged)
        )

    def _recall(
        self, trials: list[_Trial], on_threshold: float, on_novelty: float, *, named: bool = False
    ) -> float:
        """The mean over attack types. A type of a few rows counts for less."""
        if not sum(len(trial.kinds) for trial in trials):
            return 0
        found = [
            self._flagged(trial, on_threshold, on_novelty) & (trial.is_named if named else True)
            for trial in trials
        ]
        kinds = np.concatenate([trial.kinds for trial in trials])
        sizes, hits = np.bincount(kinds), np.bincount(kinds, np.concatenate(found))
        weights = np.minimum(sizes, _ROWS_FOR_FULL_WEIGHT)
        return float(np.average(hits / np.maximum(sizes, 1), weights=weights))

    def _worth(self, option: tuple[float, float], *, named: bool = False) -> float:
        recall = sum(self._recall(each, *option, named=named) for each in (self.known, self.unseen))
        return recall - RECALL_PER_FALSE_ALARM * sum(option)

    def spend(self, allowance: float) -> Spending:
        """The best use of at most this share of benign rows."""
        rows = len(self.benign.labels)
        shares = [share * allowance for share in _SHARES_OF_ALLOWANCE]
        shares = [0.0, *(share for share in shares if rows >= rows_to_confirm(share))]
        options = product(shares, shares if self.strangeness else [0.0])
        best = max((o for o in options if sum(o) <= allowance * (1 + 1e-9)), key=self._worth)
        if self._worth(best) - self._worth((0, 0)) < LEAST_GAIN:
            best = (0, 0)
        before, after = self._recall(self.unseen, 0, 0), self._recall(self.unseen, *best)
        evidence = UnseenAttacks(len(self.types), before, after, *best) if self.unseen else None
        return Spending(*best, evidence, (self._worth(best) + self._worth(best, named=True)) / 2)
