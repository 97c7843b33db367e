"""A frame's sequence number and clock, and how far they moved, as parts of a graph."""

import numpy as np

from vedette.graph import Array, Graph
from vedette.graph.signals import Memory, Signal, concat, fill, floor, record, trace, where
from vedette.sources.avtp import layout

# The clock is the top 22 of a timestamp's 32 bits of nanoseconds, which a float holds exactly.
TICK_S = 1024e-9
PERIODS = np.array([256, 2**22])
_TICKS_PER_BYTE = (2**14, 2**6, 2**-2)
_MOST_LOST, _MOST_OVERTAKEN = 32, 3
_LONGEST_STEP_S, _LONGEST_STEP_BACK_S = 0.5, 0.1


def counters(frame: Signal) -> Signal:
    """The sequence number and the clock, which is NaN in a frame that has none."""

    def top(timestamp: slice) -> Signal:
        return frame[timestamp.start : timestamp.start + len(_TICKS_PER_BYTE)]

    has_source_packets = (
        (frame[layout.SUBTYPE] == layout.IEC_61883)
        & (frame[layout.CIP_FLAGS] % (2 * layout.HAS_SOURCE_PACKETS) >= layout.HAS_SOURCE_PACKETS)
        & ((frame[layout.DATA_LENGTH] * [256, 1]).sum() > layout.CIP_BYTES)
    )
    is_stamped = (frame[layout.FLAGS] % 2) & (frame[layout.SUBTYPE] != layout.CRF)
    stamp = where(
        has_source_packets, top(layout.SOURCE_TIMESTAMP), top(layout.TIMESTAMP) * is_stamped
    )
    clock = floor((stamp * _TICKS_PER_BYTE).sum())
    return concat(frame[layout.SEQUENCE], where(clock, clock, np.nan))


def shortest_way(difference: Signal, period: Array) -> Signal:
    """The difference between counters that wrap, as the nearer of forward and back."""
    return (difference + period / 2) % period - period / 2


def steps_graph() -> Graph:
    """For each frame of a stream: its two steps from the one before, and whether they break the
    stream, being more than a few lost or swapped frames would explain."""
    now, last = counters(record(layout.HEADER_BYTES)), Memory([np.nan, np.nan])
    steps = shortest_way(now - last, PERIODS)
    too_far = (steps > [_MOST_LOST, _LONGEST_STEP_S / TICK_S]) | (
        steps < [-_MOST_OVERTAKEN, -_LONGEST_STEP_BACK_S / TICK_S]
    )
    is_break = too_far.sum() > 0
    # Where few frames have a clock, it would otherwise show the same break a second time.
    last.becomes(where(is_break, now, fill(now, last)))
    return trace(steps, is_break)
