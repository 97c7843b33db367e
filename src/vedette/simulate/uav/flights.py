"""Whole flights, one after another on one clock. Every other one is attacked."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from vedette.simulate.uav.attacks import ATTACKS
from vedette.simulate.uav.curves import STEP_S, Curves
from vedette.simulate.uav.instruments import Columns, logged_steps, measure
from vedette.simulate.uav.motion import fly
from vedette.simulate.uav.reception import EARLIEST_ATTACK_S, receive
from vedette.sources.uav.samples import LONGEST_SILENCE_S

_RATES_HZ, _RATE_SHARES = (1, 2, 5, 10), (0.45, 0.25, 0.26, 0.04)
_SHORTEST_S = 100
_FIRST_TIME_S = 20.0
_FIRST_DATE_S = 1_767_225_600  # 2026


@dataclass(frozen=True)
class Attack:
    label: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class SimulatedFlight:
    reports: Columns
    attack: Attack | None


def simulate_flights(records: int | None, seed: int) -> Iterator[SimulatedFlight]:
    """With this many GPS reports in all; or else a flight for each attack, and as many without."""
    start_s, left = _FIRST_TIME_S, np.inf if records is None else records
    for number in range(2 * len(ATTACKS)) if records is None else count():
        if left <= 0:
            return
        flight = _flight(np.random.default_rng([seed, number]), number, start_s, left)
        yield flight
        left -= len(flight.reports["time_s"])
        start_s = np.ceil(flight.reports["time_s"][-1]) + 2 * LONGEST_SILENCE_S


def _flight(
    random: np.random.Generator, number: int, start_s: float, most: float
) -> SimulatedFlight:
    rate_hz = int(random.choice(_RATES_HZ, p=_RATE_SHARES))
    rate_hz = max(rate for rate in _RATES_HZ if rate <= max(1, min(rate_hz, most / _SHORTEST_S)))
    duration_s = np.clip(most / rate_hz, _SHORTEST_S, random.uniform(130, 260))
    curves = Curves(random, np.arange(0, duration_s, STEP_S))
    is_attacked = number % 2 == 0
    onset_s = round(curves.between(EARLIEST_ATTACK_S, duration_s - 65), 1) + STEP_S / 2
    motion = fly(curves, safe_until_s=onset_s + 8)
    sky = receive(curves, motion, is_sound=is_attacked)
    attack = None
    if is_attacked:
        label, strike = ATTACKS[number // 2 % len(ATTACKS)]
        length_s = round(curves.between(25, min(90, duration_s - onset_s - 25)), 1)
        strike(curves, motion, sky, onset_s, length_s)
        attack = Attack(label, start_s + onset_s, start_s + onset_s + length_s)
    columns = measure(curves, motion, sky, is_sound=is_attacked)
    steps = logged_steps(curves, rate_hz)
    steps = steps[: int(min(most, len(steps)))]
    # Reports are stamped when they arrive, not when they were measured.
    time_s = start_s + steps * STEP_S + random.uniform(0, curves.scale(0.002, 0.045), len(steps))
    reports = {name: values[steps] for name, values in columns.items()}
    reports |= {"time_s": time_s, "utc_s": _FIRST_DATE_S + time_s}
    return SimulatedFlight(reports, attack if attack and attack.start_s < time_s[-1] else None)
