"""Addresses and protocols, as the numbers that kernels use and as the text that people read.

An address is two signed big-endian words, and an IPv4 address is ::ffff:a.b.c.d.
"""

import ipaddress
import struct
from functools import lru_cache

import numpy as np

from vedette.sources.packets.layout import ARP, SCTP, TCP, UDP

PLACE = np.dtype(
    [(name, "i8") for name in ("time_us", "src_high", "src_low", "dst_high", "dst_low")]
    + [(name, "i4") for name in ("src_port", "dst_port", "protocol")],
    align=True,
)
NEVER = 2**63 - 1
NO_TIME = -NEVER
# The years 1 to 9999, which every date type can hold.
EARLIEST_US, LATEST_US = -62_135_596_800 * 10**6, 253_402_300_799 * 10**6
PORT_PROTOCOLS = TCP, UDP, SCTP
PROTOCOL_NAMES = {
    1: "icmp",
    2: "igmp",
    6: "tcp",
    17: "udp",
    47: "gre",
    50: "esp",
    51: "ah",
    58: "ipv6-icmp",
    89: "ospf",
    112: "vrrp",
    132: "sctp",
    ARP: "arp",
}
_PROTOCOL_NUMBERS = {name: number for number, name in PROTOCOL_NAMES.items()} | {"icmpv6": 58}
_WORDS = struct.Struct(">qq")
_IPV4_PREFIX = bytes(10) + b"\xff\xff"

Words = tuple[int, int]


def address_words(text: str) -> Words:
    packed = ipaddress.ip_address(text).packed
    return _WORDS.unpack(_IPV4_PREFIX + packed if len(packed) == 4 else packed)


def network_words(text: str) -> tuple[Words, Words]:
    """The first address and the mask of an address or a CIDR block."""
    network = ipaddress.ip_network(text, strict=False)
    mask = network.netmask.packed.rjust(_WORDS.size, b"\xff")
    return address_words(str(network.network_address)), _WORDS.unpack(mask)


@lru_cache(4096)  # an incident is reported several times
def address_text(high: int, low: int) -> str:
    address = ipaddress.IPv6Address(_WORDS.pack(high, low))
    return str(address.ipv4_mapped or address)


def protocol_name(number: int) -> str:
    return PROTOCOL_NAMES.get(number) or str(number)


def protocol_number(text: str) -> int:
    number = _PROTOCOL_NUMBERS.get(text.lower()) or int(text)
    if not 0 <= number <= ARP:
        raise ValueError(text)
    return number
