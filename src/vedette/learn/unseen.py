"""Decides how many false alarms to spend on attacks that training did not show.

Whole attack types are held out, and the chosen recipe is trained without them. False alarms can
then buy recall in two ways: a lower threshold, or the novelty detector. A mix of the two is kept
only if the recall it gains, on those types and on validation, is worth what it spends.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from vedette.graph import Array, Graph
from vedette.learn.ceiling import cut_for, rows_to_confirm
from vedette.learn.recipe import Job, probabilities
from vedette.learn.results import UnseenAttacks
from vedette.sources import Dataset
from vedette.sources.thinning import thin

# A point of false alarms must buy this many points of recall.
RECALL_PER_FALSE_ALARM = 2.0
_LEAST_GAIN = 0.01
_FOLDS = 4
_TRAINING_ROWS = 15_000
_JUDGED_ROWS = 10_000
_ROWS_FOR_FULL_WEIGHT = 30
_SHARES_OF_ALLOWANCE = (0, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 5 / 8, 3 / 4, 7 / 8, 1)


@dataclass(frozen=True)
class _Trial:
    """One classifier's scores on benign rows and on attack rows, and the latter's strangeness."""

    benign_scores: Array
    threshold: float
    scores: Array
    strangeness: Array
    kinds: Array


@dataclass(frozen=True)
class Spending:
    on_threshold: float = 0
    on_novelty: float = 0
    evidence: UnseenAttacks | None = None


def lowered(benign_scores: Array, threshold: float, extra: float) -> float:
    """The threshold that flags a further `extra` of benign rows."""
    if not extra:
        return threshold
    share = (benign_scores > threshold).mean() + extra
    return min(threshold, cut_for(benign_scores, share) * (1 + 1e-6))


def _recall(trials: list[_Trial], on_threshold: float, novelty_cut: float) -> float:
    """The mean over attack types. A type of a few rows counts for less."""
    found, kinds = [], []
    for trial in trials:
        threshold = lowered(trial.benign_scores, trial.threshold, on_threshold)
        found.append((trial.scores > threshold) | (trial.strangeness > novelty_cut))
        kinds.append(trial.kinds)
    if not sum(map(len, kinds)):
        return 0
    sizes, hits = (np.bincount(np.concatenate(kinds), w) for w in (None, np.concatenate(found)))
    weights = np.minimum(sizes, _ROWS_FOR_FULL_WEIGHT)
    return float(np.average(hits / np.maximum(sizes, 1), weights=weights))


def plan_spending(
    job: Job,
    classifier: Graph,
    threshold_for: Callable[[Array], float],
    strangeness: Graph | None,
    allowance: float,
    train_probe: Callable[[Job], Graph],
) -> Spending:
    """`allowance` is the share of benign rows that may be flagged on top of those that are."""
    benign = job.validation.rows(~job.validation.is_attack[job.validation.labels])
    if len(benign.labels) < rows_to_confirm(allowance):
        return Spending()

    def strange(data: Dataset) -> Array:
        if strangeness is None:
            return np.zeros(len(data.labels))
        return probabilities(strangeness, data.features)[:, 0]

    def trial(graph: Graph, is_attack: Array, attacks: Dataset, odd: Array) -> _Trial:
        scores = probabilities(graph, np.vstack([benign.features, attacks.features])) @ is_attack
        on_benign, on_attacks = np.split(scores, [len(benign.labels)])
        return _Trial(on_benign, threshold_for(on_benign), on_attacks, odd, attacks.kinds)

    def attacks_of(data: Dataset) -> Dataset:
        return thin(data.rows(data.is_attack[data.labels]), _JUDGED_ROWS, job.seed)

    known_attacks, attacks = attacks_of(job.validation), attacks_of(job.train)
    known = [trial(classifier, job.train.is_attack, known_attacks, strange(known_attacks))]
    types, odd, unseen = np.unique(attacks.kinds), strange(attacks), []
    shuffled = np.random.default_rng(job.seed).permutation(types)
    for fold in np.array_split(shuffled, min(_FOLDS, len(types))) if len(types) > 1 else ():
        train, validation = (_binary_without(data, fold) for data in (job.train, job.validation))
        probe = train_probe(Job(train, validation, job.seed, job.epochs))
        held = np.isin(attacks.kinds, fold)
        unseen.append(trial(probe, train.is_attack, attacks.rows(held), odd[held]))

    benign_strangeness = strange(benign)

    def recalls(on_threshold: float, on_novelty: float) -> Array:
        cut = cut_for(benign_strangeness, on_novelty) if on_novelty else np.inf
        return np.array([_recall(trials, on_threshold, cut) for trials in (known, unseen)])

    rows = len(benign.labels)
    shares = [
        s * allowance
        for s in _SHARES_OF_ALLOWANCE
        if not s or rows >= rows_to_confirm(s * allowance)
    ]
    options = [
        option
        for option in product(shares, shares if strangeness else [0])
        if sum(option) <= allowance * (1 + 1e-9)
    ]
    before = recalls(0, 0)
    best = max(options, key=lambda o: recalls(*o).sum() - RECALL_PER_FALSE_ALARM * sum(o))
    if (recalls(*best) - before).sum() < _LEAST_GAIN:
        best = (0, 0)
    evidence = UnseenAttacks(len(types), float(before[1]), float(recalls(*best)[1]), *best)
    return Spending(*best, evidence if unseen else None)


def _binary_without(data: Dataset, kinds: Array) -> Dataset:
    return thin(data.rows(~np.isin(data.kinds, kinds)), _TRAINING_ROWS).binary()
