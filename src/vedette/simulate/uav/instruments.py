"""What the receiver, the barometer and the estimator report, and what of that a log keeps."""

import numpy as np

from vedette.graph import Array
from vedette.simulate.uav.curves import STEP_S, Curves, delayed, integral, lag
from vedette.simulate.uav.motion import Motion
from vedette.simulate.uav.reception import Reception
from vedette.sources.uav.samples import ACCURACIES, EARTH_RADIUS_M, FIX_3D

Columns = dict[str, Array]  # as the readers have them; NaN where an instrument is absent

_SATELLITES_FOR_A_FIX = 4
_STEEP_RAD = 0.8
_RADIO = ("noise", "jamming_indicator")
# What a log may lack, and how often it does.
_OPTIONAL = {
    _RADIO: 0.3,
    _RADIO + ACCURACIES: 0.15,
    ("speed_accuracy_m_s",): 0.04,
    ("hdop",): 0.06,
    ("satellites",): 0.05,
    ("baro_altitude_m",): 0.15,
    ("estimator_north_m_s", "estimator_east_m_s"): 0.15,
    ("velocity_test_ratio", "position_test_ratio"): 0.25,
}


def measure(curves: Curves, motion: Motion, sky: Reception, *, is_sound: bool) -> Columns:
    columns, position_error, velocity_error = _receiver(curves, motion, sky)
    columns |= _estimator(curves, motion, position_error, velocity_error)
    columns |= {"baro_altitude_m": _barometer(curves, motion), "tilt_rad": motion.tilt_rad}
    # With satellites alone to go by, most of an attack that keeps its fix could not be seen.
    for names, chance in _OPTIONAL.items():
        if "noise" in names and sky.shows_only_in_noise:
            continue
        if curves.chance(chance / (2 if is_sound and len(names) > len(ACCURACIES) else 1)):
            columns |= dict.fromkeys(names, np.full_like(curves.time_s, np.nan))
    # Real logs seldom lack the attitude. Flips that could not be told from jamming would teach
    # a detector to overlook it.
    if motion.tilt_rad.max() < _STEEP_RAD and curves.chance(0.3):
        columns["tilt_rad"] = np.full_like(curves.time_s, np.nan)
    return columns


def logged_steps(curves: Curves, rate_hz: float) -> Array:
    """The steps of the grid that reach the log, over a link that may lose some or all."""
    steps = np.arange(0, len(curves.time_s), round(1 / rate_hz / STEP_S))
    is_lost = np.zeros(len(steps), bool)
    if curves.chance(0.25):
        is_lost = curves.random.random(len(steps)) < curves.scale(0.01, 0.3)
        for start_s in curves.moments(150):
            is_lost |= curves.pulse(start_s, curves.scale(1, 20))[steps] > 0
    return steps[~is_lost | (steps == 0)]


def _receiver(curves: Curves, motion: Motion, sky: Reception) -> tuple[Columns, Array, Array]:
    satellites = np.rint(sky.satellites * sky.tracked.clip(0))
    has_fix = satellites + 0.5 * curves.wander(3).clip(-1, 1) >= _SATELLITES_FOR_A_FIX
    open_hdop = (
        curves.between(2.2, 3.2) / np.sqrt(sky.satellites) * (1 + 1.5 * (sky.satellites < 9))
    )
    geometry = (sky.satellites / satellites.clip(3)) ** curves.between(0.6, 1.5)
    geometry *= np.exp(np.abs(np.log(geometry)) * 0.25 * curves.levels(2))

    # Reported accuracies come from the receiver's own filter, so they follow with a lag.
    speed_accuracy = lag(sky.weakness * geometry ** curves.between(0.1, 0.7), 0.3)
    speed_accuracy *= curves.scale(0.08, 0.55) * np.exp(
        curves.between(0.03, 0.2) * curves.wander(1)
    )
    spoiling = sky.weakness ** curves.between(0.5, 1.1) * geometry ** curves.between(0.2, 0.7)
    spoiling = np.where(has_fix, spoiling, np.minimum(spoiling, 4))  # a new fix settles quickly
    accuracy = curves.scale(0.35, 3) * lag(spoiling, curves.scale(1, 8))
    fix_type = np.full_like(satellites, FIX_3D + curves.chance(0.3))
    if curves.chance(0.12):
        is_fixed = (curves.levels(60) > -0.5) & (spoiling < 1.6)
        accuracy, fix_type = np.where(is_fixed, 0.02, accuracy / 2), 5.0 + is_fixed

    velocity_error = (
        curves.between(0.1, 0.45) * speed_accuracy * curves.wander_2d(curves.scale(0.4, 2))
    )
    position_error = (
        curves.between(0.1, 0.7) * lag(accuracy, 3) * curves.wander_2d(curves.scale(8, 40))
    )
    position_error += curves.between(0, 0.15) * accuracy * curves.wander_2d(1.5)
    position_error += sky.position_error
    velocity_error += sky.velocity_error
    height_error = curves.between(0.3, 1.3) * lag(accuracy, 3) * curves.wander(curves.scale(8, 50))

    delay_s = curves.between(0.1, 0.3)
    position = delayed(integral(motion.velocity), delay_s) + position_error
    velocity = delayed(motion.velocity, delay_s + curves.between(0, 0.25)) + velocity_error
    latitude = curves.between(-60, 60) + np.degrees(position.real / EARTH_RADIUS_M)
    eastward = np.degrees(position.imag / EARTH_RADIUS_M) / np.cos(np.radians(latitude[0]))
    tones = curves.scale(3, 60) * np.exp(curves.between(0.05, 0.45) * curves.wander(1)) + sky.tones
    refresh_s = curves.between(0.3, 2)  # the state of the radio comes in a slower message
    columns = {
        "latitude_deg": latitude,
        "longitude_deg": (curves.between(0, 360) + eastward) % 360 - 180,
        "altitude_m": curves.between(0, 1500) + motion.height_m + height_error + sky.height_error_m,
        "fix_type": fix_type * has_fix,
        "satellites": np.rint(satellites * sky.counted),
        "hdop": np.where(
            has_fix, open_hdop * geometry / sky.counted ** curves.between(0, 0.7), 99.99
        ),
        "horizontal_accuracy_m": accuracy,
        "vertical_accuracy_m": curves.between(1.2, 2.2) * lag(accuracy, curves.scale(0.2, 4)),
        "speed_accuracy_m_s": speed_accuracy,
        "noise": np.rint(curves.between(70, 125) * delayed(sky.noise, refresh_s)),
        "jamming_indicator": np.rint(delayed(tones, refresh_s)).clip(0, 255),
        "velocity_north_m_s": velocity.real,
        "velocity_east_m_s": velocity.imag,
    }
    return columns, position_error * has_fix, velocity_error * has_fix


def _estimator(
    curves: Curves, motion: Motion, position_error: Array, velocity_error: Array
) -> Columns:
    """It follows GPS over some seconds. Vibration, or a bad compass, makes it stray by itself."""
    fault: Array = curves.scale(0.02, 0.3) * curves.wander_2d(1.5) * (0.3 + motion.is_powered)
    fault += curves.between(0, 5) * lag(motion.shock, 2) * curves.wander_2d(3)
    if curves.chance(0.2):
        spell = curves.pulse(curves.between(0, curves.duration_s), curves.scale(5, 100), 3, 2)
        by_compass: Array = curves.between(-0.6, 0.6) * 1j * motion.velocity
        fault += spell * (by_compass + curves.scale(0.3, 5) * curves.wander_2d(curves.scale(1, 15)))
    following_s = curves.scale(0.7, 4)
    error = lag(velocity_error, following_s) + fault
    position_gap = position_error - lag(position_error, following_s) - 2 * lag(fault, following_s)
    velocity = (motion.velocity + error) * curves.chance(0.97)  # one that is off reports zeros
    return {
        "estimator_north_m_s": velocity.real,
        "estimator_east_m_s": velocity.imag,
        "velocity_test_ratio": np.abs(velocity_error - error) / curves.scale(1, 4),
        "position_test_ratio": np.minimum(np.abs(position_gap) / curves.scale(3, 15), 100),
    }


def _barometer(curves: Curves, motion: Motion) -> Array:
    airflow = curves.between(-0.04, 0.04) * np.abs(motion.velocity) ** 2
    error = airflow * (1 + 0.3 * curves.wander(2)) + curves.scale(0.1, 1) * curves.wander(0.5)
    error += curves.scale(0.3, 4) * curves.wander(120) + curves.between(-3, 3) * motion.is_powered
    if curves.chance(0.1):  # sunlight on the sensor, or a blocked port
        error += curves.scale(3, 25) * curves.wander(curves.scale(3, 40))
    return curves.between(0, 1500) + motion.height_m * curves.between(0.92, 1.08) + error
