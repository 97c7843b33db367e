"""What a port number says about a service, on any network."""

from typing import Any

import numpy as np

from vedette.compiler.native import kernel
from vedette.sources.network.layout import OPENS_AS_REPLY, OPENS_WITH_SYN
from vedette.sources.packets.layout import TCP, UDP, Record

FIRST_REGISTERED_PORT, FIRST_EPHEMERAL_PORT = 1024, 32_768
DNS_PORT = 53

LOGIN, WEB, AMPLIFIER, TERMINAL, TRACEROUTE = 1, 2, 4, 8, 16
_PORTS = {
    # FTP, SSH, Telnet, mail, LDAP, SMB, RTSP, databases, MQTT, RDP, VNC and WinRM.
    LOGIN: "21 22 23 25 110 139 143 389 445 465 554 587 993 995 1433 1521 1883 2222 2323 3306 3389"
    " 5432 5900 5901 5985 6379 8291 8883 27017",
    # Of those, the ones that people log in to, and programs seldom do many times a minute.
    TERMINAL: "21 22 23 2222 2323 3389 5900 5901",
    WEB: "80 443 8000 8008 8080 8081 8443 8888",
    # UDP services that answer a small request with much more.
    AMPLIFIER: "7 17 19 53 69 111 123 137 161 389 427 500 520 623 1194 1434 1900 3283 3478 3702"
    " 4500 5093 5351 5353 5683 10001 11211 27015 32414 33848 37810 47808",
}
_KINDS = np.zeros(1 << 16, np.uint8)
for _kind, _numbers in _PORTS.items():
    _KINDS[[*map(int, _numbers.split())]] |= _kind
_KINDS[33_434:33_535] |= TRACEROUTE


@kernel
def is_kind(port: int, kind: int) -> bool:
    return _KINDS[port & 0xFFFF] & kind != 0


@kernel
def answers_from_service(look: Record) -> bool:
    """The flow's first packet seems to come from a server, whose client's request was not seen."""
    if look.protocol == TCP:
        return look.traits & OPENS_AS_REPLY != 0
    return look.protocol == UDP and is_kind(look.src_port, AMPLIFIER)


@kernel
def rank(port: Any) -> Any:
    """The lower, the likelier a server's. It takes arrays too."""
    return 1 * (port >= FIRST_REGISTERED_PORT) + (port >= FIRST_EPHEMERAL_PORT)


@kernel
def opener_serves(look: Record) -> bool:
    has_roles = look.protocol in (TCP, UDP) and not look.traits & OPENS_WITH_SYN
    return has_roles and rank(look.src_port) < rank(look.dst_port)
