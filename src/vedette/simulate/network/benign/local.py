"""The chatter of a local network: discovery, announcements, and ARP in all its honest forms."""

from ipaddress import IPv4Address

import numpy as np

from vedette.simulate.network import tcp
from vedette.simulate.network.flows import (
    ARP_REPLY,
    ARP_REQUEST,
    NO_PORT,
    ask,
    report_error,
    start,
    who_has,
)
from vedette.simulate.network.scene import BROADCAST, Scene
from vedette.sources.packets.layout import ARP, ICMP, TCP, UDP

_SSDP, _MDNS, _LLMNR, _ROUTERS = (
    int(IPv4Address(group))
    for group in ("239.255.255.250", "224.0.0.251", "224.0.0.252", "224.0.0.22")
)
_IGMP, _OSPF, _VRRP = 2, 89, 112
_NEIGHBOUR_SOLICITATION, _NEIGHBOUR_ADVERTISEMENT, _LISTENER_REPORT = 135, 136, 143
_ANNOUNCEMENTS = (
    *((_SSDP, 1900), (_SSDP, 3702), (_MDNS, 5353), (_LLMNR, 5355)),
    *((BROADCAST, 137), (BROADCAST, 138), (BROADCAST, 67), (BROADCAST, 17500)),
)


def announcements(scene: Scene) -> None:
    """Bursts to groups, which nobody answers."""
    for _ in range(scene.pick(1, 2, 4)):
        group, port = scene.pick(*_ANNOUNCEMENTS, (BROADCAST, round(scene.spread(1024, 65_000))))
        hosts = np.append(scene.client, scene.neighbours(scene.count(1, 100)))
        count = scene.count(5, 300, 8)
        times = scene.arrivals(count, scene.spread(0.1, scene.pick(40, 2000)))
        own_port = scene.pick(port, None, None)
        flows = start(scene, UDP, times, scene.popular(hosts, count), group, port, own_port)
        flows = flows.repeated(scene.count(1, 20, count), scene.spread(1e-4, 1))
        flows.out(scene.spread(20, 500) * scene.spreads(1, scene.pick(1, 1.3, 3), len(flows)))
    reports = start(scene, scene.pick(_IGMP, _IGMP, _OSPF, _VRRP), times[:20], hosts[0], _ROUTERS)
    reports.out(scene.pick(8, 16, 44))


def name_searches(scene: Scene) -> None:
    """Windows asks the whole network for each name that DNS lacks, from a new socket every time."""
    for asker in (scene.client, *scene.neighbours(2)):
        group, port = scene.pick(*_ANNOUNCEMENTS, (_LLMNR, 5355), (_LLMNR, 5355))
        times = scene.arrivals(scene.count(20, 500, 2), scene.spread(10, 3000))
        flows = start(scene, UDP, times, asker, group, port).repeated(scene.pick(1, 2), 0.1)
        flows.out(scene.spread(20, 200) * scene.spreads(1, 1.5, len(flows)))


def discovery(scene: Scene) -> None:
    """One question to a group, unicast answers from every device, and a visit to each."""
    group, port = scene.pick(*_ANNOUNCEMENTS[:5], (_SSDP, 1900), (_SSDP, 1900))
    devices, searches = scene.neighbours(scene.count(1, 40)), scene.count(1, 12, 200)
    times = scene.arrivals(searches, scene.spread(0.05, 2))
    asked = start(scene, UDP, times, scene.client, group, port)
    asked.repeated(scene.pick(1, 3), 0.1).out(scene.spread(40, 170))
    search, device = np.divmod(np.arange(searches * len(devices)), len(devices))
    heard_s = times[search] + scene.random.random(len(search)) * scene.spread(0.005, 3)
    to_ports, from_port = asked.ends["client_port"][search], scene.pick(port, port, None)
    answers = start(scene, UDP, heard_s, devices[device], scene.client, to_ports, from_port)
    repeated = answers.repeated(scene.count(1, 10, len(answers)), scene.spread(1e-4, 0.1))
    repeated.out(scene.spreads(200, 450, len(repeated)))
    report_error(answers.some(scene.pick(0, 0, 0.5)), NO_PORT)
    first_s, port = heard_s[: len(devices)], scene.pick(80, 1400, 8008, 49152)
    who_has(start(scene, ARP, first_s, devices, scene.client))
    who_has(start(scene, ARP, first_s + 0.01, scene.client, devices).some(0.5))
    visits = start(scene, TCP, first_s + 0.02, scene.client, devices, port)
    visits = visits.repeated(scene.count(1, 30, 15 * len(devices)), scene.spread(0.005, 0.3))
    visits.ends["client_port"] = scene.ephemeral_ports(len(visits))
    tcp.close(tcp.request(visits, 0.5, largest=4000))


def neighbour_lookups(scene: Scene) -> None:
    """Hosts look for their gateway, and it for them, including some that have left."""
    hosts = scene.neighbours(scene.count(2, 200, 8))
    count, period_s = len(hosts), scene.spread(10, 90)
    gap_s = scene.spread(1e-4 if count < 30 else 0.2, max(0.2, period_s / count))
    times = scene.rounds(count, scene.count(1, 6, 4 * count), period_s, gap_s)
    asker = scene.pick(scene.gateway, scene.client, scene.server)
    flows = start(scene, ARP, times, asker, np.resize(hosts, len(times)))
    has_left = np.resize(scene.some(count, scene.pick(0, 0.1, 0.3, 8 / max(8, count))), len(times))
    who_has(flows[~has_left], broadcast=scene.chance(0.6))
    who_has(flows[has_left].repeated(scene.pick(3, 3, 6, 20), 1), answered=0)
    times = scene.random.random(len(times)) * times[-1]
    who_has(start(scene, ARP, times, flows.ends["server"], scene.gateway), answered=0.98)


def ipv6_neighbours(scene: Scene) -> None:
    """Neighbour discovery, or in an IPv4 scene the gateway's name service under load."""
    count = scene.count(5, 200, 3)
    times = scene.arrivals(count, scene.spread(0.2, 50))
    hosts = scene.popular(scene.neighbours(scene.count(1, 60)), count)
    if not scene.is_ipv6:
        ask(start(scene, UDP, times, hosts, scene.gateway, scene.pick(53, 5351, 137)), 40, 90, 0.7)
        return
    groups = _ROUTERS + hosts % 2**16
    flows = start(scene, ICMP, times, scene.gateway, scene.pick(groups, groups, hosts))
    flows.out(24, src_port=_NEIGHBOUR_SOLICITATION, dst_port=0)
    flows.at_server.back(24, src=hosts, src_port=_NEIGHBOUR_ADVERTISEMENT, dst_port=0)
    start(scene, ICMP, times, hosts, _ROUTERS).some(0.3).out(
        20, src_port=_LISTENER_REPORT, dst_port=0
    )


def _announce(scene: Scene, at_s: float, addresses: np.ndarray, owner: int, times: int) -> None:
    """Gratuitous ARP."""
    flows = start(scene, ARP, at_s + np.arange(len(addresses)) * 1e-4, addresses, addresses)
    operation = scene.pick(ARP_REQUEST, ARP_REQUEST, ARP_REPLY)
    flows.repeated(times, scene.spread(1e-3, 2)).out(src_port=operation, detail=owner, flags=True)


def address_reuse(scene: Scene) -> None:
    """DHCP gives an address to one device after another. Each probes for it, then announces it."""
    address, owners, now_s = scene.neighbours(), scene.neighbours(scene.pick(1, 2, 2, 3)), 0.0
    for owner in owners:
        at = np.array([now_s])
        start(scene, UDP, at, 0, BROADCAST, 67, 68).repeated(scene.pick(2, 4), 0.5).out(300)
        who_has(start(scene, ARP, at, scene.gateway, address).repeated(3, 1), answered=0)
        start(scene, UDP, at + 1, scene.gateway, address, 68, 67).repeated(2, 0.1).out(300)
        probes = start(scene, ARP, at + 1.2, 0, address).repeated(scene.pick(1, 3), 0.4)
        probes.out(src_port=ARP_REQUEST, detail=owner, flags=True)
        _announce(scene, now_s + 3, address, owner, scene.pick(1, 2, 3, 5))
        stay_s, count = scene.spread(15, 200), scene.count(2, 30)
        times = now_s + 3 + scene.random.random(count) * stay_s
        lookups = start(scene, ARP, times, address, scene.gateway)
        lookups.out(src_port=ARP_REQUEST, detail=owner, flags=scene.chance(0.7))
        lookups.at_server.back(src_port=ARP_REPLY)
        now_s += stay_s + scene.spread(5, 100)


def failover(scene: Scene) -> None:
    """A standby takes over shared addresses, says so loudly, and may hand them back."""
    shared = scene.neighbours(2 + scene.pick(1, 1, 2, 8))
    pair, shared = shared[:2], shared[2:]
    who_has(start(scene, ARP, np.zeros(2), pair, scene.gateway))
    turn_s = scene.spread(20, 150)
    for turn in range(scene.pick(2, 2, 3)):
        owner, at_s = pair[turn % 2], turn * turn_s
        for again_s in (0, 5):
            _announce(scene, at_s + again_s, shared, owner, scene.pick(1, 3, 5))
        _answer_for(scene, at_s, turn_s, shared, owner)


def _answer_for(
    scene: Scene, at_s: float, span_s: float, addresses: np.ndarray, owner: int
) -> None:
    count = scene.count(4, 80, 4)
    times = at_s + scene.random.random(count) * span_s
    askers = scene.popular(scene.neighbours(scene.count(1, 20)), count)
    flows = start(scene, ARP, times, askers, scene.random.choice(addresses, count))
    # A wireless sensor may hear only the answers.
    flows.some(0.5 if scene.chance(0.1) else 1).out(src_port=ARP_REQUEST, flags=True)
    flows.at_server.back(src_port=ARP_REPLY, detail=owner)


def proxy_arp(scene: Scene) -> None:
    """A router or a wireless bridge answers for other hosts, at times beside their own answers."""
    addresses, span_s = scene.neighbours(scene.count(2, 60)), scene.spread(10, 300)
    who_has(start(scene, ARP, np.zeros(1), scene.gateway, addresses[:1]), answered=0)
    _answer_for(scene, 0, span_s, addresses, scene.gateway)
    if scene.chance(0.3):
        _answer_for(scene, 0, span_s, addresses, int(scene.neighbours()[0]))


def two_interfaces(scene: Scene) -> None:
    """Linux answers a broadcast on each, so a host on both cable and wireless answers twice."""
    host, other_card = scene.neighbours(2)
    count = scene.count(3, 40)
    askers = scene.popular(np.append(scene.gateway, scene.neighbours(scene.count(1, 8))), count)
    flows = start(scene, ARP, scene.arrivals(count, scene.spread(0.005, 0.1)), askers, host)
    who_has(flows)
    flows.at_server.after(scene.spread(1e-5, 0.2)).back(src_port=ARP_REPLY, detail=other_card)


def arp_beacon(scene: Scene) -> None:
    """Some devices announce themselves, or check on the gateway, every few seconds."""
    device, count = scene.neighbours()[0], scene.count(5, 100)
    times = np.arange(count) * scene.spread(0.5, 30)
    flows = start(scene, ARP, times, device, scene.pick(device, scene.gateway))
    if flows.ends["server"][0] == device or scene.chance(0.1):
        flows.out(src_port=scene.pick(ARP_REQUEST, ARP_REPLY), flags=scene.chance(0.7))
    else:
        who_has(flows, answered=scene.pick(1, 1, 0))
