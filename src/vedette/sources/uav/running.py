"""Graphs with state, run over the samples of any number of flights."""

from weakref import WeakKeyDictionary

from vedette.compiler import Kernel
from vedette.graph import Array, Graph
from vedette.sources.uav.samples import Flight, Samples


class PerFlight:
    """Runs a graph with state, and keeps a state for each flight that is still being read."""

    def __init__(self, graph: Graph) -> None:
        self._kernel, self._states = Kernel(graph), WeakKeyDictionary[Flight, Array]()

    def __call__(self, samples: Samples) -> list[Array]:
        if samples.flight not in self._states:
            self._states[samples.flight] = self._kernel.new_state()
        return self._kernel(samples.signals, self._states[samples.flight])
