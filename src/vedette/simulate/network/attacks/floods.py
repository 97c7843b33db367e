"""Floods, as hping3, Mirai and reflectors make them."""

from dataclasses import replace

import numpy as np

from vedette.graph import Array
from vedette.simulate.network import tcp
from vedette.simulate.network.flows import (
    BARE_PROTOCOLS,
    NO_PORT,
    TIME_EXCEEDED,
    UNREACHABLE,
    Flows,
    ping,
    rate_limited,
    report_error,
    start,
)
from vedette.simulate.network.scene import HOSTILE, INTERNET, Rule, Scene, Values
from vedette.simulate.network.tcp import CWR, ECE
from vedette.sources.network.layout import ACK, FIN, PSH, RST, SYN
from vedette.sources.packets.layout import ICMP, TCP, UDP

SYN_FLOOD, UDP_FLOOD, ICMP_FLOOD = "SYN flood", "UDP flood", "ICMP flood"
REFLECTION_FLOOD = "reflection flood"
_FASTEST_PER_S = 300_000
_TARGET_PORTS = (0, 80, 80, 443, 443, 22, 23, 53, 554, 1883, 8080, 3074, 25565, 27015)
# The service's port, and the least and most bytes in its answers.
_AMPLIFIERS = (
    *((53, 500, 4000), (53, 1200, 4000), (123, 440, 440), (123, 48, 468), (161, 40, 1500)),
    *((389, 1400, 3200), (1900, 250, 400), (11211, 1400, 1400), (19, 200, 3000), (17, 60, 500)),
    *((111, 100, 1200), (137, 150, 400), (500, 40, 400), (4500, 40, 400), (520, 24, 504)),
    *((69, 20, 516), (1434, 100, 700), (3283, 32, 1030), (3702, 600, 3000), (5353, 80, 1400)),
    *((5683, 100, 1200), (47808, 20, 1400), (27015, 100, 1300), (37810, 500, 900), (3478, 60, 120)),
)


def _target_port(scene: Scene) -> int:
    return scene.pick(scene.pick(*_TARGET_PORTS), round(scene.spread(1, 65_535)))


def _any_ports(scene: Scene, count: int) -> Array:
    return scene.pick(scene.ephemeral_ports(count), scene.random.integers(1, 65_536, count))


def _flood(
    scene: Scene, label: str, protocol: int, port: Values, times: Array, fixed_port: float
) -> tuple[Flows, Rule]:
    """From one host, from a botnet, or from a forged address each time."""
    count, origin = len(times), scene.pick("one", "one", "botnet", "forged", "forged")
    one_port = port if isinstance(port, int) else None
    if origin == "one":
        victim = scene.server if scene.chance(0.75) else int(scene.hosts(INTERNET)[0])
        sources = np.full(count, scene.intruder)
        rule = Rule(label, scene.intruder, victim, protocol, one_port)
    else:
        victim = scene.pick(scene.server, scene.server, scene.client)
        sources = scene.botnet(scene.count(3, 200) if origin == "botnet" else 2**17, count)
        rule = Rule(label, HOSTILE, victim, protocol, one_port)
    from_ports = _any_ports(scene, count)
    if scene.chance(fixed_port):
        from_ports = 1024 + (from_ports[0] + sources * scene.pick(0, 7919)) % 64_000
    return start(scene, protocol, times, sources, victim, port, from_ports), rule


def _times(scene: Scene, slowest_per_s: float, packets_each: float = 2) -> Array:
    count = scene.count(400, 4000, packets_each)
    return scene.arrivals(count, scene.spread(slowest_per_s, _FASTEST_PER_S))


def syn_flood(scene: Scene) -> Rule:
    port = scene.door if scene.chance(0.6) else _target_port(scene)
    flows, rule = _flood(scene, SYN_FLOOD, TCP, port, _times(scene, 30), 0.15)
    flags, option_bytes = scene.pick(*[SYN] * 6, SYN | ECE | CWR), scene.pick(0, 0, 4, 12, 20, 20)
    flows.out(scene.pick(0, 0, 0, 0, 120, 900), flags=flags, option_bytes=option_bytes)
    # A victim that is overwhelmed answers only a part.
    answered = flows.some(scene.pick(0, 1, 1, scene.random.random()))
    if scene.chance(0.35):
        tcp.reset(answered)
    elif rule.src == scene.intruder and scene.chance(0.6):
        tcp.syn_ack(answered).out(flags=RST, option_bytes=0)  # its own stack never asked
    else:
        tcp.syn_ack(tcp.backing_off(answered, scene.pick(1, 1, 2, 3)))
    return rule


def segment_flood(scene: Scene) -> Rule:
    """ACKs and other segments of no connection, which count as a kind of SYN flood."""
    flows, rule = _flood(scene, SYN_FLOOD, TCP, _target_port(scene), _times(scene, 300), 0)
    flags = scene.pick(ACK, ACK, ACK, PSH | ACK, RST, FIN, SYN | FIN)
    flows.out(scene.pick(0, 0, 32, 512, 1400), flags=flags, option_bytes=0)
    tcp.reset(flows.some(scene.pick(0, 0, 1, scene.random.random()) * (flags != RST)), RST)
    return rule


def udp_flood(scene: Scene) -> Rule:
    times = _times(scene, 100)
    port = scene.pick_values(_target_port(scene), scene.random.integers(1, 65_536, len(times)))
    flows, rule = _flood(scene, UDP_FLOOD, UDP, port, times, 0.1)
    size = scene.pick(512, 1024, scene.spread(16, 1472), scene.spread(16, 4500))
    sizes = scene.pick_values(size, size, size, scene.random.uniform(size / 4, size, len(times)))
    if isinstance(port, int):
        flows.out(0 if scene.chance(0.25) else sizes)
    else:  # empty datagrams to every port are a scan, however fast
        flows.out(np.maximum(sizes, 200))
    report_error(rate_limited(flows.some(scene.pick(0, 1))), NO_PORT)
    return rule


def plain_udp_flood(scene: Scene) -> Rule:
    """A flow for each of a few sockets. Only its pace tells it from a stream of video."""
    port, size = _target_port(scene), scene.pick(0, 32, 512, 1024, round(scene.spread(1, 1472)))
    slowest_per_s = 500 + 4 * size
    per_s = scene.spread(slowest_per_s, scene.pick(4 * slowest_per_s, 100_000))
    times = scene.arrivals(scene.count(1500, 30_000), per_s)
    sockets = np.zeros(scene.pick(1, 1, 1, 2, 4, 10))
    opened = start(scene, UDP, sockets, scene.intruder, scene.server, port)
    flows = opened[np.arange(len(times)) % len(sockets)].after(times)
    flows.out(size)
    report_error(rate_limited(flows.some(scene.pick(0, 0.1))), NO_PORT)
    return Rule(UDP_FLOOD, scene.intruder, scene.server, UDP, port)


def protocol_flood(scene: Scene) -> Rule:
    """Packets of random IP protocols, which count as a kind of UDP flood."""
    flows, rule = _flood(scene, UDP_FLOOD, 0, 0, _times(scene, 300), 0)
    flows.out(scene.spread(40, 1400), protocol=scene.random.choice(BARE_PROTOCOLS, len(flows)))
    return replace(rule, protocol=None, port=None)


def icmp_flood(scene: Scene) -> Rule:
    size = scene.pick(0, 0, 56, 56, 1000, 1472, round(scene.spread(8, 6000)))
    per_s = scene.spread(100, scene.pick(2000, _FASTEST_PER_S))
    times = scene.arrivals(scene.count(1100, 4000, 2 + size / 700), per_s)
    flows, rule = _flood(scene, ICMP_FLOOD, ICMP, 0, times, 0)
    ping(flows, size, answered=scene.pick(0, 1, scene.random.random()))
    return rule


def _reflected(scene: Scene, protocol: int, service_port: Values, times: Array) -> Flows:
    count = len(times)
    reflectors = scene.botnet(round(count * scene.spread(0.005, 10)) + 8, count)
    few_ports = scene.popular(_any_ports(scene, 4), count)
    ports = scene.pick_values(_target_port(scene), few_ports, _any_ports(scene, count))
    victim = scene.pick(scene.server, scene.client)
    return start(scene, protocol, times, reflectors, victim, ports, service_port)


def udp_reflection(scene: Scene) -> Rule:
    times = _times(scene, 100, 3)
    services = np.array([scene.pick(*_AMPLIFIERS) for _ in range(scene.pick(1, 1, 1, 3))])
    ports, least, most = scene.popular(services, len(times)).T
    # Some reflectors sit behind NAT, and answer from another port.
    moved = scene.some(len(times), scene.pick(0, 0.02, 0.2))
    flows = _reflected(scene, UDP, np.where(moved, _any_ports(scene, len(times)), ports), times)
    shares = scene.pick(scene.random.random(len(times)), scene.random.random())
    answers = scene.pick(1, 1, 1, 2, 6)
    sizes = np.repeat(least * (most / least) ** shares, answers)
    flows.repeated(answers, scene.spread(1e-5, 1e-3)).out(sizes)
    report_error(rate_limited(flows.some(scene.pick(0, 1))), NO_PORT)
    # Forged requests that found no service bring errors instead.
    for kind, code in ((UNREACHABLE, NO_PORT), (TIME_EXCEEDED, 0)):
        failed = flows.some(scene.pick(0, 0.01, 0.1))
        routers = scene.hosts(HOSTILE, len(failed))
        failed.out(70, src=routers, protocol=ICMP, src_port=kind, dst_port=code)
    return Rule(REFLECTION_FLOOD, HOSTILE, int(flows.ends["server"][0]), UDP)


def tcp_reflection(scene: Scene) -> Rule:
    """Servers answer forged SYNs, and repeat themselves until they are reset."""
    times = _times(scene, 200, 3)
    ports = scene.popular(scene.random.choice((80, 443, 22, 21, 179, 7547), 2), len(times))
    flows = _reflected(scene, TCP, ports, times)
    closed, listening = flows.split(scene.pick(0, 0.05, 0.3))
    closed.out(flags=RST | ACK, option_bytes=0)
    is_reset = scene.chance(0.3)
    tries = 1 if is_reset else scene.pick(1, 2, 4)
    tcp.backing_off(listening, tries).out(flags=SYN | ACK, option_bytes=scene.pick(4, 4, 12, 20))
    tcp.reset(listening.some(is_reset), RST)
    return Rule(REFLECTION_FLOOD, HOSTILE, int(flows.ends["server"][0]), TCP)
