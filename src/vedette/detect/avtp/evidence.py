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
from vedette.sources.avtp.counters import PERIODS, TICK_S, shortest_way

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
    pace, step = Memory(0), where(steps[0] == 1, steps[1], np.nan)
    is_steady = abs(shortest_way(step - previous(step), PERIODS[1])) < _STEADY
    is_slow = abs(step) > _SLOW
    return pace.becomes(where(is_steady & (is_slow | ~is_flagged), step * is_slow, pace))


def _repeats(now: Signal, last: Signal, is_break: Signal) -> tuple[Signal, Signal]:
    """Whether a break lands at the same time as the one before, and whether frames came twice."""
    # Of the latest break: the counters before it, the clock after it, and the frames either side.
    departure, landing = Memory([np.nan] * 2), Memory(np.nan)
    frames_before, frames_since, was_lap = Memory(0), Memory(0), Memory(0)
    lands_again = now[1] == landing
    # A loop breaks from the same frame to the same time, lap after lap.
    is_lap = lands_again & (abs(last - departure).sum() == 0)
    # A replay of the latest frames ends on the very one that the stream left off at. So may a
    # talker that restarts with the same clock, but only after as many frames as it sent before.
    catches_up = (abs(now - departure).sum() == 0) & (2 * frames_since < frames_before)

    departure.becomes(where(is_break, last, departure))
    landing.becomes(where(is_break, now[1], landing))
    frames_before.becomes(where(is_break, frames_since, frames_before))
    frames_since.becomes(where(is_break, 1, frames_since + 1))
    was_lap.becomes(where(is_break, is_lap, was_lap))
    return lands_again, where(is_break, is_lap & was_lap, catches_up)


@cache
def evidence_graph() -> Graph:
    """From a frame's counters and its flag: their steps, whether the flag stands, the evidence."""
    frame = record(3)
    now = frame[:2]
    # `left` is where the stream was before it last broke, or before the last flagged frames.
    last, left = Memory([np.nan] * 2), Memory([np.nan] * 2)
    flagged_run, began_broken, first_step = Memory(0), Memory(0), Memory(0)
    moves = [shortest_way(now - mark, PERIODS) for mark in (last, left)]
    pace = _slow_pace(moves[0], frame[2])
    steps, from_left = (
        concat(move[0], shortest_way(move[1] - move[0] * pace, PERIODS[1])) for move in moves
    )
    is_flagged = frame[2] & ~((pace != 0) & (steps[0] > 0) & ~(abs(steps[1]) > _SLOW))
    is_break, follows_flagged = _breaks(steps).sum() > 0, flagged_run > 0

    is_next = (from_left[0] > 0) & (from_left[0] <= _MOST_ON_RETURN[0])
    # An attacker in the path renumbers the genuine frames, which leaves only the clock to return.
    is_renumbered = follows_flagged & ((from_left[0] - flagged_run) % PERIODS[0] == 1)
    is_nearer = began_broken & (2 * abs(from_left[1]) + _CLEARLY_NEARER < abs(steps[1]))
    # A clock that was set back gets there too, but a picture at a time.
    is_nearer &= is_next | (2 * abs(steps[1]) > abs(first_step))
    # A mirror port may show a frame twice, but not three times.
    is_stuck = (steps[0] == 0) & (previous(steps[0]) == 0)
    comes_back = (
        (is_break | is_nearer) & (is_next | is_renumbered) & ~_breaks(from_left, _MOST_ON_RETURN)[1]
    )
    lands_again, is_replayed = _repeats(now, last, is_break)
    is_outage = (steps[0] > 0) & (steps[1] >= 0) & ~_breaks(steps)[1]
    for_break = where(lands_again, _FOR_A_LOOP, _FOR_A_BREAK) * (is_break & ~is_outage)
    evidence = where(comes_back | is_replayed, _FOR_A_RETURN, for_break + is_stuck)

    # Where few frames have a clock, the old one would show the same break a second time.
    last.becomes(where(is_break, now, fill(now, last)))
    left.becomes(where((is_break | is_flagged) & ~follows_flagged, last, left))
    began_broken.becomes(where(follows_flagged, began_broken, is_break) & is_flagged)
    first_step.becomes(where(follows_flagged, first_step, fill(steps[1], 0)))
    flagged_run.becomes((flagged_run % PERIODS[0] + 1) * is_flagged)
    return trace(moves[0], is_flagged, evidence)
