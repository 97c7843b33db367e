"""What people and their gadgets do on the internet, on good days and bad."""

import numpy as np

from vedette.graph import Array
from vedette.simulate.network import tcp
from vedette.simulate.network.flows import (
    ECHO,
    NO_HOST,
    NO_PORT,
    TIME_EXCEEDED,
    Flows,
    ask,
    look_up,
    ping,
    report_error,
    start,
)
from vedette.simulate.network.scene import INTERNET, Scene
from vedette.sources.packets.layout import ICMP, TCP, UDP

_CLOUD_PORTS = (443, 443, 80, 8883, 1883, 5222, 5228, 993, 8080, 8443)
_FIRST_TRACEROUTE_PORT = 33_434


def _visits(scene: Scene, times: Array, sites: Array) -> None:
    look_up(scene, times[scene.some(len(times), 0.6)], scene.client, scene.gateway, 0.99)
    quic, web = start(scene, TCP, times + 0.02, scene.client, sites, 443).split(scene.pick(0, 0.3))
    quic = start(scene, UDP, quic.time_s, scene.client, quic.ends["server"], 443)
    quic = quic.repeated(scene.random.integers(2, 8, len(quic)), 0.02)
    ask(quic, scene.spreads(40, 1350, len(quic)), 1250, answered=scene.pick(0, 1, 1, 1, 1))
    # Advertisements are blocked, and browsers open connections that they never use.
    blocked, web = web.split(scene.pick(0, 0.01, 0.05, 0.2))
    scene.pick(tcp.refused, tcp.unanswered)(blocked)
    spare, web = web.split(scene.spread(0.01, 0.3))
    tcp.close(tcp.connect(spare).after(scene.spread(0.01, 30)))
    plain, encrypted = web.split(scene.pick(0.02, 0.2, 0.9))
    plain.ends["server_port"] = 80
    for flows in (plain, encrypted):
        done = tcp.request(flows, 0.9, encrypted=flows is encrypted, largest=5000)
        tcp.close(done.some(0.9).after(scene.spread(0.01, 60) * scene.spreads(0.3, 3, 1)))


def browsing(scene: Scene) -> None:
    """Pages, each of which opens many connections at once."""
    count = scene.count(8, 300, 25)
    pages = scene.arrivals(1 + count // scene.count(6, 80), scene.spread(0.02, 0.5))
    times = scene.random.choice(pages, count) + scene.random.exponential(
        scene.spread(0.05, 2), count
    )
    sites = scene.hosts(INTERNET, 1 + round(count * scene.spread(0.05, 1)))
    _visits(scene, np.sort(times), scene.popular(sites, count))


def shared_address(scene: Scene) -> None:
    """An office behind NAT or a proxy, or a crawler."""
    count = scene.count(60, 3000, 25)
    sites = scene.hosts(INTERNET, round(count * scene.spread(0.1, 4)))
    _visits(scene, scene.arrivals(count, scene.spread(3, 1000)), scene.popular(sites, count))


def gadget(scene: Scene) -> None:
    """A device that sets its clock, checks that it is online, and calls home."""
    device = scene.pick(scene.client, scene.server, int(scene.neighbours()[0]))
    count, online = scene.count(2, 40, 25), scene.pick(1, 1, 1, 0.5, 0)
    times = scene.arrivals(count, scene.spread(0.02, 3))
    homes = scene.popular(scene.hosts(INTERNET, scene.count(1, 8)), count)
    ports = scene.popular(np.append(scene.pick(*_CLOUD_PORTS), scene.spreads(80, 60_000, 3)), count)
    look_up(scene, times, device, scene.gateway, online)
    reached, lost = start(scene, TCP, times + 0.05, device, homes, ports).split(online)
    done = tcp.request(reached, scene.pick(0, 0.5), encrypted=scene.chance(0.5))
    tcp.close(tcp.talk(done, [30, -30] * scene.pick(1, 4), scene.spread(0.01, 30)))
    scene.pick(tcp.refused, tcp.unanswered)(lost)
    clocks = scene.hosts(INTERNET, scene.count(1, 16))
    asked = scene.rounds(len(clocks), scene.pick(1, 4), 2, scene.spread(1e-4, 0.3))
    servers = np.resize(clocks, len(asked))
    ask(start(scene, UDP, asked, device, servers, 123, scene.pick(123, None)), 48, 48, online)
    ping(start(scene, ICMP, times, device, scene.pick_values(scene.gateway, homes)), 56, online)


def hole_punching(scene: Scene) -> None:
    """Cameras and calls try a few ports of a few peers, and most lead nowhere."""
    peers, ports = scene.peers(scene.count(1, 8)), scene.count(1, 8)
    first = round(scene.spread(3000, 60_000))
    tried = scene.pick(first + np.arange(ports), scene.spreads(80, 65_000, ports))
    times = scene.arrivals(len(peers) * ports, scene.spread(1, 2000))
    own_port = scene.pick(None, first + 77)
    where = np.repeat(peers, ports), np.tile(tried, len(peers))
    if ports <= 5 and scene.chance(0.4):
        reached, lost = start(scene, TCP, times, scene.client, *where).split(0.3)
        tcp.close(tcp.request(reached, 0.3))
        scene.pick(tcp.refused, tcp.unanswered)(lost)
        return
    flows = start(scene, UDP, times, scene.client, *where, own_port)
    reached, lost = flows.split(scene.random.random() / 2)
    size, tries, gap_s = scene.spread(4, 200), scene.count(1, 12), scene.spread(0.02, 20)
    ask(reached.repeated(tries, gap_s), size, size + 12)
    lost.repeated(tries, gap_s).out(size)
    report_error(lost.some(scene.pick(0, 1)), NO_PORT)


def _failing(flows: Flows) -> None:
    scene = flows.scene
    scene.pick(tcp.refused, tcp.unanswered)(flows)
    report_error(flows.some(scene.pick(0, 0, 1)), NO_HOST, src=scene.gateway)


def outage(scene: Scene) -> None:
    """The uplink is down, and every program keeps trying its own few servers."""
    count = scene.count(10, 300, 6)
    times = scene.arrivals(count, scene.spread(0.2, 15))
    sites = scene.popular(scene.hosts(INTERNET, scene.count(2, 40)), count)
    ports = np.array((443,) * 12 + _CLOUD_PORTS)[sites % 22]
    _failing(start(scene, TCP, times, scene.client, sites, ports))
    resolver = scene.pick(scene.gateway, int(sites[0]))
    look_up(scene, scene.arrivals(count, scene.spread(0.5, 40)), scene.client, resolver, 0)


def fallback_list(scene: Scene) -> None:
    """A device that is cut off goes through its maker's servers one by one, again and again."""
    servers, port = scene.hosts(INTERNET, scene.count(10, 80)), scene.pick(*_CLOUD_PORTS, 53, 123)
    count = len(servers) * scene.pick(1, 1, 2, 4)
    times, protocol = scene.arrivals(count, scene.spread(0.2, 5)), scene.pick(TCP, TCP, UDP, ICMP)
    flows = start(scene, protocol, times, scene.client, np.resize(servers, count), port)
    if protocol == TCP:
        _failing(flows)
    elif protocol == UDP:
        flows.repeated(scene.pick(1, 3), 1).out(scene.spread(16, 200))
    else:
        ping(flows.repeated(scene.pick(1, 3), 1), 56, answered=0)


def retry_storm(scene: Scene) -> None:
    """A service is down. One client retries in a tight loop, or all its clients now and then."""
    count, port = scene.count(10, 400, 4), scene.pick(*_CLOUD_PORTS, 22, 445, 502, 3306, 6379)
    clients = scene.peers(scene.pick(1, 1, scene.count(2, 80)))
    times = scene.arrivals(count, scene.spread(0.1, 10 if len(clients) == 1 else 15))
    _failing(start(scene, TCP, times, np.resize(clients, count), scene.server, port))


def file_sharing(scene: Scene) -> None:
    """BitTorrent: many peers on ports of their own, in both directions, half of them gone."""
    count, own_port = scene.count(40, 1500, 12), round(scene.spread(6881, 60_000))
    alive, usual = scene.random.uniform(0.2, 0.8), scene.random.uniform(0.02, 0.3)

    def swarm(protocol: int, from_port: int | None) -> Flows:
        ports = scene.random.integers(1024, 65_536, count)
        ports = np.where(scene.some(count, usual), scene.random.choice((6881, 51413), count), ports)
        times, peers = scene.arrivals(count, scene.spread(1, 150)), scene.hosts(INTERNET, count)
        return start(scene, protocol, times, scene.client, peers, ports, from_port)

    ask(swarm(UDP, own_port), scene.spreads(20, 150, count), scene.spreads(50, 450, count), alive)
    reached, lost = swarm(TCP, None).some(scene.spread(0.1, 1)).split(alive / 2)
    done = tcp.talk(tcp.connect(reached), tcp.vary(reached, (68, -300, 17, -3000), 0.8), 0.1)
    tcp.close(done.after(scene.spread(1, 60)))
    closed, gone = lost.split(0.3)
    tcp.refused(closed)
    tcp.unanswered(gone)
    # Peers go on calling after the program has quit.
    is_running, callers = scene.chance(0.7), swarm(UDP, None).ends
    times = scene.arrivals(count, scene.spread(0.5, 60 if is_running else 15))
    calls = start(
        scene, UDP, times, callers["server"], scene.client, own_port, callers["server_port"]
    )
    ask(calls, scene.spreads(20, 150, count), 300, answered=is_running)


def traceroute(scene: Scene) -> None:
    hops, tries, target = scene.count(6, 30), scene.pick(1, 3, 3), scene.hosts(INTERNET)[0]
    count, protocol = hops * tries, scene.pick(UDP, UDP, UDP, ICMP)
    times = scene.rounds(count, scene.pick(1, 1, 3), scene.spread(5, 60), scene.spread(1e-4, 0.5))
    ports = _FIRST_TRACEROUTE_PORT + np.arange(len(times)) % count
    own_port = scene.pick(None, round(scene.spread(33_000, 60_000)))
    probes = start(scene, protocol, times, scene.client, target, ports, own_port)
    size = scene.pick(12, 24, 32, 32)
    if protocol == UDP:
        probes.out(size)
    else:
        probes.out(size, src_port=ECHO, dst_port=0)
    routers = np.resize(np.repeat(scene.hosts(INTERNET, hops), tries), len(times))
    heard = scene.some(len(times), scene.random.uniform(0.3, 1))
    report_error(probes[heard], 0, TIME_EXCEEDED, src=routers[heard])
    report_error(probes.some(scene.pick(0, 0.2)), NO_PORT)
