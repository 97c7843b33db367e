"""The plots of a report."""

import math
from collections.abc import Callable
from itertools import accumulate

import numpy as np

from vedette.evaluate.curves import Curves, precision_at
from vedette.evaluate.robustness import FACTORS
from vedette.learn.results import Candidate, Training
from vedette.report.evidence import Evidence
from vedette.report.figures import TIMES, percent, round_percent
from vedette.report.plot import Axis, Line, Mark, Plot, accuracy_axis, log_axis, share_axis, steps
from vedette.units import format_seconds, format_size

# An axis that began any higher would make a slight fall look like a collapse.
_HIGHEST_FLOOR = 0.9
# Each kind of candidate and its style, in the order of drawing.
_STYLES = {
    "over budget": "over",
    "within budget": "fits",
    "small tree": "tree",
    "teacher": "teacher",
    "chosen": "chosen",
}


def standing(candidate: Candidate, training: Training) -> str:
    if candidate == training.chosen:
        return "chosen"
    return candidate.yardstick or ("within budget" if candidate.fits else "over budget")


def trade_off_plots(training: Training | None) -> list[Plot]:
    if not (training and training.candidates):
        return []
    budget = training.budget
    return [
        _trade_off(training, "size", lambda c: c.size_bytes, budget.size_bytes, format_size, 4),
        _trade_off(training, "latency", lambda c: c.latency_s, budget.latency_s, format_seconds),
    ]


def _trade_off(
    training: Training,
    cost_name: str,
    cost: Callable[[Candidate], float],
    limit: float | None,
    spell: Callable[..., str],
    base: int = 10,
) -> Plot:
    def tick(value: float) -> str:
        amount, unit = spell(value).split()
        return f"{float(amount):g} {unit}"

    candidates = sorted(training.candidates, key=cost)
    costs, accuracies = [cost(c) for c in candidates], [c.metrics.accuracy for c in candidates]
    title = f"{cost_name.capitalize()} (log scale)"
    x = log_axis(title, [*costs, limit] if limit else costs, tick, base)
    y = accuracy_axis("Accuracy", accuracies)
    best = zip([*costs, x.high], accumulate([*accuracies, 0], max), strict=True)
    lines = [Line("frontier", f"best at each {cost_name}", steps(best))]
    if limit:
        lines.append(Line("limit", f"budget, {spell(limit)}", [(limit, 0), (limit, 1)]))
    marks = [
        Mark(style, kind, at, accuracy, f"{c.name}: {percent(accuracy, 2)}, {spell(at)}")
        for kind, style in _STYLES.items()
        for c, at, accuracy in zip(candidates, costs, accuracies, strict=True)
        if standing(c, training) == kind
    ]
    return Plot(f"Accuracy against {cost_name}", x, y, lines, marks)


def threshold_plots(evidence: Evidence) -> list[Plot]:
    curves, metrics = evidence.curves, evidence.metrics
    caught, false_rate = metrics.detection_rate, metrics.false_positive_rate
    if curves is None or caught is None or false_rate is None:
        return []
    tooltip = f"{percent(caught)} caught, {percent(false_rate, 2)} false alarms"
    ceiling = evidence.training and evidence.training.budget.false_positive_rate

    # The axis starts below one false alarm, and none at all is drawn at its left edge.
    least = min(0.5 / evidence.benign_rows, ceiling or 1)
    x = log_axis("Benign records flagged (log scale)", [least, 1], round_percent)
    points = _roc_points(curves, x)
    lines = [Line("curve", "every threshold", points)]
    if ceiling:
        lines.append(
            Line("limit", f"ceiling, {round_percent(ceiling)}", [(ceiling, 0), (ceiling, 1)])
        )
    roc = Plot(
        f"ROC curve, area {percent(metrics.roc_auc, 2)}",
        x,
        share_axis("Attacks caught", min(points[0][1], caught, _HIGHEST_FLOOR)),
        lines,
        [Mark("chosen", "as set", false_rate, caught, tooltip)],
    )

    # Each precision holds over the recall that it adds, as in the sum for average precision.
    falling = zip([*curves.detection_rates[::-1], 0], [*curves.precisions[::-1], 0], strict=True)
    chance = curves.attack_rate
    precision_recall = Plot(
        f"Precision and recall, area {percent(curves.average_precision, 2)}",
        share_axis("Attacks caught (recall)"),
        share_axis("Alerts that are attacks (precision)"),
        [
            Line("curve", "every threshold", steps(falling)[:-1]),
            Line("chance", "guessing", [(0, chance), (1, chance)]),
        ],
        [Mark("chosen", "as set", caught, precision_at(chance, caught, false_rate), tooltip)],
    )
    return [roc, precision_recall]


def _roc_points(curves: Curves, x: Axis) -> list[tuple[float, float]]:
    """Tied scores give a straight segment, which bends on a log axis, so points are added."""
    xs = np.insert(curves.false_positive_rates, 0, 0)
    ys = np.insert(curves.detection_rates, 0, 0)
    between = np.geomspace(x.low, x.high, 60)
    points = zip([*xs, *between], [*ys, *np.interp(between, xs, ys)], strict=True)
    return sorted(point for point in points if point[0] >= x.low)


def evasion_plot(evidence: Evidence) -> Plot | None:
    if not (evidence.robustness and evidence.robustness.evasions):
        return None
    evasions = evidence.robustness.evasions
    ticks = tuple((factor, f"{TIMES}{factor:g}") for factor in FACTORS if factor != FACTORS[1])
    rates = [rate for evasion in evasions for rate in evasion.detection_rates]
    return Plot(
        "Attacks caught after padding and delay",
        Axis("Growth in size or time (log scale)", FACTORS[0], FACTORS[-1], ticks, math.log),
        share_axis("Attacks caught", min(*rates, _HIGHEST_FLOOR)),
        [
            Line(e.name, e.name, list(zip(FACTORS, e.detection_rates, strict=True)))
            for e in evasions
        ],
    )
