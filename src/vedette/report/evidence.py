"""Everything that a report shows, measured."""

from dataclasses import dataclass

import numpy as np

from vedette.compiler import timing
from vedette.detect.verdicts import verdict_kernel
from vedette.evaluate import Metrics, Outcome, audit, curves
from vedette.evaluate.curves import Curves, PrecisionAtRate
from vedette.evaluate.importance import Importance, permutation_importance
from vedette.evaluate.labelled import Judged
from vedette.evaluate.robustness import Robustness, measure_robustness
from vedette.graph import Array, Detector
from vedette.graph.file import to_bytes
from vedette.learn.results import Training
from vedette.sources import Dataset

# Scoring a row reads each byte of a model about once at most, so its size bounds its cost.
# A clock would bound it more tightly, but two runs would then give different figures.
_BYTES_READ = 8e10
_MOST_SCORED = 500_000


@dataclass(frozen=True)
class Audit:
    repeats: dict[str, audit.Repeats]  # by what the rows were used for
    overlap: audit.Overlap | None
    single_columns: audit.SingleColumns | None


@dataclass(frozen=True)
class Evidence:
    detector: Detector
    training: Training | None
    role: str  # of the judged rows: "validation", "test" or "evaluation"
    size_bytes: int
    latency_s: float
    outcome: Outcome
    metrics: Metrics
    detection_interval: tuple[float, float] | None
    flagged_shares: Array
    curves: Curves | None
    precision_at_rates: tuple[PrecisionAtRate, ...]
    importance: Importance | None
    robustness: Robustness | None
    audit: Audit

    @property
    def attack_rows(self) -> int:
        return int(self.outcome.row_is_attack.sum())

    @property
    def benign_rows(self) -> int:
        return self.metrics.rows - self.attack_rows


def gather(detector: Detector, training: Training | None, judged: Judged | None) -> Evidence:
    """Without `judged`, the figures are those of the training's validation rows."""
    role, scored = "test" if training else "evaluation", detector
    if judged is None:
        assert training is not None
        # The saved model may have learnt from these rows since.
        role, scored = "validation", training.validated or detector
        features = training.validation.features_for(scored.inputs)
        judged = Judged(training.outcome, np.arange(len(features)), features)
    outcome, metrics, data = judged.outcome, judged.metrics, judged.sampled_rows(scored.inputs)
    size_bytes, caught = len(to_bytes(detector)), metrics.detection_rate

    # A model with state reads a stream, which shuffled or altered rows are not.
    importance = robustness = None
    timed_rows = np.zeros((1, len(detector.inputs)))
    if not detector.graph.states:
        verdicts = verdict_kernel(scored)
        max_scored = min(int(_BYTES_READ / size_bytes), _MOST_SCORED)
        importance = permutation_importance(scored, verdicts, data, max_scored)
        robustness = measure_robustness(scored, verdicts, data, max_scored // 2)
        timed = training.validation if training and role == "validation" else data
        timed_rows = timed.features_for(detector.inputs)
    return Evidence(
        detector=detector,
        training=training,
        role=role,
        size_bytes=size_bytes,
        latency_s=timing.latency_s(detector.graph, timed_rows),
        outcome=outcome,
        metrics=metrics,
        detection_interval=None if caught is None else curves.detection_interval(outcome, caught),
        flagged_shares=curves.flagged_shares(outcome),
        curves=curves.trace_curves(outcome),
        precision_at_rates=curves.precision_at_rates(outcome, metrics),
        importance=importance,
        robustness=robustness,
        audit=_audit(training, role, data, judged.is_correct),
    )


def _audit(training: Training | None, role: str, judged: Dataset, is_correct: Array) -> Audit:
    if training is None:
        return Audit({role: audit.find_repeats(judged)}, None, audit.judge_single_columns(judged))
    repeats = {"training and validation": audit.find_repeats(*training.learnt)}
    if role == "test":
        repeats[role], overlap = audit.find_repeats(judged), training.test_overlap
    else:
        overlap = audit.find_overlap([training.train], training.validation, is_correct)
    return Audit(repeats, overlap, audit.judge_single_columns(training.train))
