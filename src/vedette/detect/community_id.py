"""Community ID, version 1: a name for a flow that Zeek, Suricata and others also compute.

The specification is at https://github.com/corelight/community-id-spec.
"""

import base64
import hashlib
import ipaddress
import struct
from functools import lru_cache

from vedette.sources.icmp import COUNTERPARTS
from vedette.sources.packets.layout import ARP
from vedette.sources.places import PORT_PROTOCOLS

_SEED = bytes(2)


@lru_cache(4096)
def community_id(
    protocol: int, src_ip: str, src_port: int | None, dst_ip: str, dst_port: int | None
) -> str | None:
    """For ICMP the ports are the type and the code. None if the flow has no such name."""
    source, destination = (ipaddress.ip_address(text).packed for text in (src_ip, dst_ip))
    if protocol == ARP or len(source) != len(destination):
        return None
    ends, is_two_way = [(source, b""), (destination, b"")], True
    if protocol in PORT_PROTOCOLS or protocol in COUNTERPARTS:
        if src_port is None or dst_port is None:
            return None
        if protocol in COUNTERPARTS:
            is_two_way = src_port in COUNTERPARTS[protocol]
            dst_port = COUNTERPARTS[protocol].get(src_port, dst_port)
        ends = [(source, struct.pack(">H", src_port)), (destination, struct.pack(">H", dst_port))]
    addresses, ports = zip(*sorted(ends) if is_two_way else ends, strict=True)
    hashed = b"".join([_SEED, *addresses, bytes([protocol, 0]), *ports])
    return "1:" + base64.b64encode(hashlib.sha1(hashed, usedforsecurity=False).digest()).decode()
