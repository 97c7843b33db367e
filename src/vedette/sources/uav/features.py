"""A flight's features, as a graph whose state holds the past. Every one is relative: to the
flight's own recent normal, to the sample before, or to another sensor."""

from functools import cache

import numpy as np

from vedette.graph import Graph
from vedette.graph.signals import (
    Memory,
    Signal,
    clip,
    concat,
    fill,
    is_nan,
    maximum,
    minimum,
    previous,
    record,
    trace,
    where,
)
from vedette.sources.uav.filters import NORMAL_S, Sample, faded, follow
from vedette.sources.uav.movement import (
    GRAVITY_M_S2,
    Step,
    altitude_gap,
    estimator_gap,
    position_offset,
    slip,
)
from vedette.sources.uav.samples import SIGNALS, STALE_S

# Each feature, with its value in a quiet flight and the value from which it is worth a mention.
FEATURES: dict[str, tuple[float, float] | None] = {
    "satellites_ratio": (1, 0.75),
    "hdop_ratio": (1, 1.5),
    "horizontal_accuracy_ratio": (1, 1.6),
    "vertical_accuracy_ratio": (1, 1.6),
    "speed_accuracy_ratio": (1, 1.8),
    "noise_ratio": (1, 1.2),
    "jamming_indicator_ratio": (1, 1.8),
    "satellite_drop": (0, 0.2),
    "lasting_satellite_drop": (0, 0.3),
    "without_fix_s": (0, 1),
    "position_offset_m": (0, 15),
    "recent_jumps": (0, 1),
    "position_slip_m_s": (0, 1.5),
    "position_drift_m_s": (0, 0.7),
    "position_creep_m_s": (0, 0.5),
    "altitude_gap_m": (0, 10),
    "unexplained_acceleration_m_s2": (0, 2),
    "estimator_velocity_gap_m_s": (0, 2),
    "worst_test_ratio": (0, 1),
    # These are no evidence themselves, but say how much a loss of satellites means.
    "usual_satellites": None,
    "satellites_left": None,
}
# The receiver's signals, in the order of their ratios in FEATURES, each with:
# - a floor, added before the ratio is taken, so that RTK's 2 cm to 20 cm is no tenfold change;
# - the least and most that its normal may be, in multiples of it, to follow a cold start;
# - the change in its ratio at which learning slows by half.
_RECEIVER = {
    "satellites": (1, 0.8, 1e3, -0.25),
    "hdop": (0.3, 0, 2, 1e3),
    "horizontal_accuracy_m": (1, 0, 2, 0.7),
    "vertical_accuracy_m": (1.5, 0, 2, 1e3),
    "speed_accuracy_m_s": (0.3, 0, 2, 0.9),
    "noise": (10, 0, 1e3, 1e3),
    "jamming_indicator": (60, 0, 1e3, 1e3),
}
_FLOORS, _LOWEST_NORMAL, _HIGHEST_NORMAL, _TROUBLE = zip(*_RECEIVER.values(), strict=True)
_TROUBLED_NORMAL_S = 900
_ANTENNA_SHADED_RAD = 0.9


@cache
def feature_graph() -> Graph:
    return trace(features_of(record(len(SIGNALS))))


def features_of(raw: Signal) -> Signal:
    """FEATURES, from a record of SIGNALS."""
    sample = Sample(raw)
    tilt = sample.peak(fill(sample["tilt_rad"], 0), 3)
    step = Step(sample)
    jumps = sample.fading_sum(step.is_jump, 3)
    offset_m = position_offset(sample, step, jumps)
    ratios, usual_satellites, rate = _against_normal(sample, offset_m > 0)
    # An antenna that is tipped over loses the sky just as suddenly.
    drop = _satellite_drop(sample, usual_satellites) * (tilt < _ANTENNA_SHADED_RAD)
    without_fix_s = Memory(0)
    return concat(
        ratios,
        drop,
        _lasting_drop(sample, fill(drop, 0), ratios),
        # Waiting for the first fix is not a loss.
        without_fix_s.becomes(minimum(without_fix_s + sample.interval_s, 30) * step.has_lost_fix),
        offset_m,
        jumps,
        slip(sample, step, 2),
        slip(sample, step, 10),
        slip(sample, step, 40),
        altitude_gap(sample, step, rate),
        sample.peak(fill(maximum(step.acceleration - GRAVITY_M_S2 * tilt, 0), 0), 2),
        estimator_gap(sample, step),
        minimum(maximum(sample["velocity_test_ratio"], sample["position_test_ratio"]), 3),
        usual_satellites,
        sample["satellites"],
    )


def _against_normal(sample: Sample, is_displaced: Signal) -> tuple[Signal, Signal, Signal]:
    """The receiver's ratios, its usual satellites, and the rate at which normals now learn.

    Learning all but stops in trouble, or a long attack would become the normal.
    """
    signals = maximum(sample[tuple(_RECEIVER)], 0) + _FLOORS
    normal, age_s = Memory(np.full(len(_RECEIVER), np.nan)), Memory(0)
    usual = fill(normal, signals)
    ratios = signals / usual
    trouble = fill(maximum((ratios - 1) * np.sign(_TROUBLE), 0) / np.abs(_TROUBLE), 0)
    trouble = (trouble * trouble).sum() + 10 * is_displaced
    has_fix = ~is_nan(sample["north_m"])
    interval_s = minimum(sample.interval_s, STALE_S)
    span_s = age_s.becomes(minimum(age_s + interval_s * has_fix, NORMAL_S))
    span_s = minimum(span_s * (1 + trouble * trouble), _TROUBLED_NORMAL_S)
    rate = interval_s * has_fix / (span_s + interval_s + 1e-3)
    learnt = follow(normal, minimum(signals, usual * 2), rate)
    before = previous(signals)  # one damaged sample must not move it
    lowest, highest = minimum(signals, before), maximum(signals, before)
    bounded = clip(learnt, lowest * _LOWEST_NORMAL, highest * _HIGHEST_NORMAL)
    normal.becomes(where(has_fix & ~is_displaced, fill(bounded, learnt), normal))
    return minimum(ratios, 20), usual[0] - _FLOORS[0], rate


def _satellite_drop(sample: Sample, usual: Signal) -> Signal:
    """The share lost in the last few seconds. A few of a few count for little."""
    satellites, recent = sample["satellites"], Memory(np.nan)
    recent.becomes(follow(recent, minimum(satellites, 2 * usual + 10), 1 - sample.kept(3)))
    lost = maximum(minimum(recent, usual) - satellites, 0) / maximum(usual, 10)
    return fill(lost / maximum(sample.interval_s / STALE_S, 1), satellites * 0)


def _lasting_drop(sample: Sample, drop: Signal, ratios: Signal) -> Signal:
    """The worst sudden drop from which the receiver has not yet recovered."""
    satellites, _, accuracy, _, speed_accuracy, noise, _ = (ratios[at] for at in range(len(ratios)))
    is_unwell = (satellites < 0.8) | (speed_accuracy > 1.5) | ((noise > 1.2) & (accuracy > 1.3))
    worst = Memory(0)
    return worst.becomes(
        faded(maximum(drop, worst * where(is_unwell, sample.kept(600), sample.kept(2))))
    )
