"""Generated data, for the demo and for tests. Generators only return or write it."""

from vedette.simulate.flows import simulate_flows

__all__ = ["simulate_flows"]
