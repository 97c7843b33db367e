"""What an ICMP or ICMPv6 type says about its flow."""

import numpy as np

from vedette.compiler.native import kernel
from vedette.sources.packets.layout import ICMP, ICMPV6

# A request and its reply are one flow: echo, timestamp, information and address mask.
_REPLIES = {ICMP: {8: 0, 13: 14, 15: 16, 17: 18}, ICMPV6: {128: 129}}
# Zeek and Community ID also pair those of routers, neighbours, groups, nodes and home agents.
_ANSWERS = {ICMP: {10: 9}, ICMPV6: {130: 131, 133: 134, 135: 136, 139: 140, 144: 145}}
_UNREACHABLE, _TIME_EXCEEDED, _UNREACHABLE_V6, _FIRST_INFORMATIONAL_V6 = 3, 11, 1, 128
_TYPES = 256

COUNTERPARTS = {
    protocol: {one: other for pair in pairs.items() for one, other in (pair, pair[::-1])}
    for protocol in _REPLIES
    for pairs in [_REPLIES[protocol] | _ANSWERS[protocol]]
}


@kernel
def _place(protocol: int, icmp_type: int) -> int:
    """In the two tables below."""
    return (protocol == ICMPV6) * _TYPES + icmp_type % _TYPES


_REQUEST_TYPE, _HAS_COUNTERPART = np.arange(2 * _TYPES) % _TYPES, np.zeros(2 * _TYPES, bool)
for _protocol, _pairs in _REPLIES.items():
    _REQUEST_TYPE[[_place(_protocol, reply) for reply in _pairs.values()]] = [*_pairs]
    _HAS_COUNTERPART[[_place(_protocol, each) for each in COUNTERPARTS[_protocol]]] = True


@kernel
def is_icmp(protocol: int) -> bool:
    return protocol in (ICMP, ICMPV6)


@kernel
def request_type(protocol: int, icmp_type: int) -> int:
    """The type of the request that this type replies to, or else the type itself."""
    return _REQUEST_TYPE[_place(protocol, icmp_type)]


@kernel
def has_counterpart(protocol: int, icmp_type: int) -> bool:
    return is_icmp(protocol) and _HAS_COUNTERPART[_place(protocol, icmp_type)]


@kernel
def is_unreachable(protocol: int, icmp_type: int) -> bool:
    unreachable = _UNREACHABLE if protocol == ICMP else _UNREACHABLE_V6
    return is_icmp(protocol) and icmp_type == unreachable


@kernel
def is_reply_or_error(protocol: int, icmp_type: int) -> bool:
    if protocol == ICMPV6:
        is_error = icmp_type < _FIRST_INFORMATIONAL_V6
    else:
        is_error = icmp_type in (_UNREACHABLE, _TIME_EXCEEDED)
    return is_icmp(protocol) and (is_error or request_type(protocol, icmp_type) != icmp_type)
