"""What training gives back, besides the model."""

from dataclasses import dataclass

from vedette.evaluate import Metrics, Outcome
from vedette.graph import Detector
from vedette.sources import Dataset


@dataclass(frozen=True)
class Budget:
    size_bytes: int | None = None
    latency_s: float | None = None
    false_positive_rate: float | None = None

    def admits(self, size_bytes: int, latency_s: float) -> bool:
        small = self.size_bytes is None or size_bytes <= self.size_bytes
        return small and (self.latency_s is None or latency_s <= self.latency_s)


@dataclass(frozen=True)
class Candidate:
    """One model that the search tried, judged on the validation rows."""

    name: str
    family: str
    size_bytes: int
    latency_s: float
    metrics: Metrics
    fits: bool
    yardstick: str | None = None  # "teacher" or "small tree"


@dataclass(frozen=True)
class UnseenAttacks:
    """Mean recall on attack types held out of training, without and with the false alarms spent."""

    types: int
    recall_before: float
    recall_after: float
    # The shares of benign rows given to a lower threshold, and to the novelty detector.
    spent_on_threshold: float
    spent_on_novelty: float


@dataclass(frozen=True)
class Training:
    detector: Detector
    budget: Budget
    train: Dataset
    validation: Dataset
    # The verdicts on `validation` of the model as chosen, before any refit that used those rows.
    outcome: Outcome
    candidates: tuple[Candidate, ...] = ()  # empty for benign-only and adapted models
    chosen: Candidate | None = None
    unseen: UnseenAttacks | None = None
    validated: Detector | None = None  # the model that gave `outcome`, if it is not `detector`
