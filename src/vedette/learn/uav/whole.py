"""From a classifier of features to a detector of raw samples."""

from dataclasses import replace

import numpy as np

from vedette.detect.uav import CALM_S
from vedette.graph import Detector
from vedette.graph.signals import Memory, fill, maximum, minimum, record, trace, where
from vedette.sources.uav.features import FEATURES, features_of
from vedette.sources.uav.samples import INPUTS, SIGNALS

# An attack is rarer in the air than in a training set, but one that has begun tends to go on.
_ODDS_AGAINST_AN_ONSET = 10


def on_raw_samples(classifier: Detector) -> Detector:
    """It flags no sample that the classifier would not, so any ceiling on false alarms holds."""
    assert classifier.threshold is not None
    raw, alarm_s = record(len(SIGNALS)), Memory(0)
    columns = [list(FEATURES).index(entry.name) for entry in classifier.inputs]
    doubt = np.where(classifier.is_attack, 1 / _ODDS_AGAINST_AN_ONSET, 1)
    weights = features_of(raw)[columns].then(classifier.graph) * where(alarm_s, 1, doubt)
    probabilities = weights / weights.sum()
    is_flagged = (probabilities * classifier.is_attack).sum() > classifier.threshold
    # A silent link says nothing about whether the attack is over.
    interval_s = minimum(fill(raw[SIGNALS.index("interval_s")], 0), 1)
    alarm_s.becomes(where(is_flagged, CALM_S, maximum(alarm_s - interval_s, 0)))
    return replace(classifier, graph=trace(probabilities), inputs=INPUTS, usual=None, source="uav")
