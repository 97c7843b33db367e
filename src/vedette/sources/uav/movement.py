"""Whether the reported position moves as the velocity and the other sensors say it should."""

import numpy as np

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
    where,
)
from vedette.sources.uav.filters import LARGEST, NORMAL_S, Sample, follow, last_known, length
from vedette.sources.uav.samples import STALE_S

GRAVITY_M_S2 = 9.81
_LEAST_OFFSET_M = 15
_HARDEST_M_S2 = 50  # beyond this, a velocity is damaged or the vehicle has crashed


class Step:
    """From the last fix to this one. All is missing while there is no fix."""

    def __init__(self, sample: Sample) -> None:
        position, clock = sample["north_m", "east_m"], Memory(0)
        no_fix, last_position = is_nan(position[0]), last_known(position)
        self.has_lost_fix = no_fix & ~is_nan(last_position[0])
        self.elapsed_s = elapsed_s = clock + sample.interval_s
        clock.becomes(elapsed_s * no_fix)

        self.velocity = velocity = sample["velocity_north_m_s", "velocity_east_m_s"]
        last_velocity = last_known(velocity)
        self.speed = maximum(length(velocity), length(last_velocity))
        self.acceleration = length(velocity - last_velocity) / maximum(elapsed_s, 0.5)
        # The movement that the receiver's own velocity, measured by Doppler, does not account for.
        expected = (velocity + last_velocity) * (elapsed_s / 2)
        self.surplus = position - last_position - fill(expected, 0)
        self.is_trusted = (elapsed_s < STALE_S) & (self.acceleration < _HARDEST_M_S2)

        accuracy_m = fill(sample["horizontal_accuracy_m"], fill(sample["hdop"] * 2.5, 3))
        self.accuracy_m = sample.peak(accuracy_m * ~no_fix, 2)
        # Clocks may be a second out, and a vehicle that is not heard may turn.
        by_motion_m = fill(self.speed, 50) * (1 + elapsed_s / 2) + 2 * elapsed_s * elapsed_s
        # There is no vertical velocity to go by, so only a climb that no vehicle could make counts.
        climb_m = sample["altitude_m"] - last_known(sample["altitude_m"])
        is_leap = abs(climb_m) > 60 + 8 * self.accuracy_m + 40 * elapsed_s
        self.move = concat(self.surplus, where(is_leap, climb_m, 0))
        self.is_jump = length(self.move) > 12 + 5 * self.accuracy_m + by_motion_m


def position_offset(sample: Sample, step: Step, jumps: Signal) -> Signal:
    """How far jumps have taken the position from where its velocity puts it.

    A spoofed position looks sound once it has jumped, so the offset stays until it jumps back.
    The way back is seldom exact, since the velocity may have been false too.
    """
    shift, is_displaced = Memory([0, 0, 0]), Memory(0)
    shifted = shift + where(step.is_jump | step.is_trusted, fill(step.move, 0), 0)
    before_m, jump_m, after_m = length(shift), length(step.move), length(shifted)
    goes_on = (shift * step.move).sum() > 0.9 * before_m * jump_m
    undoes_jump = ~goes_on & (jump_m > 0.2 * before_m)
    undoes_drift = (before_m > _LEAST_OFFSET_M) & (before_m > 0.1 * jump_m) & (after_m < jump_m)
    # Among many jumps, only their sum can tell which is the last.
    undoes = step.is_jump & where(is_displaced, undoes_jump, undoes_drift) & (jumps < 1.2)
    undoes |= is_displaced & ~step.is_trusted & (length(shift + step.move) < 0.5 * before_m)
    undoes |= step.is_jump & (after_m < 0.01 * jump_m)
    is_away = after_m > maximum(_LEAST_OFFSET_M, where(step.is_jump, 0.1 * jump_m, 0))
    displaced = (is_displaced | step.is_jump) & ~undoes & is_away
    shift.becomes(shifted * (where(displaced, sample.kept(1000), sample.kept(120)) * ~undoes))
    offset_m = after_m * is_displaced.becomes(displaced)
    # One stray sample, as a damaged log has, is no offset.
    return minimum(offset_m, previous(offset_m, 0))


def slip(sample: Sample, step: Step, over_s: float) -> Signal:
    """The mean speed at which the position leaves its own velocity, less what noise explains."""
    mean = Memory([0, 0])
    # One step of multipath is no slip; but over a long time, the step back from a slip must count.
    limit_m = step.elapsed_s * (6 + step.speed) if over_s < NORMAL_S else LARGEST
    surplus = where(step.is_trusted, fill(clip(step.surplus, -limit_m, limit_m), 0), 0)
    velocity = mean.becomes((mean + surplus / over_s) * (sample.kept(over_s) * ~step.is_jump))
    # Position and velocity are not measured, or stamped, at quite the same time.
    noise_m = (
        sample.peak(fill(step.speed, 0) * step.is_trusted, over_s) * 0.3 + step.accuracy_m * 0.5
    )
    return maximum(length(velocity) - noise_m / over_s, 0)


def altitude_gap(sample: Sample, step: Step, rate: Signal) -> Signal:
    """GPS against the barometer, less what the air's temperature and the airflow explain."""
    heights, normal = sample["altitude_m", "baro_altitude_m"], Memory([np.nan, np.nan])
    heights = heights + (heights * 0).sum()  # both, or neither
    climbs = heights - fill(normal, heights)
    normal.becomes(follow(normal, fill(normal + clip(climbs, -500, 500), heights), rate))
    speed = fill(step.speed, 0)
    slack_m = (
        0.1 * abs(climbs[1]) + sample.peak(minimum(0.04 * speed * speed, 100), 20) + step.accuracy_m
    )
    return maximum(abs(climbs[0] - climbs[1]) - slack_m, 0)


def estimator_gap(sample: Sample, step: Step) -> Signal:
    """The estimator's velocity rests on the inertial sensors. GPS lags it by part of a second."""
    gap = length(step.velocity - sample["estimator_north_m_s", "estimator_east_m_s"])
    tilt_m_s2 = GRAVITY_M_S2 * minimum(fill(sample["tilt_rad"], 0.2), 1)
    return maximum(gap - 0.5 * tilt_m_s2, 0)
