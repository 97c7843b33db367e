"""Attacks on a flight's reception. Each changes it from `start_s`, for `length_s`."""

import numpy as np

from vedette.graph import Array
from vedette.simulate.uav.curves import Curves, integral, lag
from vedette.simulate.uav.motion import Motion
from vedette.simulate.uav.reception import Reception
from vedette.sources.uav.samples import INTERFERENCE, JAMMING, SPOOFING


def jam(curves: Curves, motion: Motion, sky: Reception, start_s: float, length_s: float) -> None:
    """Strong enough to deny a fix. The jammer is switched on, or the vehicle flies towards it."""
    sky.shows_only_in_noise = curves.chance(0.3)
    rise_s = curves.between(3, 12) if sky.shows_only_in_noise else curves.scale(0.2, 2)
    power = curves.pulse(start_s, length_s, rise_s, curves.between(0.3, 2))
    sky.tracked *= 1 - curves.between(0.8, 1.1) * power
    sky.weakness *= 1 + curves.between(3, 10) * power
    _raise_noise(curves, sky, power, curves.between(0.5, 1.8))


def spoof_suddenly(
    curves: Curves, motion: Motion, sky: Reception, start_s: float, length_s: float
) -> None:
    least_m = 40 + 3 * np.abs(motion.velocity).max()
    # Most jumps are short, since those are the hard ones to learn.
    offset_m, outage_s = curves.scale(least_m, 2 * least_m if curves.chance(0.6) else 3000), 0.0
    if curves.chance(0.3):
        # It loses the true signals first, and finds the false ones somewhere far away.
        offset_m, outage_s = curves.scale(3e3, 2e6), curves.between(1, 8)
        sky.tracked *= 1 - curves.pulse(start_s, outage_s, curves.between(0.2, 1), 1)
    held = curves.pulse(start_s + outage_s, length_s - outage_s)
    is_vertical = not outage_s and curves.chance(0.1)
    sky.position_error += offset_m * curves.direction() * held * (not is_vertical)
    height_m = curves.scale(200, 3000) if is_vertical else curves.scale(1, 300)
    sky.height_error_m += curves.random.choice([-1, 1]) * height_m * held
    if not outage_s and curves.chance(0.15):
        sky.position_error += (
            curves.scale(300, 3000) * (curves.levels(0.5) + 1j * curves.levels(0.5)) * held
        )
    elif curves.chance(0.4):
        # The false position stands still, whatever the vehicle does.
        sky.velocity_error -= motion.velocity * held
        sky.position_error -= integral(motion.velocity * held) * held
    _take_over(curves, sky, curves.pulse(start_s, length_s, 0.5, 0.5), bool(outage_s))


def spoof_slowly(
    curves: Curves, motion: Motion, sky: Reception, start_s: float, length_s: float
) -> None:
    """The position is pulled away smoothly, and the Doppler shift follows only in part."""
    held = curves.pulse(start_s, length_s)
    slip_m_s = max(curves.scale(0.8, 6), 60 / length_s) + 0.06 * np.abs(motion.velocity).max()
    pull = curves.direction() * curves.pulse(start_s, length_s, curves.between(1, 6))
    coherent_m_s = curves.between(0, 3) * curves.chance(0.6)
    sky.position_error += integral((slip_m_s + coherent_m_s) * pull) * held
    sky.velocity_error += coherent_m_s * pull
    sky.height_error_m += curves.between(-1, 1) * curves.chance(0.4) * integral(np.abs(pull)) * held
    _take_over(curves, sky, curves.pulse(start_s, length_s, 2, 0.5), is_loud=False)


def interfere(
    curves: Curves, motion: Motion, sky: Reception, start_s: float, length_s: float
) -> None:
    """A weak jammer, or a spoofer that the receiver never locks on to: the two look alike.

    Tracking most often breaks at once. Many satellites are then found again, with weaker signals.
    """
    is_gentle = sky.shows_only_in_noise = curves.chance(0.25)
    rise_s = curves.scale(0.5, 8) if is_gentle else curves.scale(0.2, 2)
    power = curves.pulse(start_s, length_s, rise_s, curves.between(0.3, 1.5))
    upset_s = rise_s + curves.between(1, 6)
    upset = curves.pulse(start_s, upset_s, rise_s, curves.between(1, 5)) * power * (not is_gentle)
    lasting = curves.between(0, 0.5) * curves.chance(0.7) * (1 + 0.25 * curves.wander(3))
    # A receiver of many constellations keeps a larger share.
    lost = curves.between(max(0.28, min(0.42, 4.8 / sky.satellites)), 0.85)
    sky.tracked *= 1 - np.maximum(lost * upset, lasting * power)
    sky.weakness *= (
        1
        + curves.between(2.3 if is_gentle or lost < 0.42 else 1.3, 7) * power
        + curves.scale(0.5, 8) * upset
    )
    sky.velocity_error += curves.scale(0.2, 3) * curves.wander_2d(1) * upset
    _raise_noise(curves, sky, power, curves.scale(0.5 if is_gentle else 0.22, 1.1))


def _raise_noise(curves: Curves, sky: Reception, power: Array, rise: float) -> None:
    # The receiver averages its noise, and the gain control takes a moment.
    sky.noise *= 1 + rise * np.minimum(power, lag(power, curves.between(0.2, 2.5)))
    sky.tones += curves.between(30, 220) * curves.chance(0.4) * power


def _take_over(curves: Curves, sky: Reception, power: Array, is_loud: bool) -> None:
    """False signals are strong and clean, unless they are matched to the true ones."""
    if is_loud or curves.chance(0.5):
        sky.noise *= 1 + curves.between(0.05, 0.7) * power
        sky.weakness *= 1 + curves.between(-0.4, 0.5) * power
        sky.tracked *= 1 + curves.between(-0.3, 0.15) * power


ATTACKS = (
    (JAMMING, jam),
    (SPOOFING, spoof_suddenly),
    (INTERFERENCE, interfere),
    (SPOOFING, spoof_slowly),
    (INTERFERENCE, interfere),
)
