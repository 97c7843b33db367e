"""Where a model's inputs lie in a row of network features."""

from collections.abc import Sequence

import numpy as np

from vedette.console import listing
from vedette.errors import VedetteError
from vedette.graph import Array, Input
from vedette.sources.network.features import COLUMNS, PACKETS_ONLY
from vedette.sources.network.habits import HABIT, HabitFinder

LOGGED = "logged"  # for --features: all those that flow logs have too


class ModelInputs:
    def __init__(self, inputs: Sequence[Input], *, of_logs: bool) -> None:
        names = [entry.name for entry in inputs]
        if unknown := [name for name in names if name not in COLUMNS]:
            raise VedetteError(
                f"the model reads {listing(unknown)}, which this Vedette lacks; upgrade Vedette"
            )
        if absent := [name for name in names if of_logs and name in PACKETS_ONLY]:
            raise VedetteError(
                f"the model reads {listing(absent, 3)}, which flow logs lack; "
                f"train it with --features {LOGGED}"
            )
        self.columns = np.array([COLUMNS[name] for name in names])
        self.habits = next((entry.vocabulary for entry in inputs if entry.name == HABIT), None)
        self._finder = HabitFinder(self.habits) if self.habits else None

    def complete(self, flows: Array, rows: Array) -> None:
        """With what depends on the model."""
        if self._finder:
            rows[:, COLUMNS[HABIT]] = self._finder.codes(flows)
