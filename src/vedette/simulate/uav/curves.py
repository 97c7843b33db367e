"""Shapes in time, on the grid that a flight is worked out on."""

from dataclasses import dataclass

import numpy as np

from vedette.graph import Array

STEP_S = 0.1


@dataclass(frozen=True)
class Curves:
    random: np.random.Generator
    time_s: Array

    @property
    def duration_s(self) -> float:
        return float(self.time_s[-1])

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def between(self, low: float, high: float) -> float:
        return self.random.uniform(low, high)

    def scale(self, low: float, high: float) -> float:
        """Even on a logarithmic scale."""
        return float(np.exp(self.between(np.log(low), np.log(high))))

    def direction(self) -> complex:
        """Horizontal vectors are complex numbers: north, and i times east."""
        return complex(np.exp(1j * self.between(0, 2 * np.pi)))

    def moments(self, every_s: float) -> Array:
        count = self.random.poisson(self.duration_s / every_s)
        return self.random.uniform(0, self.duration_s, count)

    def wander(self, period_s: float) -> Array:
        """Noise with a deviation near 1, which changes over about this time."""
        knots_s = np.arange(-self.between(0, period_s), self.duration_s + period_s, period_s)
        return np.interp(self.time_s, knots_s, 1.2 * self.random.normal(size=len(knots_s)))

    def wander_2d(self, period_s: float) -> Array:
        return self.wander(period_s) + 1j * self.wander(period_s)

    def levels(self, every_s: float) -> Array:
        """Values from -1 to 1, each held for a while."""
        changes = np.sort(self.moments(every_s))
        return self.random.uniform(-1, 1, len(changes) + 1)[changes.searchsorted(self.time_s)]

    def pulse(self, start_s: float, length_s: float, rise_s: float = 0, fall_s: float = 0) -> Array:
        """From 0 to 1 and back. The rise is within the length, and the fall comes after it."""
        rising = (self.time_s - start_s) / max(rise_s, 1e-6)
        falling = 1 - (self.time_s - start_s - length_s) / max(fall_s, 1e-6)
        return np.clip(np.minimum(rising, falling), 0, 1)


def lag(values: Array, time_constant_s: float) -> Array:
    """A first-order low-pass filter."""
    weights = np.exp(-np.arange(0, 6 * time_constant_s + STEP_S, STEP_S) / time_constant_s)
    padded = np.concatenate([np.full(len(weights) - 1, values[0]), values])
    return np.convolve(padded, weights / weights.sum(), "valid")


def delayed(values: Array, delay_s: float) -> Array:
    return values[np.maximum(np.arange(len(values)) - round(delay_s / STEP_S), 0)]


def integral(values: Array) -> Array:
    return (np.cumsum(values) - values / 2) * STEP_S
