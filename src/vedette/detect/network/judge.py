"""A detector's verdicts on rows of network features."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from vedette.compiler import Kernel
from vedette.detect.explain import MAX_REASONS, Reason, explain
from vedette.graph import Array, Detector, join, ops, pipeline
from vedette.sources.network.features import ROW_INPUTS, ROW_WIDTH
from vedette.sources.network.habits import Habit
from vedette.sources.network.inputs import ModelInputs
from vedette.sources.network.limits import limits_of


class Judge:
    def __init__(self, detector: Detector, *, of_logs: bool) -> None:
        self.detector, self.inputs = detector, ModelInputs(detector.inputs, of_logs=of_logs)
        # The model picks its own columns from whole rows, which saves copying them.
        graph = join(pipeline(ROW_WIDTH, ops.Take(self.inputs.columns)), detector.graph)
        self._kernel = Kernel(
            replace(detector, graph=graph, inputs=ROW_INPUTS, usual=None).verdict_graph
        )

    def verdicts(self, flows: Array, rows: Array) -> tuple[Array, Array]:
        """The score and the class of each."""
        self.inputs.complete(flows, rows)
        _, scores, classes = self._kernel(rows)
        return scores[:, 0], classes[:, 0]

    def reasons(self, rows: Array) -> Iterator[tuple[Reason, ...]]:
        """For each."""

        def on_inputs(inputs: Array) -> list[Array]:
            whole = np.zeros((len(inputs), ROW_WIDTH), np.float32)
            whole[:, self.inputs.columns] = inputs
            return self._kernel(whole)

        if not self.inputs.habits:
            return explain(self.detector, on_inputs, rows[:, self.inputs.columns])
        return (
            self._beyond_limits(row)
            or next(explain(self.detector, on_inputs, row[np.newaxis, self.inputs.columns]))
            for row in rows
        )

    def _beyond_limits(self, row: Array) -> tuple[Reason, ...]:
        """A baseline knows what is usual for this very device."""
        *values, code = row[self.inputs.columns]
        habit = (self.inputs.habits or ())[int(code)]
        limits, is_foreign = limits_of(self.detector.graph, int(code))
        device, side, service = Habit.parse(habit).in_words()
        reasons = []
        if is_foreign:
            reasons.append(Reason("service", f"new for {device} {side}", "one seen in training"))
        for at in np.argsort(-(values / limits)):
            if values[at] > limits[at]:
                usual = f"well below {limits[at]:,.0f} for {device} {side}{service}"
                reasons.append(Reason(self.detector.inputs[at].name, f"{values[at]:,.0f}", usual))
        return tuple(reasons[:MAX_REASONS])
