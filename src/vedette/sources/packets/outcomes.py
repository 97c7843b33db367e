"""What can become of a frame. Each frame has one outcome, which is counted under its name."""

from vedette.compiler.native import kernel

COUNTERS = (
    "decoded",
    "tunnelled",
    "not_ip",
    "avtp",
    "encrypted_wifi",
    "unknown_link_type",
    "headers_cut",
    "malformed_link_header",
    "malformed_arp",
    "malformed_ip_version",
    "malformed_ip_header",
    "malformed_ip_length",
    "malformed_ipv6_extension",
    "malformed_tiny_fragment",
    "malformed_transport_header",
    "malformed_tcp_offset",
    "malformed_udp_length",
    "malformed_tunnel_header",
    "malformed_tunnel_depth",
)
(
    DECODED,
    TUNNELLED,
    NOT_IP,
    AVTP,
    ENCRYPTED_WIFI,
    UNKNOWN_LINK_TYPE,
    HEADERS_CUT,
    BAD_LINK_HEADER,
    BAD_ARP,
    BAD_IP_VERSION,
    BAD_IP_HEADER,
    BAD_IP_LENGTH,
    BAD_IPV6_EXTENSION,
    TINY_FRAGMENT,
    BAD_TRANSPORT_HEADER,
    BAD_TCP_OFFSET,
    BAD_UDP_LENGTH,
    BAD_TUNNEL_HEADER,
    TOO_DEEP,
) = range(len(COUNTERS))
FIRST_MALFORMED = BAD_LINK_HEADER


@kernel
def cut_or(fault: int, header_end: int, wire_end: int) -> int:
    """Why a header was not captured: the snap length is to blame if it fitted on the wire."""
    return HEADERS_CUT if header_end <= wire_end else fault
