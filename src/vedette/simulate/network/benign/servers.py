"""Busy servers, whose counts of flows and peers rival those of floods and sweeps."""

import numpy as np

from vedette.graph import Array
from vedette.simulate.network import tcp
from vedette.simulate.network.flows import ask, look_up, ping, start
from vedette.simulate.network.scene import INTERNET, Scene
from vedette.sources.network.layout import ACK, RST, SYN
from vedette.sources.packets.layout import ICMP, TCP, UDP

_WEB_PORTS = (80, 443, 443, 8080, 8443)
_BACK_END_PORTS = (80, 443, 8080, 3128, 3306, 5432, 6379, 9200, 11211, 389, 445, 88)


def _visitors(scene: Scene, count: int) -> Array:
    return scene.popular(scene.peers(1 + round(count * scene.spread(0.05, 5))), count)


def _any_service(scene: Scene, usual: tuple[int, ...]) -> int:
    return scene.pick(*usual, *map(int, scene.spreads(100, 60_000, 2)))


def web_server(scene: Scene) -> None:
    count, port = scene.count(50, 4000, 14), _any_service(scene, (*_WEB_PORTS, 25, 993))
    times = scene.arrivals(count, scene.spread(2, 5000))
    flows = start(scene, TCP, times, _visitors(scene, count), scene.server, port)
    gone, flows = flows.split(scene.spread(0.002, 0.08))
    tcp.syn(gone)
    tcp.syn_ack(tcp.backing_off(gone, 3))
    done = tcp.request(flows, scene.spread(0.05, 1), encrypted=port % 1000 == 443, largest=3000)
    tcp.close(done.after(scene.spread(0.001, 60)), by_server=0.5)


def back_end(scene: Scene) -> None:
    """A proxy or an application that connects anew for each request."""
    count, port = scene.count(30, 4000, 12), _any_service(scene, _BACK_END_PORTS)
    others = scene.popular(scene.peers(scene.pick(1, 1, 2, 5)), count)
    client, server = scene.ends(others)
    per_s = scene.spread(1, 3000)
    flows = start(scene, TCP, scene.arrivals(count, per_s), client, server, port)
    if scene.chance(0.25):
        script = tcp.vary(flows, (-78, 150, -11, 60, -600, 5), scene.spread(0.01, 0.5))
        done = tcp.talk(tcp.connect(flows), script)
    else:
        done = tcp.request(flows, scene.spread(0.01, 1), encrypted=port == 443, largest=3000)
    tcp.close(done.after(scene.spread(1e-4, min(5, 30 / per_s))), by_server=0.5)


def connection_pool(scene: Scene) -> None:
    """Dozens of connections opened at once and kept, or hundreds for a load balancer."""
    count = scene.count(5, scene.pick(64, 64, 500), 20)
    port = _any_service(scene, (*_BACK_END_PORTS, 1883))
    times = scene.arrivals(count, scene.spread(5, 3000))
    flows = start(scene, TCP, times, scene.peers()[0], scene.server, port)
    flows = tcp.request(flows, 0.1, encrypted=scene.chance(0.3), largest=2000)
    script = tcp.vary(flows, (80, -400) * 3, 1)
    tcp.talk(flows, script, scene.spreads(0.05, 30, script.shape))


def broker(scene: Scene) -> None:
    """Devices that all come back at once after a restart, and then stay connected."""
    count, port = scene.count(10, 2000, 14), scene.pick(1883, 1883, 8883, 443, 5222)
    times = scene.arrivals(count, scene.spread(1, 2000))
    flows = tcp.connect(start(scene, TCP, times, scene.peers(count), scene.server, port))
    flows = tcp.talk(flows, tcp.vary(flows, (35, -4) if port == 1883 else (300, -2500, 150), 0.1))
    messages = (scene.spread(2, 200), -scene.pick(0, 2, 4)) * scene.count(1, 30, 4 * count)
    tcp.talk(flows, tcp.vary(flows, messages, 0.1), scene.spread(0.2, 30))


def open_connections(scene: Scene) -> None:
    """Connections that were made before the capture began."""
    count, port = scene.count(10, 1500, 10), _any_service(scene, (*_BACK_END_PORTS, 22, 1883))
    others = scene.popular(scene.peers(scene.count(max(1, count // 60), 2 * count)), count)
    client, server = scene.ends(others)
    period_s = scene.spread(max(0.02, count / 3000), 45)
    flows = start(scene, TCP, scene.random.random(count) * period_s, client, server, port)
    idle, busy = flows.split(scene.pick(0, 0.3, 1))
    probes = idle.repeated(2, max(10, period_s))
    probes.out(scene.pick(0, 1), flags=ACK)
    probes.at_server.back(flags=ACK)
    script = tcp.vary(busy, (scene.spread(2, 600), -scene.spread(2, 3000)) * 3, 0.5)
    script[:, 0] *= scene.some(len(busy), 0.5)
    tcp.close(tcp.talk(busy, script, period_s / 2).some(scene.random.random()))


def resolver(scene: Scene) -> None:
    """Answers its clients, and asks name servers all over the world."""
    count, per_s = scene.count(50, 4000, 5), scene.spread(2, 3000)
    clients = scene.popular(scene.peers(scene.count(1, 400)), count)
    look_up(scene, scene.arrivals(count, per_s), clients, scene.server, scene.pick(1, 0.99, 0.9))
    count = 1 + round(count * scene.spread(0.1, 1))
    upstream = scene.popular(scene.hosts(INTERNET, scene.pick(2, count // 3 + 1, count)), count)
    times = scene.arrivals(count, min(per_s, 200))
    flows = start(scene, UDP, times, scene.server, upstream, 53)
    sizes = scene.random.integers(35, 80, count)
    ask(flows, sizes, sizes + scene.random.lognormal(5, 0.9, count), scene.random.uniform(0.85, 1))


def datagram_server(scene: Scene) -> None:
    """Time, names, STUN, RADIUS or a game, for the public."""
    count, port = scene.count(50, 4000, 3), _any_service(scene, (123, 123, 53, 3478, 1812, 500))
    ports = scene.ephemeral_ports(count)
    ports = np.where(scene.some(count, scene.random.random() * (port in (123, 500))), port, ports)
    times = scene.arrivals(count, scene.spread(2, 5000))
    flows = start(scene, UDP, times, _visitors(scene, count), scene.server, port, ports)
    size = 48 if port == 123 else scene.spread(20, 300) * scene.spreads(0.7, 1.4, count)
    ask(
        flows, size, size * (1 if port == 123 else scene.spread(1, 4)), scene.random.uniform(0.9, 1)
    )


def ping_target(scene: Scene) -> None:
    """Every device checks that it is online by pinging the same well-known host."""
    count = scene.count(30, 1000, 4)
    times = scene.arrivals(count, scene.spread(1, 30))
    flows = start(scene, ICMP, times, _visitors(scene, count), scene.server)
    size = scene.pick(0, 32, 56, 56)
    ping(flows.repeated(scene.pick(1, 1, 4), 1), size, answered=scene.pick(1, 1, 0.9, 0))


def collector(scene: Scene) -> None:
    """Syslog, statistics and flow records, which are never answered."""
    count, port = scene.count(30, 4000), _any_service(scene, (514, 514, 162, 2055, 6343, 8125))
    senders = scene.peers(scene.count(1, 200))
    ports = scene.pick(scene.ephemeral_ports(len(senders)), np.full(len(senders), port))
    who, is_new_socket = scene.popular(np.arange(len(senders)), count), scene.chance(0.2)
    times = scene.arrivals(count, scene.spread(0.5, 25 if is_new_socket else 500))
    from_ports = None if is_new_socket else ports[who]
    flows = start(scene, UDP, times, senders[who], scene.server, port, from_ports)
    flows.out(np.minimum(scene.spread(40, 1200) * scene.spreads(0.5, 2, count), 1450))


def mail_relay(scene: Scene) -> None:
    count = scene.count(10, 400, 25)
    times, others = scene.arrivals(count, scene.spread(0.2, 30)), _visitors(scene, count)
    client, server = scene.ends(others)
    lost, flows = start(scene, TCP, times, client, server, 25).split(scene.spread(0.01, 0.25))
    tcp.unanswered(lost)
    script = tcp.vary(flows, (-60, 25, -180, 40, -14, 40, -14, 6, -37, 3000, -40, 6, -15), 0.4)
    tcp.close(tcp.talk(tcp.connect(flows), script, scene.spread(0.001, 0.2)))


def background_radiation(scene: Scene) -> None:
    """The stray probes and backscatter that every public address gets all day."""
    count, target = scene.count(10, 500, 3), scene.pick(scene.client, scene.server)
    times = scene.arrivals(count, scene.spread(0.03, 5))
    sources = scene.popular(scene.hosts(INTERNET, 2 * count), count)
    ports = np.append(scene.random.permutation(_BACK_END_PORTS), scene.spreads(20, 65_535, 60))
    flows = start(scene, TCP, times, sources, target, scene.popular(ports, count))
    probes = flows.some(0.7)
    probes.out(flags=SYN, option_bytes=scene.pick(0, 4, 20))
    tcp.reset(probes.some(scene.pick(0, 1)))
    flows.some(0.1).after(1).back(flags=scene.pick(SYN | ACK, RST | ACK, RST, ACK))
    other = flows.some(0.15)
    where = other.time_s, other.ends["client"], target, other.ends["server_port"]
    start(scene, UDP, *where).out(scene.spreads(1, 450, len(other)))
    ping(start(scene, ICMP, *where), 16, answered=scene.pick(0, 1))
