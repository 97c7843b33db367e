"""What a frame says of its place in a stream, as parts of a graph."""

import numpy as np

from vedette.graph import Array
from vedette.graph.signals import Memory, Signal, concat, fill, floor, where
from vedette.sources.avtp import layout

# The clock is the top 22 of a timestamp's 32 bits of nanoseconds, which a float holds exactly.
TICK_S = 1024e-9
SEQUENCE, CLOCK = 0, 1  # their places in a pair of counters, or of steps
PERIODS = np.array([256, 2**22])
_TICKS_PER_BYTE = (2**14, 2**6, 2**-2)


def counters(frame: Signal) -> Signal:
    """The sequence number and the clock, which is NaN in a frame that has none."""

    def top(timestamp: slice) -> Signal:
        return frame[timestamp.start : timestamp.start + len(_TICKS_PER_BYTE)]

    subtype = frame[layout.SUBTYPE]
    has_source_packets = (
        (subtype == layout.IEC_61883)
        & (frame[layout.CIP_FLAGS] % (2 * layout.HAS_SOURCE_PACKETS) >= layout.HAS_SOURCE_PACKETS)
        # Longer than its CIP header. With whole source packets, adding the length's two bytes
        # tells that, and takes less of the model than weighing them.
        & (frame[layout.DATA_LENGTH].sum() > layout.CIP_BYTES)
    )
    # CRF has no timestamp there. TSCF sends when it has something to say, so it keeps no pace.
    keeps_time = (subtype < layout.CRF) | (subtype > layout.TSCF)
    is_stamped = (frame[layout.FLAGS] % (2 * layout.TIMESTAMP_VALID)) & keeps_time
    stamp = where(
        has_source_packets, top(layout.SOURCE_TIMESTAMP), top(layout.TIMESTAMP) * is_stamped
    )
    clock = floor((stamp * _TICKS_PER_BYTE).sum())
    return concat(frame[layout.SEQUENCE], where(clock, clock, np.nan))


def is_foreign(frame: Signal) -> Signal:
    """Whether it is from a source address other than the stream's first."""
    source = frame[layout.SOURCE]
    owner = Memory([np.nan] * len(source))
    return abs(source - owner.becomes(fill(owner, source))).sum() > 0


def shortest_way(difference: Signal, period: Array) -> Signal:
    """The difference between counters that wrap, as the nearer of forward and back."""
    return (difference + period / 2) % period - period / 2
