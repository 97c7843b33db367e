"""What training gives back, besides the model."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from vedette.errors import VedetteError
from vedette.evaluate import Metrics, Outcome, measure
from vedette.evaluate.audit import Overlap
from vedette.graph import Detector
from vedette.graph.detector import SAVES_FLASH
from vedette.sources import Dataset

if TYPE_CHECKING:
    from vedette.export import Footprint


@dataclass(frozen=True)
class Budget:
    size_bytes: int | None = None
    latency_s: float | None = None
    false_positive_rate: float | None = None
    # Of the export, on a Cortex-M4.
    flash_bytes: int | None = None
    ram_bytes: int | None = None

    def admits(self, size_bytes: int, latency_s: float) -> bool:
        small = self.size_bytes is None or size_bytes <= self.size_bytes
        return small and (self.latency_s is None or latency_s <= self.latency_s)

    @property
    def card(self) -> dict[str, bool]:
        """What a model's card must say for its export to keep the budget."""
        return {} if self.flash_bytes is None else {SAVES_FLASH: True}

    def footprint(self, detector: Detector) -> Footprint | None:
        """None if neither flash nor RAM is limited, as it takes time to find."""
        if self.flash_bytes is None and self.ram_bytes is None:
            return None
        from vedette.export import Program  # which loads Polars

        return Program(replace(detector, card=detector.card | self.card)).footprint

    def room_for(self, footprint: Footprint | None) -> float:
        """How many times over it would fit the device."""
        if footprint is None:
            return math.inf
        pairs = (self.flash_bytes, footprint.flash_bytes), (self.ram_bytes, footprint.ram_bytes)
        return min(math.inf if limit is None else limit / need for limit, need in pairs)

    def device_room(self, detector: Detector) -> float:
        return self.room_for(self.footprint(detector))

    def require_device_room(self, detector: Detector, what: str = "the model") -> None:
        if self.room_for(footprint := self.footprint(detector)) < 1:
            raise VedetteError(
                f"{what} would need {footprint} on a device; raise --max-flash or --max-ram"
            )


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
    footprint: Footprint | None = None  # if the budget limits it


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
    test_overlap: Overlap | None = None

    @cached_property
    def metrics(self) -> Metrics:
        """Of `outcome`."""
        return measure(self.outcome)

    @property
    def learnt(self) -> list[Dataset]:
        """A model that is adapted to very few rows is validated on those same rows."""
        return [self.train] if self.validation is self.train else [self.train, self.validation]
