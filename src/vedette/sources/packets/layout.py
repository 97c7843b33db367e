"""How batches of frames and decoded packets lie in memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Records = NDArray[np.void]
Record = Any  # inside a kernel, a record's fields are attributes

BATCH_FRAMES = 8192

FRAME = np.dtype(
    [
        ("time_us", "i8"),  # since 1970
        ("offset", "i8"),  # of the frame's first byte in the batch's data
        ("captured_bytes", "i4"),
        ("wire_bytes", "i4"),
        ("link_type", "i4"),  # a LINKTYPE_ number of tcpdump.org
    ],
    align=True,
)

PACKET = np.dtype(
    [
        ("time_us", "i8"),
        # Addresses are 128 bits in two big-endian words, IPv4 as ::ffff:a.b.c.d.
        # For ARP they are the sender's and the target's.
        ("src_high", "i8"),
        ("src_low", "i8"),
        ("dst_high", "i8"),
        ("dst_low", "i8"),
        ("detail", "i8"),  # ARP: the sender's MAC; TCP: the sequence number
        ("frame", "i4"),  # position in the batch of frames
        ("wire_bytes", "i4"),  # the whole frame, with its link and tunnel headers
        ("ip_bytes", "i4"),  # by the IP header, however little was captured
        ("payload_bytes", "i4"),  # what follows the transport header
        ("src_port", "i4"),  # ICMP: the type; ARP: the operation
        ("dst_port", "i4"),  # ICMP: the code
        ("protocol", "i2"),  # the IP protocol number, or ARP
        ("tcp_flags", "u1"),
        ("traits", "u1"),
    ],
    align=True,
)

# Values of `protocol`.
ICMP = 1
TCP = 6
UDP = 17
ICMPV6 = 58
SCTP = 132
ARP = 256

# Bits of `traits`.
LATER_FRAGMENT = 1
TO_GROUP = 2  # sent to a link-layer broadcast or multicast address

# The low word of an IPv4 address is this plus the address; the high word is 0.
IPV4_MAPPED = 0xFFFF << 32

LINK_ETHERNET = 1


@dataclass(frozen=True)
class Frames:
    """Up to BATCH_FRAMES frames. Both arrays are overwritten by the next batch."""

    data: Bytes
    index: Records  # of FRAME
    first_number: int  # how many frames came before this batch
    now_us: int | None = None  # live only: every frame older than this has been yielded


@dataclass(frozen=True)
class Interface:
    name: str  # or "any"
    bpf: str | None = None
