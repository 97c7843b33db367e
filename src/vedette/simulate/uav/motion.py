"""How the vehicle really moves."""

from dataclasses import dataclass

import numpy as np

from vedette.graph import Array
from vedette.simulate.uav.curves import STEP_S, Curves, integral, lag
from vedette.sources.uav.movement import GRAVITY_M_S2


@dataclass(frozen=True)
class Motion:
    velocity: Array  # horizontal, in m/s
    height_m: Array
    tilt_rad: Array
    is_powered: Array  # 0 to 1
    shock: Array  # 0 to 1: a crash or a flip, which strains the receiver and the estimator


def fly(curves: Curves, safe_until_s: float) -> Motion:
    takeoff_s = curves.between(2, 40) if curves.chance(0.7) else -60
    flying_s = curves.duration_s - takeoff_s + curves.between(-40, 40)
    airborne = curves.pulse(takeoff_s, flying_s, 8, 8) * curves.chance(0.93)
    has_wings = curves.chance(0.2)
    velocity = lag((_fixed_wing if has_wings else _multirotor)(curves) * airborne, 0.7)
    height_m = curves.scale(2, 150) * np.abs(1 + 0.4 * curves.wander(curves.between(8, 60)))
    height_m = lag(height_m * curves.pulse(takeoff_s, flying_s - 20, 25, 25) * airborne, 2)

    wind = curves.scale(0.3, 8) * (curves.direction() + 0.3 * curves.wander_2d(2))
    drag = (0 if has_wings else curves.between(0.1, 0.35)) * (velocity - wind) * airborne
    tilt = np.arctan(np.abs(np.gradient(velocity, STEP_S) + drag) / GRAVITY_M_S2)
    tilt += np.abs(curves.scale(0.005, 0.06) * curves.wander(0.7))
    shock = np.zeros_like(tilt)
    for start_s in curves.moments(40) if curves.chance(0.12) else ():
        roll = curves.pulse(start_s, curves.between(1.5, 5), 0.5, 0.5) * airborne
        tilt, shock = np.maximum(tilt, curves.between(1.1, 3.1) * roll), np.maximum(shock, roll / 2)
    if curves.chance(0.15):
        crash_s = curves.between(safe_until_s, curves.duration_s - 5)
        down = curves.pulse(crash_s, np.inf, curves.between(0.2, 1))
        velocity, height_m = velocity * (1 - down), height_m * (1 - lag(down, 2))
        tilt += (curves.between(0, 3.1) - tilt) * down
        shock = np.maximum(shock, curves.pulse(crash_s, 1, 0.2, 2))
    return Motion(velocity, height_m, tilt, curves.pulse(takeoff_s - 2, flying_s + 12, 1, 1), shock)


def _multirotor(curves: Curves) -> Array:
    """From a hover, through survey legs, to sport flying."""
    hover = curves.scale(0.03, 0.4) * curves.wander_2d(1.5)
    speed = curves.scale(0.5, 13)
    if curves.chance(0.3):
        return hover
    if curves.chance(0.5):
        return hover + speed * curves.wander_2d(curves.scale(2.5, 20))
    legs = np.exp(1j * np.pi * curves.levels(curves.between(8, 40)))
    return hover + lag(1.5 * speed * legs * (curves.levels(30) > -0.5), curves.between(1, 3))


def _fixed_wing(curves: Curves) -> Array:
    speed = curves.between(12, 35)
    turn_rad_s = curves.between(1, 5) * curves.wander(curves.between(3, 15)) / speed
    heading = curves.direction() * np.exp(1j * integral(turn_rad_s))
    return (
        speed * (1 + 0.08 * curves.wander(6)) * heading + curves.between(0, 7) * curves.direction()
    )
