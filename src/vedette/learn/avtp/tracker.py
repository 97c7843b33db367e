"""What a causal model remembers of a stream, and what it asks of each frame.

A stream under attack is several senders' frames shuffled together. The tracker sorts them into
chains, in each of which the sequence number and the clock run on. A classifier then judges a frame
by its chain's history, and that of the strongest other chain. Verdicts do not feed back, so one
mistake cannot lead to the next.
"""

from functools import cache

import numpy as np

from vedette.graph import Graph, Input, ops
from vedette.graph.signals import (
    Memory,
    Signal,
    concat,
    fill,
    is_nan,
    maximum,
    minimum,
    record,
    trace,
    where,
)
from vedette.sources.avtp import layout
from vedette.sources.avtp.counters import (
    CLOCK,
    PERIODS,
    SEQUENCE,
    TICK_S,
    counters,
    is_foreign,
    shortest_way,
)

_CHAINS = 4
_RIVAL_IDLE = 64  # frames of silence that halve a chain's claim to be the rival
_PLACES = np.arange(_CHAINS)
_LONGEST_COUNT, _MOST_TICKS, _MOST_RETURNS, _MOST_REPEATS = 1000, 200, 30, 6
# A chain that outlasts this is judged by its own record, though it began as a repeat.
_REPEAT_FRAMES = 256
_CREDIT_KEPT, _PACE_KEPT = 0.998, 0.95
_FEW_LOST, _MANY_LOST, _MOST_OVERTAKEN = 8, 64, 3
_FIRST_PACE = 0.05 / TICK_S  # assumed until a chain's clock has moved
_STALL, _FIRST_STEP = 0.25 / TICK_S, 1.1 / TICK_S  # the longest of each
# A frame joins the chain that it costs least to follow, or starts one if all cost this much.
_NEW_CHAIN_COST = 5.5
_WAKING_COST, _NEVER = 3.2, 1e4

_HISTORY = ("frames", "ticks", "repeats", "returns", "age", "idle", "sequence_step", "paces")
_BIRTH = ("first_sequence", "first_sequence_step", "first_paces")
# The parts of _HISTORY that trees make use of. Any other would only take room from them.
_OURS = ("frames", "ticks", "repeats", "returns", "age", "idle", "sequence_step")
_THEIRS = ("frames", "ticks", "returns", "age", "idle", "paces")
_COMPARED = ("rival_outlived_by", "rival_older_by")
FEATURES = tuple(map(Input, (*_OURS, *(f"rival_{name}" for name in _THEIRS), *_BIRTH, *_COMPARED)))


def _within(values: Signal, low: Signal | float, high: Signal | float) -> Signal:
    return (values >= low) & (values <= high)


def _or_first(pace: Signal) -> Signal:
    return where(pace, pace, _FIRST_PACE)


def _cost(sequence_step: Signal, clock_step: Signal, pace: Signal, idle: Signal) -> Signal:
    """Roughly how surprising, in nats, the frame would be as each chain's next."""
    overtaken = _within(sequence_step, -_MOST_OVERTAKEN, 0)
    lost = where(
        _within(sequence_step, 2, _MANY_LOST), where(sequence_step > _FEW_LOST, 5, 2), _NEVER
    )
    # An attacker in the path may renumber a chain's frames to make room for those between them.
    renumbered = (sequence_step - idle) % PERIODS[SEQUENCE] == 1
    of_sequence = where(renumbered, 1, where(overtaken, 3, lost)) * (sequence_step != 1)
    # Lost frames take their time with them, and a frame that was overtaken is from the past.
    usual = _or_first(pace) * (where(renumbered, 1, minimum(abs(sequence_step), _FEW_LOST)) + 0.5)
    is_on_pace = _within(clock_step, -usual * overtaken, usual)
    longest = maximum(where(pace + idle, _STALL, _FIRST_STEP), 5 * pace)
    is_possible = _within(clock_step, -maximum(pace, _FIRST_PACE), longest)
    of_clock = where(is_on_pace, clock_step != 0, where(is_possible, 4, _NEVER))
    return of_sequence + where(is_nan(clock_step), 2, of_clock)


def _first_least(values: Signal) -> Signal:
    """1 for the first that is least, and 0 for the others."""
    places = where(values == values.then(ops.Minimum()), _PLACES, _CHAINS)
    return places == places.then(ops.Minimum())


@cache
def tracker() -> Graph:
    """From a frame's bytes to FEATURES."""
    return trace(_features(record(layout.HEADER_BYTES)))


def on_raw_frames(classifier: Graph) -> Graph:
    """The whole model, from a classifier of FEATURES. A second source needs no classifier."""
    frame = record(layout.HEADER_BYTES)
    return trace(where(is_foreign(frame), [0, 1], _features(frame).then(classifier)))


def _features(frame: Signal) -> Signal:
    """Each memory holds one value for each chain."""
    now = counters(frame)
    sequence, clock = now[SEQUENCE], now[CLOCK]
    last_sequence, last_clock, first_clock = (Memory([np.nan] * _CHAINS) for _ in range(3))
    # Ticks are steps of the clock, and the pace is the largest of late. Credit is recent frames.
    frames, ticks, repeats, returns, age, idle, pace, credit = (
        Memory([0] * _CHAINS) for _ in range(8)
    )
    birth = [Memory([0] * _CHAINS) for _ in _BIRTH]
    sequence_step = shortest_way(sequence - last_sequence, PERIODS[SEQUENCE])
    clock_step = shortest_way(clock - last_clock, PERIODS[CLOCK])
    paces = fill(clock_step / _or_first(pace), 0)

    # A clock comes back to the very time that a chain began with only when it is played again.
    echoes = clock == first_clock
    is_echo = echoes.sum() > 0
    # A chain that has stood still, or was played before, should not take a live one's next picture.
    is_dormant = (ticks == 0) & (idle + repeats > 0)
    cost = _cost(sequence_step, clock_step, pace, idle)
    cost += where(
        is_echo, _NEVER * (clock_step != 0), _WAKING_COST * (is_dormant & (clock_step > 0))
    )
    is_new = cost.then(ops.Minimum()) >= _NEW_CHAIN_COST
    strength = where(repeats, credit / 64, credit)
    weakest = _first_least(where(echoes & repeats, -1, strength))
    own = where(is_new, weakest, _first_least(cost + (idle > 0) / 4 - strength / 4096))
    born, kept = own & is_new, ~(own & is_new)
    rival = _first_least(where(own, 1, -strength / (idle + _RIVAL_IDLE)))

    def of(chain: Signal, values: Signal) -> Signal:
        return (chain * values).sum()

    def counted(memory: Memory, events: Signal, most: int = _LONGEST_COUNT) -> Signal:
        return memory.becomes(minimum(memory + events, most) * kept)

    repeated = minimum(of(echoes, repeats + 1), _MOST_REPEATS)
    ticked = own & (clock_step > 0)
    history = (
        counted(frames, own),
        counted(ticks, ticked, _MOST_TICKS),
        repeats.becomes(where(born, repeated, repeats * (frames < _REPEAT_FRAMES))),
        counted(returns, own & (idle > 0), _MOST_RETURNS),
        counted(age, credit > 0),
        idle * kept,
        fill(sequence_step, 0) * kept,
        paces * kept,
    )
    ours, theirs = (
        {name: of(chain, values) for name, values in zip(_HISTORY, history, strict=True)}
        for chain in (own, rival)
    )
    at_birth = sequence, theirs["sequence_step"], theirs["paces"]
    firsts = [
        of(own, memory.becomes(where(born, value, memory)))
        for memory, value in zip(birth, at_birth, strict=True)
    ]

    last_sequence.becomes(where(own, sequence, last_sequence))
    last_clock.becomes(where(born, clock, where(own, fill(clock, last_clock), last_clock)))
    first_clock.becomes(where(born | (own & is_nan(first_clock)), clock, first_clock))
    idle.becomes(minimum(idle + 1, _LONGEST_COUNT) * ~own)
    pace.becomes(where(ticked, maximum(clock_step, pace * _PACE_KEPT), pace) * kept)
    # The floor keeps an idle chain's credit out of the subnormal numbers, which are slow.
    credit.becomes(maximum(credit * _CREDIT_KEPT, 1e-9 * (credit > 0)) * kept + own)
    comparisons = ours["age"] - theirs["idle"], theirs["age"] - ours["age"]
    return concat(*(ours[n] for n in _OURS), *(theirs[n] for n in _THEIRS), *firsts, *comparisons)
