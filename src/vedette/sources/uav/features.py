"""A flight's features, as a graph whose state holds the past. Every one is relative: to the
flight's own recent normal, to the sample before, or to another sensor."""

from functools import cache

import numpy as np

from vedette.graph import Graph
from vedette.graph.signals import (
    Memory,
    Operand,
    Signal,
    clip,
    concat,
    fill,
    is_nan,
    maximum,
    minimum,
    previous,
    record,
    sqrt,
    trace,
    where,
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
    "usual_satellites": None,  # no evidence itself, but it says how much the others mean
}
_RECEIVER = (
    "satellites",
    "hdop",
    "horizontal_accuracy_m",
    "vertical_accuracy_m",
    "speed_accuracy_m_s",
    "noise",
    "jamming_indicator",
)
# Added before a ratio is taken, so that RTK going from 2 cm to 20 cm is no tenfold change.
_FLOORS = (1, 0.3, 1, 1.5, 0.3, 10, 60)
# A normal follows at once a signal that is better than this, as in a cold start.
_LOWEST_NORMAL = (0.8, 0, 0, 0, 0, 0, 0)
_HIGHEST_NORMAL = (1e3, 2, 2, 2, 2, 1e3, 1e3)
# The change in each ratio at which learning slows by half.
_TROUBLE = (0.25, 1e3, 0.7, 1e3, 0.9, 1e3, 1e3)
_NORMAL_S, _TROUBLED_NORMAL_S = 30, 900
_GRAVITY_M_S2 = 9.81
_ANTENNA_SHADED_RAD = 0.9
_LEAST_OFFSET_M = 15
_LARGEST = 1e8


@cache
def feature_graph() -> Graph:
    return trace(features_of(record(len(SIGNALS))))


def features_of(raw: Signal) -> Signal:
    """FEATURES, from a record of SIGNALS."""
    sample = _Sample(raw)
    tilt = sample.peak(fill(sample["tilt_rad"], 0), 3)
    step = _Step(sample)
    jumps = sample.fading_sum(step.is_jump, 3)
    offset_m = _position_offset(sample, step, jumps)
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
        _slip(sample, step, 2),
        _slip(sample, step, 10),
        _slip(sample, step, 40),
        _altitude_gap(sample, step, rate),
        sample.peak(fill(maximum(step.acceleration - _GRAVITY_M_S2 * tilt, 0), 0), 2),
        _estimator_gap(sample, step),
        minimum(maximum(sample["velocity_test_ratio"], sample["position_test_ratio"]), 3),
        usual_satellites,
    )


class _Sample:
    """The signals by name, and filters that run in seconds, whatever the rate of the samples."""

    def __init__(self, raw: Signal) -> None:
        self._signals = clip(raw, -_LARGEST, _LARGEST)
        self.interval_s = maximum(fill(self["interval_s"], 0), 0)

    def __getitem__(self, names: str | tuple[str, ...]) -> Signal:
        names = (names,) if isinstance(names, str) else names
        return self._signals[[SIGNALS.index(name) for name in names]]

    def kept(self, time_constant_s: float) -> Signal:
        """The share of the past that is left after this interval."""
        return time_constant_s / (self.interval_s + time_constant_s)

    def peak(self, value: Signal, fading_s: float) -> Signal:
        peak = Memory(0)
        return peak.becomes(maximum(value, peak * self.kept(fading_s)))

    def fading_sum(self, value: Signal, fading_s: float) -> Signal:
        total = Memory(0)
        return total.becomes(total * self.kept(fading_s) + value)


def _length(vector: Signal) -> Signal:
    return sqrt((vector * vector).sum())


def _last_known(value: Signal) -> Signal:
    """Before this sample."""
    memory = Memory(np.full(len(value), np.nan))
    memory.becomes(fill(value, memory))
    return memory


def _follow(mean: Memory, value: Signal, rate: Operand) -> Signal:
    """The mean starts at the first value, and waits while there is none."""
    return fill(mean + (value - mean) * rate, fill(value, mean))


class _Step:
    """From the last fix to this one. All is missing while there is no fix."""

    def __init__(self, sample: _Sample) -> None:
        position, clock = sample["north_m", "east_m"], Memory(0)
        no_fix, last_position = is_nan(position[0]), _last_known(position)
        self.has_lost_fix = no_fix & ~is_nan(last_position[0])
        self.elapsed_s = elapsed_s = clock + sample.interval_s
        clock.becomes(elapsed_s * no_fix)

        self.velocity = velocity = sample["velocity_north_m_s", "velocity_east_m_s"]
        last_velocity = _last_known(velocity)
        self.speed = maximum(_length(velocity), _length(last_velocity))
        self.acceleration = _length(velocity - last_velocity) / maximum(elapsed_s, 0.5)
        # The movement that the receiver's own velocity, measured by Doppler, does not account for.
        expected = (velocity + last_velocity) * (elapsed_s / 2)
        self.surplus = position - last_position - fill(expected, 0)
        self.is_trusted = (elapsed_s < STALE_S) & ~is_nan(self.speed)

        accuracy_m = fill(sample["horizontal_accuracy_m"], fill(sample["hdop"] * 2.5, 3))
        self.accuracy_m = sample.peak(accuracy_m * ~no_fix, 2)
        # Clocks may be a second out, and a vehicle that is not heard may turn.
        by_motion_m = fill(self.speed, 50) * (1 + elapsed_s / 2) + 2 * elapsed_s * elapsed_s
        # There is no vertical velocity to go by, so only a climb that no vehicle could make counts.
        climb_m = sample["altitude_m"] - _last_known(sample["altitude_m"])
        is_leap = abs(climb_m) > 60 + 8 * self.accuracy_m + 40 * elapsed_s
        self.move = concat(self.surplus, where(is_leap, climb_m, 0))
        self.is_jump = _length(self.move) > 12 + 5 * self.accuracy_m + by_motion_m


def _position_offset(sample: _Sample, step: _Step, jumps: Signal) -> Signal:
    """How far jumps have taken the position from where its velocity puts it.

    A spoofed position looks sound once it has jumped, so the offset stays until it jumps back.
    The way back is seldom exact, since the velocity may have been false too.
    """
    shift, is_displaced = Memory([0, 0, 0]), Memory(0)
    shifted = shift + where(step.is_jump | step.is_trusted, fill(step.move, 0), 0)
    before_m, jump_m, after_m = _length(shift), _length(step.move), _length(shifted)
    goes_on = (shift * step.move).sum() > 0.9 * before_m * jump_m
    undoes_jump = ~goes_on & (jump_m > 0.2 * before_m)
    undoes_drift = (before_m > _LEAST_OFFSET_M) & (before_m > 0.1 * jump_m) & (after_m < jump_m)
    # Among many jumps, only their sum can tell which is the last.
    undoes = step.is_jump & where(is_displaced, undoes_jump, undoes_drift) & (jumps < 1.2)
    undoes |= is_displaced & ~step.is_trusted & (_length(shift + step.move) < 0.5 * before_m)
    is_away = after_m > maximum(_LEAST_OFFSET_M, where(step.is_jump, 0.1 * jump_m, 0))
    displaced = (is_displaced | step.is_jump) & ~undoes & is_away
    shift.becomes(shifted * (where(displaced, sample.kept(1000), sample.kept(120)) * ~undoes))
    offset_m = after_m * is_displaced.becomes(displaced)
    # One stray sample, as a damaged log has, is no offset.
    return minimum(offset_m, previous(offset_m, 0))


def _slip(sample: _Sample, step: _Step, over_s: float) -> Signal:
    """The mean speed at which the position leaves its own velocity, less what noise explains."""
    mean = Memory([0, 0])
    # One step of multipath is no slip; but over a long time, the step back from a slip must count.
    limit_m = step.elapsed_s * (6 + step.speed) if over_s < _NORMAL_S else _LARGEST
    surplus = where(step.is_trusted, fill(clip(step.surplus, -limit_m, limit_m), 0), 0)
    slip = mean.becomes((mean + surplus / over_s) * (sample.kept(over_s) * ~step.is_jump))
    # Position and velocity are not measured, or stamped, at quite the same time.
    noise_m = sample.peak(fill(step.speed, 0), over_s) * 0.3 + step.accuracy_m * 0.5
    return maximum(_length(slip) - noise_m / over_s, 0)


def _against_normal(sample: _Sample, is_displaced: Signal) -> tuple[Signal, Signal, Signal]:
    """The receiver's ratios, its usual satellites, and the rate at which normals now learn.

    Learning all but stops in trouble, or a long attack would become the normal.
    """
    signals = maximum(sample[_RECEIVER], 0) + _FLOORS
    normal, age_s = Memory(np.full(len(_RECEIVER), np.nan)), Memory(0)
    usual = fill(normal, signals)
    ratios = signals / usual
    trouble = fill(maximum((ratios - 1) * [-1, 1, 1, 1, 1, 1, 1], 0) / _TROUBLE, 0)
    trouble = (trouble * trouble).sum() + 10 * is_displaced
    has_fix = ~is_nan(sample["north_m"])
    interval_s = minimum(sample.interval_s, STALE_S)
    span_s = age_s.becomes(minimum(age_s + interval_s * has_fix, _NORMAL_S))
    span_s = minimum(span_s * (1 + trouble * trouble), _TROUBLED_NORMAL_S)
    rate = interval_s * has_fix / (span_s + interval_s + 1e-3)
    learnt = _follow(normal, minimum(signals, usual * 2), rate)
    bounded = clip(learnt, signals * _LOWEST_NORMAL, signals * _HIGHEST_NORMAL)
    normal.becomes(where(has_fix & ~is_displaced, fill(bounded, learnt), normal))
    return minimum(ratios, 20), usual[0] - _FLOORS[0], rate


def _satellite_drop(sample: _Sample, usual: Signal) -> Signal:
    """The share lost in the last few seconds. A few of a few count for little."""
    satellites, recent = sample["satellites"], Memory(np.nan)
    recent.becomes(_follow(recent, satellites, 1 - sample.kept(3)))
    lost = maximum(minimum(recent, usual) - satellites, 0) / maximum(usual, 10)
    return fill(lost / maximum(sample.interval_s / STALE_S, 1), satellites * 0)


def _lasting_drop(sample: _Sample, drop: Signal, ratios: Signal) -> Signal:
    """The worst sudden drop from which the receiver has not yet recovered."""
    satellites, _, accuracy, _, speed_accuracy, noise, _ = (ratios[at] for at in range(len(ratios)))
    is_unwell = (satellites < 0.8) | (speed_accuracy > 1.5) | ((noise > 1.2) & (accuracy > 1.3))
    worst = Memory(0)
    return worst.becomes(maximum(drop, worst * where(is_unwell, sample.kept(600), sample.kept(2))))


def _altitude_gap(sample: _Sample, step: _Step, rate: Signal) -> Signal:
    """GPS against the barometer, less what the air's temperature and the airflow explain."""
    heights, normal = sample["altitude_m", "baro_altitude_m"], Memory([np.nan, np.nan])
    heights = heights + (heights * 0).sum()  # both, or neither
    climbs = heights - fill(normal, heights)
    normal.becomes(_follow(normal, heights, rate))
    speed = fill(step.speed, 0)
    slack_m = 0.1 * abs(climbs[1]) + sample.peak(0.04 * speed * speed, 20) + step.accuracy_m
    return maximum(abs(climbs[0] - climbs[1]) - slack_m, 0)


def _estimator_gap(sample: _Sample, step: _Step) -> Signal:
    """The estimator's velocity rests on the inertial sensors. GPS lags it by part of a second."""
    gap = _length(step.velocity - sample["estimator_north_m_s", "estimator_east_m_s"])
    tilt_m_s2 = _GRAVITY_M_S2 * minimum(fill(sample["tilt_rad"], 0.2), 1)
    return maximum(gap - 0.5 * tilt_m_s2, 0)
