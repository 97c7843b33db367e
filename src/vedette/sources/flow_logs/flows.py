"""One form for the flows of every log: the opener first, and the traits that packets would give.

Each dialect supplies the times, addresses, ports, protocol and totals that are named here, with
`is_flipped` if its source is not who sent the first packet, and the opener's `tcp_traits`.
"""

import polars as pl

from vedette.sources.flow_logs.cells import IS_ICMP, IS_IPV4, IS_TCP
from vedette.sources.icmp import ANSWERS
from vedette.sources.network import layout
from vedette.sources.packets.layout import ICMP, ICMPV6, UDP

WAYS = ("out", "in")
TOTALS = ("packets", "ip_bytes", "wire_bytes", "payload_bytes")
_PAIRS = [
    *((f"src_{part}", f"dst_{part}") for part in ("high", "low", "port")),
    *((f"out_{total}", f"in_{total}") for total in TOTALS),
]
COLUMNS = ("first_us", "duration_us", "protocol", *(name for pair in _PAIRS for name in pair))
_READ_FROM = {
    "time": ("first_us", "duration_us"),
    "address": ("src_low", "dst_low"),
    "protocol": ("protocol",),
    "port": ("src_port", "dst_port"),
    "state": ("is_flipped",),
    "count": COLUMNS,
}
FAULT = pl.Enum([*_READ_FROM, "form"])
ETHERNET_BYTES = 14
_REPLY_TYPES = {ICMP: (0, 3, 11, 14, 16, 18), ICMPV6: (*range(128), 129)}


def bit(condition: pl.Expr, trait: int) -> pl.Expr:
    return condition.cast(pl.Int16) * trait


def tcp_outcome(progressed: pl.Expr, was_reset: pl.Expr, has_end: pl.Expr) -> pl.Expr:
    """`was_reset` by the other side; `has_end` if either side sent a FIN or a reset."""
    return (
        bit(progressed, layout.PROGRESSED)
        | bit(progressed & has_end, layout.CLOSED)
        | bit(~progressed & was_reset, layout.REFUSED)
    )


def _icmp_type_in(types: dict[int, tuple[int, ...]]) -> pl.Expr:
    return pl.any_horizontal(
        (pl.col("protocol") == protocol) & pl.col("src_port").is_in(some)
        for protocol, some in types.items()
    )


def _is_to_group() -> pl.Expr:
    """A log has no netmask: an unanswered datagram to x.x.x.255 is taken for a broadcast."""
    address = pl.col("dst_low") % 2**32
    is_unanswered_udp = (pl.col("protocol") == UDP) & (pl.col("in_packets") == 0)
    is_broadcast = (address == 2**32 - 1) | (is_unanswered_udp & (address % 256 == 255))
    is_ipv6_multicast = pl.col("dst_high").is_between(-(2**56), -1)
    return (
        pl.when(IS_IPV4).then(is_broadcast | (address // 2**28 == 14)).otherwise(is_ipv6_multicast)
    )


def as_flows(records: pl.LazyFrame) -> pl.LazyFrame:
    """`fault` names what is unreadable in a record, if anything is."""
    faults = (
        pl.when(pl.any_horizontal(pl.col(columns).is_null())).then(pl.lit(fault, FAULT))
        for fault, columns in _READ_FROM.items()
    )
    paired = {protocol: (*pairs, *pairs.values()) for protocol, pairs in ANSWERS.items()}
    other_traits = bit(pl.col("in_packets") > 0, layout.PROGRESSED) | bit(
        IS_ICMP & _icmp_type_in(_REPLY_TYPES), layout.OPENS_AS_REPLY
    )
    traits = (
        pl.when(IS_TCP).then("tcp_traits").otherwise(other_traits)
        | bit(_is_to_group(), layout.TO_GROUP)
        | layout.FROM_LOG
    )
    return (
        records.with_columns(
            pl.when("is_flipped").then(other).otherwise(own).alias(own)
            for pair in _PAIRS
            for own, other in (pair, pair[::-1])
        )
        .with_columns(
            # For a type that has a counterpart, Zeek writes that in place of the code.
            dst_port=pl.when(_icmp_type_in(paired)).then(0).otherwise("dst_port"),
            # Zeek does not count packets with a bad checksum.
            out_packets=pl.col("out_packets").clip(1),
        )
        .select("line", *COLUMNS, traits=traits, fault=pl.coalesce(faults))
    )
