"""Training with no attack rows: the novelty detector alone. It runs on the base install."""

from dataclasses import replace

import numpy as np

from vedette.compiler.timing import latency_s
from vedette.console import counted, log
from vedette.errors import VedetteError
from vedette.evaluate import measure
from vedette.learn import assemble
from vedette.learn.ceiling import EVEN_ODDS, cut_for, require_rows_for
from vedette.learn.novelty.strangeness import fit_strangeness, on_its_own
from vedette.learn.options import TrainOptions
from vedette.learn.recipe import probabilities
from vedette.learn.results import Training
from vedette.learn.split import benign_sample, split, with_recurring
from vedette.learn.vocabulary import trim_vocabularies
from vedette.sources import Dataset
from vedette.sources.labels import BENIGN
from vedette.units import format_seconds, format_size

ANOMALY = "anomaly"
DEFAULT_FALSE_POSITIVE_RATE = 0.01
_CLUSTER_COUNTS = (32, 16, 8, 4, 2, 1)
_VALIDATION_SHARE = 0.3
_ROUNDING_MARGIN = 1e-3


def benign_rows(data: Dataset) -> Dataset:
    """Labelled attack rows are set aside, so that they do not become part of what is normal."""
    data.require_benign()
    is_attack = data.row_is_attack
    if is_attack.any():
        log.info(
            "Left out %s labelled as attacks", counted(round(data.weights[is_attack].sum()), "row")
        )
    kept = data.rows(~is_attack)
    return replace(
        kept, labels=np.zeros_like(kept.labels), classes=(BENIGN, ANOMALY), benign=(BENIGN,)
    )


def train_benign_only(data: Dataset, options: TrainOptions) -> Training:
    asked = options.budget.false_positive_rate
    rate = DEFAULT_FALSE_POSITIVE_RATE if asked is None else asked
    budget = replace(options.limits, false_positive_rate=rate)
    data = trim_vocabularies(benign_rows(data), budget.size_bytes)
    train, validation = split(data, options.seed, _VALIDATION_SHARE)
    samples = benign_sample(validation).features, with_recurring(train, validation)
    require_rows_for(rate, len(samples[0]))
    blank = assemble.blank_detector(data, options.seed, budget)
    for clusters in _CLUSTER_COUNTS:
        strangeness = fit_strangeness(train, options.seed, clusters)
        cuts = (cut_for(probabilities(strangeness, rows)[:, 0], rate) for rows in samples)
        cut = max(cuts) + _ROUNDING_MARGIN
        detector = replace(blank, graph=on_its_own(strangeness, cut), threshold=EVEN_ODDS)
        size, latency = assemble.finished_size(detector), latency_s(detector.graph, train.features)
        if budget.admits(size, latency) and budget.device_room(detector) >= 1:
            outcome = assemble.outcome_on(detector, validation)
            detector = assemble.with_card(detector, "novelty detector", measure(outcome))
            return Training(detector, budget, train, validation, outcome)
    budget.require_device_room(detector, "the smallest model")
    raise VedetteError(
        f"no model fits the budget: the smallest needs {format_size(size)} and "
        f"{format_seconds(latency)}. Allow that, or use fewer columns with --features"
    )
