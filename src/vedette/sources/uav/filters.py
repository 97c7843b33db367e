"""The parts that features are made of. Their memories become the state of the graph."""

import numpy as np

from vedette.graph.signals import (
    Memory,
    Operand,
    Signal,
    clip,
    fill,
    maximum,
    sqrt,
)
from vedette.sources.uav.samples import SIGNALS

NORMAL_S = 30  # how far back a flight's normal reaches
LARGEST = 1e8
_FORGOTTEN = 0.1


class Sample:
    """The signals by name, and filters that run in seconds, whatever the rate of the samples."""

    def __init__(self, raw: Signal) -> None:
        self._signals = clip(raw, -LARGEST, LARGEST)
        self.interval_s = maximum(fill(self["interval_s"], 0), 0)

    def __getitem__(self, names: str | tuple[str, ...]) -> Signal:
        names = (names,) if isinstance(names, str) else names
        return self._signals[[SIGNALS.index(name) for name in names]]

    def kept(self, time_constant_s: float) -> Signal:
        """The share of the past that is left after this interval."""
        return time_constant_s / (self.interval_s + time_constant_s)

    def peak(self, value: Signal, fading_s: float) -> Signal:
        peak = Memory(0)
        return peak.becomes(maximum(value, faded(peak * self.kept(fading_s))))

    def fading_sum(self, value: Signal, fading_s: float) -> Signal:
        total = Memory(0)
        return total.becomes(faded(total * self.kept(fading_s)) + value)


def faded(value: Signal) -> Signal:
    """What fades must reach zero, or a model could tell that it happened however long ago."""
    return value * (value > _FORGOTTEN)


def length(vector: Signal) -> Signal:
    return sqrt((vector * vector).sum())


def last_known(value: Signal) -> Signal:
    """Before this sample."""
    memory = Memory(np.full(len(value), np.nan))
    memory.becomes(fill(value, memory))
    return memory


def follow(mean: Memory, value: Signal, rate: Operand) -> Signal:
    """The mean starts at the first value, and waits while there is none."""
    return fill(mean + (value - mean) * rate, fill(value, mean))
