"""How strongly a stream's counters say that its flagged frames were injected.

A talker that restarts looks just like the start of a replay, and its first frames may be flagged.
But a restart breaks the stream and carries on from there. After an injection the stream comes back
to where it was, or breaks again and again.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from vedette.graph import Graph
from vedette.graph.signals import Memory, Signal, concat, fill, previous, record, trace, where
from vedette.sources.avtp.counters import CLOCK, PERIODS, SEQUENCE, TICK_S, shortest_way

ENOUGH = 4
_FOR_A_BREAK, _FOR_A_LOOP, _FOR_A_RETURN = 1, 2, ENOUGH
# The steps of the two counters that a few lost or swapped frames can explain.
_LEAST, _MOST = (-8, -0.1 / TICK_S), (32, 1.2 / TICK_S)
_MOST_ON_RETURN, _CLEARLY_NEARER = (4, 0.5 / TICK_S), 0.05 / TICK_S
_SLOW, _STEADY = 0.4 / TICK_S, 0.2 / TICK_S


def _breaks(steps: Signal, most: Sequence[float] = _MOST) -> Signal:
    return (steps < _LEAST) | (steps > most)


def _slow_pace(steps: Signal, is_flagged: Signal) -> Signal:
    """The clock's steady step from frame to frame, if it is too long for the model; else 0."""
    pace, step = Memory(0), where(steps[SEQUENCE] == 1, steps[CLOCK], np.nan)
    is_steady = abs(shortest_way(step - previous(step), PERIODS[CLOCK])) < _STEADY
    is_slow = abs(step) > _SLOW
    return pace.becomes(where(is_steady & (is_slow | ~is_flagged), step * is_slow, pace))


def _beyond_pace(steps: Signal, pace: Signal) -> Signal:
    """Less the time that so many frames take at that pace."""
    surplus = shortest_way(steps[CLOCK] - steps[SEQUENCE] * pace, PERIODS[CLOCK])
    return concat(steps[SEQUENCE], surplus)


def _repeats(now: Signal, last: Signal, is_break: Signal) -> tuple[Signal, Signal]:
    """Whether a break lands at the same time as the one before, and whether frames came twice."""
    # Of the latest break: the counters before it, the clock after it, and the frames either side.
    departure, landing = Memory([np.nan] * 2), Memory(np.nan)
    frames_before, frames_since, was_lap = Memory(0), Memory(0), Memory(0)
    lands_again = now[CLOCK] == landing
    # A loop breaks from the same frame to the same time, lap after lap.
    is_lap = lands_again & (abs(last - departure).sum() == 0)
    # A replay of the latest frames ends on the very one that the stream left off at. So may a
    # talker that restarts with the same clock, but only after as many frames as it sent before.
    catches_up = (abs(now - departure).sum() == 0) & (2 * frames_since < frames_before)

    departure.becomes(where(is_break, last, departure))
    landing.becomes(where(is_break, now[CLOCK], landing))
    frames_before.becomes(where(is_break, frames_since, frames_before))
    frames_since.becomes(where(is_break, 1, frames_since + 1))
    was_lap.becomes(where(is_break, is_lap, was_lap))
    return lands_again, where(is_break, is_lap & was_lap, catches_up)


@cache
def evidence_graph() -> Graph:
    """From a frame's counters and its flag: their steps, whether the flag stands, the evidence."""
    frame = record(3)
    now, is_doubted = frame[:2], frame[2]
    # `left` is where the stream was before it last broke, or before the last flagged frames.
    last, left = Memory([np.nan] * 2), Memory([np.nan] * 2)
    flagged_run, began_broken, first_step = Memory(0), Memory(0), Memory(0)
    moved = shortest_way(now - last, PERIODS)
    pace = _slow_pace(moved, is_doubted)
    steps = _beyond_pace(moved, pace)
    from_left = _beyond_pace(shortest_way(now - left, PERIODS), pace)
    places, time_step = steps[SEQUENCE], abs(steps[CLOCK])
    keeps_slow_pace = (pace != 0) & (places > 0) & ~(time_step > _SLOW)
    is_flagged = is_doubted & ~keeps_slow_pace
    is_break, follows_flagged = _breaks(steps).sum() > 0, flagged_run > 0

    is_next = (from_left[SEQUENCE] > 0) & (from_left[SEQUENCE] <= _MOST_ON_RETURN[SEQUENCE])
    # An attacker in the path renumbers the genuine frames, which leaves only the clock to return.
    is_renumbered = follows_flagged & ((from_left[SEQUENCE] - flagged_run) % PERIODS[SEQUENCE] == 1)
    is_nearer = began_broken & (2 * abs(from_left[CLOCK]) + _CLEARLY_NEARER < time_step)
    # A clock that was set back gets there too, but a picture at a time.
    is_nearer &= is_next | (2 * time_step > abs(first_step))
    is_on_time = ~_breaks(from_left, _MOST_ON_RETURN)[CLOCK]
    comes_back = (is_break | is_nearer) & (is_next | is_renumbered) & is_on_time
    # A mirror port may show a frame twice, but not three times.
    is_stuck = (places == 0) & (previous(places) == 0)
    lands_again, is_replayed = _repeats(now, last, is_break)
    is_outage = (places > 0) & (steps[CLOCK] >= 0) & ~_breaks(steps)[CLOCK]
    for_break = where(lands_again, _FOR_A_LOOP, _FOR_A_BREAK) * (is_break & ~is_outage)
    evidence = where(comes_back | is_replayed, _FOR_A_RETURN, for_break + is_stuck)

    # Where few frames have a clock, the old one would show the same break a second time.
    last.becomes(where(is_break, now, fill(now, last)))
    left.becomes(where((is_break | is_flagged) & ~follows_flagged, last, left))
    began_broken.becomes(where(follows_flagged, began_broken, is_break) & is_flagged)
    first_step.becomes(where(follows_flagged, first_step, fill(steps[CLOCK], 0)))
    flagged_run.becomes((flagged_run % PERIODS[SEQUENCE] + 1) * is_flagged)
    return trace(moved, is_flagged, evidence)
