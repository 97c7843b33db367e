"""Traffic that is made like an attack, yet is too little to be one or is only an echo of one.

Without it, a model would learn to raise the alarm at the first refused connection.
"""

import numpy as np

from vedette.graph import Array
from vedette.simulate.network.attacks import ATTACKS, Attack, arp, floods, scans, sessions
from vedette.simulate.network.flows import Flows, start
from vedette.simulate.network.scene import BROADCAST, INTERNET, Scene
from vedette.simulate.network.vantage import garbled
from vedette.sources.packets.layout import ARP, ICMP, TCP, UDP

_MOST_HARMLESS_FLOWS = {
    scans.PORT_SCAN: 6,
    scans.HOST_SWEEP: 70,
    arp.ARP_SWEEP: 40,
    floods.SYN_FLOOD: 110,
    floods.UDP_FLOOD: 130,
    floods.ICMP_FLOOD: 100,
    floods.REFLECTION_FLOOD: 100,
    sessions.CONNECTION_EXHAUSTION: 80,
    sessions.PASSWORD_GUESSING: 10,
}
_MOST_HARMLESS_PACKETS = 400  # of a flood from a few sockets
_ECHOING = (*ATTACKS[floods.SYN_FLOOD], scans.syn_scan, scans.flag_scan, scans.udp_scan)


def _elsewhere(scene: Scene, attack: Attack, budget: int) -> Array:
    """Between hosts of its own, so that no label of this scene covers it."""
    other = Scene(scene.random, budget, scene.is_ipv6)
    attack(other)
    return other.take()


def cut_short(scene: Scene, label: str, packets: Array) -> Array:
    """As much of the start of an attack as is harmless."""
    most = _MOST_HARMLESS_FLOWS.get(label, 0)
    count = round(most * scene.random.uniform(0.75, 1))
    packets = packets[np.argsort(packets["time_s"], kind="stable")]
    flow = np.where(packets["protocol"] == ARP, packets["src"] ^ packets["dst"], packets["detail"])
    firsts = np.sort(np.unique(flow, return_index=True)[1])
    if len(firsts) < count:
        return packets[:_MOST_HARMLESS_PACKETS]
    return packets[np.isin(flow, flow[firsts[:count]])]


def backscatter(scene: Scene) -> None:
    """A victim's replies, where the sensor missed the attack itself or cannot match them to it."""
    packets = _elsewhere(scene, scene.pick(*_ECHOING), scene.budget // 4)
    replies = packets[packets["is_reply"] & scene.some(len(packets), scene.spread(0.03, 1))]
    scene.replay(garbled(scene, replies, scene.pick(0, 0.5, 1)))


def oddities(scene: Scene) -> None:
    """A few packets of any shape, as broken stacks and private protocols send."""
    count = scene.count(20, 120)
    hosts = scene.popular(np.append(scene.neighbours(count), scene.client), count)
    others = np.where(scene.some(count, 0.1), BROADCAST, scene.hosts(INTERNET, count))
    known_ports = scene.random.choice((0, 21, 22, 23, 53, 80, 123, 161, 443, 445, 1900), (2, count))
    any_ports = scene.spreads(1, 65_535, (2, count)), scene.random.integers(65_536, size=(2, count))
    ports = np.choose(scene.random.integers(3, size=(2, count)), (known_ports, *any_ports))
    flows = start(scene, TCP, scene.arrivals(count, 1), hosts, others, *ports)
    protocols = scene.random.choice((TCP, TCP, TCP, UDP, UDP, ICMP, scene.pick(2, 50, 103)), count)
    for send in (Flows.out, Flows.back)[: scene.pick(1, 2)]:
        times = np.rint(scene.spreads(0.4, scene.spread(2, 40), count)).astype(int)
        flows = flows.at_server
        send(
            flows.repeated(times, scene.spreads(1e-4, 10, count)),
            np.repeat(scene.spreads(1, 1450, count) * scene.some(count, 0.6), times),
            protocol=np.repeat(protocols, times),
            flags=np.repeat(scene.random.integers(64, size=count), times),
        )
