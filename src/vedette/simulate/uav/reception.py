"""What reaches the antenna, and the harmless things that spoil it."""

import numpy as np

from vedette.graph import Array
from vedette.simulate.uav.curves import Curves, lag
from vedette.simulate.uav.motion import Motion

EARLIEST_ATTACK_S = 30


class Reception:
    """It begins as under an open sky. Each trouble, and each attack, changes it in place."""

    def __init__(self, satellites: int, steps: int) -> None:
        self.satellites = satellites  # under an open sky
        self.tracked: Array = np.ones(steps)  # the share of those in use
        self.counted: Array = np.ones(steps)  # the share of those that the receiver reports
        self.weakness: Array = np.ones(steps)  # the factor by which the measurements are worse
        self.noise: Array = np.ones(steps)  # the factor on the receiver's noise floor
        self.tones: Array = np.zeros(steps)  # added to the indicator of narrow-band interference
        self.position_error: Array = np.zeros(steps, complex)  # in metres, unknown to the receiver
        self.velocity_error: Array = np.zeros(steps, complex)
        self.height_error_m: Array = np.zeros(steps)
        self.shows_only_in_noise = False  # without the noise, an attack would pass for a fade


def receive(curves: Curves, motion: Motion, *, is_sound: bool) -> Reception:
    """A flight that `is_sound` has no grave trouble, so that an attack on it can be told."""
    # One constellation, two or three, or all of them on several bands.
    receiver = curves.random.choice(4, p=[0.15, 0.4, 0.3, 0.15])
    low, high = [(5, 10), (9, 15), (12, 22), (20, 36)][receiver]
    satellites = max(int(curves.random.integers(low, high)), 10 * is_sound)
    sky = Reception(satellites, len(curves.time_s))
    _everyday(curves, motion, sky)
    for trouble, chance in ((_own_electronics, 0.45), (_shadows, 0.35), (_multipath, 0.25)):
        if curves.chance(chance / (1 + is_sound)):
            trouble(curves, motion, sky)
    if curves.chance(0.12):
        _stray_fixes(curves, sky, EARLIEST_ATTACK_S if is_sound else curves.duration_s)
    if satellites >= 14 and not is_sound and curves.chance(0.3):
        _other_constellations(curves, sky)
    for trouble, chance in ((_cold_start, 0.2), (_fading, 0.35), (_misplaced_base, 0.08)):
        if not is_sound and curves.chance(chance):
            trouble(curves, motion, sky)
    return sky


def _everyday(curves: Curves, motion: Motion, sky: Reception) -> None:
    sky.tracked *= 1 + curves.between(0, 0.07) * (curves.wander(60) + curves.levels(25))
    for start_s in curves.moments(curves.scale(15, 200)):
        sky.tracked *= 1 - curves.between(0.04, 0.17) * curves.pulse(start_s, curves.scale(0.3, 5))
    sky.weakness *= np.exp(curves.between(0, 0.2) * curves.wander(curves.scale(8, 40)))
    for start_s in curves.moments(curves.scale(6, 300)):
        burst = curves.pulse(start_s, curves.scale(0.5, 4), 0.5, 1)
        sky.weakness = np.maximum(sky.weakness, curves.between(1.3, 3.5) * burst)
    # The automatic gain control moves in steps, and the measured noise with it.
    sky.noise *= 1 + curves.between(0, 0.17) * curves.levels(curves.scale(4, 60))
    sky.noise *= 1 + 0.02 * curves.wander(80)
    # An antenna that is tipped over loses the sky.
    tipped = np.clip((motion.tilt_rad - curves.between(0.5, 1)) / 1.2, 0, 1)
    tipped = np.minimum(tipped, lag(tipped, 0.4)) * 0.5 + lag(tipped, curves.between(0.4, 2)) * 0.5
    sky.tracked *= (1 - curves.between(0.1, 1) * tipped) * (
        1 - curves.between(0, 0.25) * motion.shock
    )
    sky.weakness *= 1 + curves.between(0, 4) * tipped + curves.between(1, 9) * motion.shock


def _own_electronics(curves: Curves, motion: Motion, sky: Reception) -> None:
    """Motors, cameras and video transmitters, from take-off or whenever they are switched on."""
    is_on = motion.is_powered if curves.chance(0.6) else lag(1.0 * (curves.levels(30) > 0), 0.3)
    level = curves.between(0.1, 1) * is_on
    sky.noise *= 1 + curves.between(0.1, 0.55) * level
    sky.tones += curves.scale(5, 170) * level
    sky.weakness *= 1 + curves.between(0, 0.7) * level
    sky.tracked *= 1 - curves.between(0, 0.2) * lag(level, 2)


def _shadows(curves: Curves, motion: Motion, sky: Reception) -> None:
    """A tree or a wall takes the low satellites at once."""
    shadow = np.zeros_like(sky.tracked)
    for start_s in curves.moments(70):
        shape = curves.pulse(
            start_s, curves.scale(2, 40), curves.between(0, 3), curves.between(0, 4)
        )
        shadow = np.maximum(shadow, curves.between(0.3, 1) * shape)
    sky.tracked *= 1 - 0.3 * shadow
    sky.weakness *= 1 + curves.between(0, 2) * shadow


def _other_constellations(curves: Curves, sky: Reception) -> None:
    """With corrections for only some of them, a receiver stops using the rest, and is no worse."""
    share = curves.between(0.2, min(0.55, 1 - 9 / sky.satellites))
    sky.counted *= 1 - share * (curves.levels(40) > 0)


def _fading(curves: Curves, motion: Motion, sky: Reception) -> None:
    """Down among buildings, or carried indoors: deep, but gradual."""
    depth = curves.between(0.2, 1)
    rise_s = depth * curves.scale(14, 80)
    start_s = curves.between(-20, curves.duration_s - 20)
    fade = curves.pulse(start_s, rise_s + curves.scale(5, 150), rise_s, curves.between(2, 30))
    sky.tracked *= (1 - depth * fade) * (1 + 0.07 * fade * curves.wander(2))
    sky.weakness *= 1 + depth * curves.between(1, 7) * fade


def _cold_start(curves: Curves, motion: Motion, sky: Reception) -> None:
    found = curves.pulse(curves.between(-10, 30), np.inf, curves.scale(3, 90))
    sky.tracked *= found
    sky.weakness *= 1 + curves.between(0, 5) * (1 - found)
    sky.position_error += curves.scale(3, 60) * curves.direction() * (1 - found) ** 3
    sky.height_error_m += curves.between(-40, 40) * (1 - lag(found, 10))


def _multipath(curves: Curves, motion: Motion, sky: Reception) -> None:
    """A reflection, or corrections that come and go, move the fix by some metres."""
    for start_s in curves.moments(60):
        shape = curves.pulse(
            start_s, curves.scale(1, 40), curves.scale(0.1, 3), curves.scale(0.1, 10)
        )
        size_m = curves.scale(1, 14)
        sky.position_error += size_m * curves.direction() * shape
        sky.height_error_m += size_m * curves.between(-1.5, 1.5) * shape
        sky.weakness *= 1 + size_m * curves.between(0.02, 0.12) * shape


def _misplaced_base(curves: Curves, motion: Motion, sky: Reception) -> None:
    """Corrections from a base station that has its own place wrong move the fix at a stroke."""
    is_corrected = curves.pulse(curves.between(0, curves.duration_s), curves.scale(10, 200))
    sky.position_error += curves.between(12, 30) * curves.direction() * is_corrected


def _stray_fixes(curves: Curves, sky: Reception, until_s: float) -> None:
    """One wrong report, as a damaged log has."""
    for at in curves.random.integers(curves.time_s.searchsorted(until_s), size=6):
        sky.position_error[at] += curves.scale(20, 1e5) * curves.direction()
