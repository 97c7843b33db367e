"""A flow as it lies in memory. A look is a copy of it, taken when it is to be judged."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vedette.graph import Array
from vedette.sources.places import PLACE

SECOND_US = 10**6
# A flow is looked at this long after a packet wakes it: its answer has come by then.
LOOK_DELAY_US = SECOND_US // 2
BATCH_LOOKS = 2048  # with their features, they stay in the second-level cache

# The two directions. The opener is whoever sent the first packet.
OUT, IN = 0, 1

# Bits of `traits`.
OPENS_WITH_SYN = 1
# Its first packet answers something unseen: a SYN-ACK, a reset, an echo or ARP reply.
OPENS_AS_REPLY = 2
ODD_FLAGS = 4  # TCP with no ACK and no lone SYN or RST, as in FIN, NULL and Xmas scans
# TCP: the opener went on after its SYN, or data flowed. Others: the other side answered.
PROGRESSED = 8
REFUSED = 16  # reset by the other side before it progressed
CLOSED = 32  # a FIN or a reset came after it progressed
FRAGMENTED = 64
TO_GROUP = 128
FIRST_LOOK = 256  # only in `new_traits`
FROM_LOG = 512  # sizes, gaps and flag counts are unknown

TCP_FLAGS = ("fin", "syn", "rst", "psh", "ack", "urg")  # from the lowest bit
FIN, SYN, RST, PSH, ACK, _URG = (1 << bit for bit in range(len(TCP_FLAGS)))

FLOW = np.dtype(
    [
        *((name, PLACE[name]) for name in PLACE.names or ()),  # `time_us` is its latest packet's
        ("traits", "i2"),
        ("new_traits", "i2"),  # those gained since the last look
        ("first_us", "i8"),
        ("number", "i8"),  # flows count up from 1, in the order they opened
        # On the sensor's own clock, which never runs backwards: its latest packet, and this look.
        ("last_clock_us", "i8"),
        ("look_clock_us", "i8"),
        ("duration_us", "i8"),
        ("detail", "i8", 2),  # each way: ARP's sender MAC; TCP's first sequence number
        ("packets", "i8", 2),
        ("ip_bytes", "i8", 2),
        ("wire_bytes", "i8", 2),
        ("payload_bytes", "i8", 2),
        ("data_packets", "i4", 2),  # those with a payload
        ("new_packets", "i4", 2),  # since the last look
        ("new_payload_bytes", "f4", 2),
        ("max_ip_bytes", "i4", 2),
        ("flag_packets", "i4", len(TCP_FLAGS)),
        ("squared_ip_bytes", "f8"),
        ("squared_gaps_us", "f8"),
        ("max_gap_us", "i4"),
        ("mark", "i2"),  # in training: the gravest label of its packets since the last look
        ("is_waiting", "i1"),  # for a look
        ("is_asked", "i1"),  # ARP: a request of the opener's has no answer yet
    ],
    align=True,
)


def as_bytes(flows: Array) -> Array:
    """NumPy copies these whole, and records a field at a time."""
    return flows.view(f"V{FLOW.itemsize}")


@dataclass(frozen=True)
class Looks:
    """A batch, which is the receiver's to keep."""

    stream: int  # its position among the inputs
    flows: Array  # of FLOW
    clock_us: int  # the sensor's clock when the batch was complete
    when_judged: Callable[[], None] | None = None
