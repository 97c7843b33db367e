"""Where a federation stands after each round. A restarted server goes on from it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from vedette.atomic import atomic_write
from vedette.errors import VedetteError
from vedette.federate.plan import Plan
from vedette.federate.summary import Checked
from vedette.graph import Array, Detector


class Round(Checked):
    accuracies: dict[str, float]  # of the model that the round began with, as each site reports it
    left_out: dict[str, str]  # each site's name, and why
    is_applied: bool
    usual_length: float  # of the updates, under a robust aggregator
    site_bytes: int  # to and from one site


class Record(Checked):
    plan: Plan
    sites: tuple[str, ...]  # those whose summaries made the plan
    rounds: tuple[Round, ...] = ()
    accuracies: dict[str, float] = {}  # noqa: RUF012  # of the finished model

    @property
    def curve(self) -> list[list[float]]:
        """The sites' accuracies after each round. They report them as the next one begins."""
        reported = [*(round_.accuracies for round_ in self.rounds[1:]), self.accuracies]
        return [list(each.values()) for each in reported]


@dataclass(frozen=True)
class History:
    record: Record
    weights: Array
    velocity: Array

    @property
    def detector(self) -> Detector:
        return self.record.plan.detector(self.weights)

    def save(self, path: Path) -> None:
        text = np.frombuffer(self.record.model_dump_json().encode(), np.uint8)
        arrays = {"record": text, "weights": self.weights, "velocity": self.velocity}
        with atomic_write(path) as file:
            file.write(safetensors.numpy.save(arrays))

    @classmethod
    def load(cls, path: Path) -> History:
        try:
            arrays = safetensors.numpy.load(path.read_bytes())
            return cls(Record.model_validate_json(arrays.pop("record").tobytes()), **arrays)
        except safetensors.SafetensorError, KeyError, TypeError, ValueError:
            raise VedetteError(f"{path}: is damaged; begin again with --restart") from None
