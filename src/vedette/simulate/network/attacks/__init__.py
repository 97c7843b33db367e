"""The attacks of each class. Each sends its packets in a scene, and says how to label them."""

from collections.abc import Callable

from vedette.simulate.network.attacks import arp, floods, scans, sessions
from vedette.simulate.network.scene import Rule, Scene

Attack = Callable[[Scene], Rule]

# An attack that is listed twice is drawn twice as often.
ATTACKS: dict[str, tuple[Attack, ...]] = {
    scans.PORT_SCAN: (
        *(scans.syn_scan, scans.connect_scan, scans.flag_scan, scans.udp_scan) * 2,
        scans.protocol_scan,
    ),
    scans.HOST_SWEEP: (scans.tcp_sweep, scans.tcp_sweep, scans.udp_sweep, scans.ping_sweep),
    arp.ARP_SWEEP: (arp.arp_sweep,),
    floods.SYN_FLOOD: (*[floods.syn_flood] * 4, floods.segment_flood),
    floods.UDP_FLOOD: (
        *[floods.udp_flood] * 4,
        *[floods.plain_udp_flood] * 6,
        floods.protocol_flood,
    ),
    floods.ICMP_FLOOD: (floods.icmp_flood,),
    floods.REFLECTION_FLOOD: (*[floods.udp_reflection] * 4, floods.tcp_reflection),
    sessions.CONNECTION_EXHAUSTION: (sessions.connection_exhaustion,),
    sessions.PASSWORD_GUESSING: (sessions.password_guessing,),
    arp.ARP_SPOOFING: (arp.arp_spoofing,),
}
