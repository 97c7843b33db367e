"""The ICMP types that Zeek and Community ID pair up as the two directions of one flow."""

from vedette.sources.packets.layout import ICMP, ICMPV6

ANSWERS = {
    ICMP: {8: 0, 10: 9, 13: 14, 15: 16, 17: 18},
    ICMPV6: {128: 129, 130: 131, 133: 134, 135: 136, 139: 140, 144: 145},
}
COUNTERPARTS = {
    protocol: pairs | {answer: request for request, answer in pairs.items()}
    for protocol, pairs in ANSWERS.items()
}
