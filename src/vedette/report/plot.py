"""Axes, lines and marks, placed on a small canvas for the SVG template to draw.

Names go in a legend and in tooltips, never on the canvas, so no two labels can collide.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from vedette.report.figures import round_percent

_MOST_TICKS = 6
_ROUND_STEPS = (1, 2, 5)


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]
    stretch: Callable[[float], float] = float

    def fraction(self, value: float) -> float:
        """A value beyond either end is drawn at that end."""
        low, high = self.stretch(self.low), self.stretch(self.high)
        return (self.stretch(min(max(value, self.low), self.high)) - low) / (high - low)


def share_axis(title: str, low: float = 0, high: float = 1) -> Axis:
    """From the round percentage at or below `low` to the one at or above `high`."""
    if high - low < 1e-3:
        low, high = max(0, low - 1e-3), min(1, high + 1e-3)
    for step in (digit * 10.0**power for power in range(-4, 0) for digit in _ROUND_STEPS):
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        if last - first <= _MOST_TICKS:
            break
    ticks = tuple((n * step, round_percent(n * step)) for n in range(first, last + 1))
    return Axis(title, first * step, last * step, ticks)


def accuracy_axis(title: str, accuracies: Sequence[float]) -> Axis:
    """Where errors differ tenfold, their log is drawn, or the best models would all coincide."""
    errors = [1 - accuracy for accuracy in accuracies if accuracy < 1 - 1e-9]
    if not errors or max(errors) < 10 * min(errors):
        return share_axis(title, min(accuracies), max(accuracies))
    least, most = min(errors) / 1.5, min(1, max(errors) * 1.5)
    for digits in (_ROUND_STEPS, (1, 3), (1,)):
        marks = [digit * 10.0**power for power in range(-9, 0) for digit in digits]
        marks = [error for error in marks if least <= error <= most]
        if len(marks) <= _MOST_TICKS + 1:
            break
    if len(errors) < len(accuracies):
        # No error at all has no place on a log scale: it gets the top edge.
        marks, least = [0, *marks], least / 2
    ticks = tuple((1 - error, round_percent(1 - error)) for error in marks)
    return Axis(f"{title} (errors on a log scale)", 1 - most, 1 - least, ticks, _log_of_error)


def _log_of_error(accuracy: float) -> float:
    return -math.log(1 - accuracy)


def log_axis(
    title: str, values: Sequence[float], label: Callable[[float], str], base: int = 10
) -> Axis:
    """From the power of `base` at or below the least value to the one at or above the greatest."""
    first = math.floor(math.log(min(values), base) + 1e-9)
    last = max(first + 1, math.ceil(math.log(max(values), base) - 1e-9))
    stride = math.ceil((last - first + 1) / _MOST_TICKS)
    marks = [float(base) ** power for power in range(last, first - 1, -stride)]
    ticks = tuple((mark, label(mark)) for mark in marks)
    return Axis(title, float(base) ** first, marks[0], ticks, math.log)


@dataclass(frozen=True)
class Line:
    style: str  # a class in the style sheet
    legend: str
    points: Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Mark:
    style: str
    legend: str
    x: float
    y: float
    tooltip: str


@dataclass(frozen=True)
class Plot:
    title: str
    x: Axis
    y: Axis
    lines: Sequence[Line] = ()
    marks: Sequence[Mark] = ()  # later ones are drawn on top

    # Narrow enough for its text to be legible on a phone.
    width: ClassVar = 400
    height: ClassVar = 290
    left: ClassVar = 72
    right: ClassVar = 376
    top: ClassVar = 12
    bottom: ClassVar = 244

    def across(self, x: float) -> float:
        return round(self.left + (self.right - self.left) * self.x.fraction(float(x)), 1)

    def down(self, y: float) -> float:
        return round(self.bottom + (self.top - self.bottom) * self.y.fraction(float(y)), 1)

    def path(self, line: Line) -> str:
        return " ".join(f"{self.across(x)},{self.down(y)}" for x, y in line.points)


def steps(points: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    """A line that holds each height until the next point."""
    xs, ys = np.repeat(list(points), 2, axis=0).T
    return list(zip(xs[1:], ys[:-1], strict=True))
