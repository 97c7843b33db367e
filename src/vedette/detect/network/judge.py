"""A detector's verdicts on rows of network features."""

from dataclasses import replace

import numpy as np

from vedette.compiler import Kernel
from vedette.detect.explain import Reason, explain
from vedette.graph import Array, Detector, join, ops, pipeline
from vedette.sources.network.features import ROW_INPUTS, ROW_WIDTH
from vedette.sources.network.inputs import ModelInputs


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

    def reasons(self, row: Array) -> tuple[Reason, ...]:
        def on_inputs(inputs: Array) -> list[Array]:
            rows = np.zeros((len(inputs), ROW_WIDTH), np.float32)
            rows[:, self.inputs.columns] = inputs
            return self._kernel(rows)

        return next(explain(self.detector, on_inputs, row[np.newaxis, self.inputs.columns]))
