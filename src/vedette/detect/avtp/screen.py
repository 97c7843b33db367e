"""What needs no model: frames that are only late or mirrored, and frames from a second source."""

from functools import cache

import numpy as np

from vedette.graph import Graph
from vedette.graph.signals import Memory, fill, minimum, record, trace, where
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

_MOST_PLACES_LATE = 16
# A later frame may have the earlier clock, since pictures are sent out of order.
_LEAST_TICKS, _MOST_TICKS = -0.25 / TICK_S, 0.1 / TICK_S


@cache
def screen_graph() -> Graph:
    """From a frame's bytes: its counters, whether it is a straggler, and whether it is foreign.

    A straggler lies just behind the stream's newest frame. Each frame that moves the stream on
    allows for one, so a flood or a loop of recent frames soon uses them up.
    """
    frame = record(layout.HEADER_BYTES)
    now, foreign = counters(frame), is_foreign(frame)
    newest, allowance = Memory([np.nan] * 2), Memory(_MOST_PLACES_LATE)
    steps = shortest_way(now - newest, PERIODS)
    places, ticks = steps[SEQUENCE], steps[CLOCK]
    is_other_time = where(
        places < 0, (ticks < _LEAST_TICKS) | (ticks > _MOST_TICKS), abs(ticks) > 0
    )
    is_behind = (places <= 0) & (places >= -_MOST_PLACES_LATE) & ~is_other_time & ~foreign
    is_straggler = is_behind & (allowance > 0)
    newest.becomes(where(is_behind, newest, fill(now, newest)))
    earned = minimum(allowance + fill(places, 0), 2 * _MOST_PLACES_LATE) * ~(places <= 0)
    allowance.becomes(where(is_straggler, allowance - 1, earned))
    return trace(now, is_straggler, foreign)
