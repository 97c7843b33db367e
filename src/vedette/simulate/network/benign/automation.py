"""Machines that call machines on a schedule, and logins that succeed."""

import numpy as np

from vedette.simulate.network import logins, tcp
from vedette.simulate.network.flows import Flows, ask, ping, start, who_has
from vedette.simulate.network.scene import Scene
from vedette.sources.network.layout import ACK, RST
from vedette.sources.packets.layout import ARP, ICMP, TCP, UDP

_POLLED_PORTS = (502, 502, 102, 20000, 44818, 80, 80, 8080, 9100, 10050, 5666, 49153)
_SCRIPTED = (*(logins.SSH, logins.OPENSSH) * 3, logins.FTP, logins.MAIL, logins.MQTT, logins.TELNET)
_CHECKED_PORTS = (80, 443, 22, 25, 21, 3306, 5432, 6379, 1883, 3389, 445, 8080, 53, 143)


def _polls(
    scene: Scene, protocol: int, ports: tuple[int, ...], packets_each: int, fastest_s: float = 0.2
) -> tuple[Flows, Flows]:
    """Rounds over a list of devices: the polls of those that are up, and of those that are down."""
    devices = scene.peers(scene.pick(1, scene.count(2, 30), scene.count(8, 300, 3 * packets_each)))
    count = len(devices) * len(ports)
    period_s = scene.spread(max(fastest_s, count / 100), 60)
    rounds = scene.count(3, 200, count * packets_each)
    times = scene.rounds(count, rounds, period_s, scene.spread(1e-4, period_s / count))
    device = np.arange(len(times)) % count // len(ports)
    flows = start(
        scene, protocol, times, scene.client, devices[device], np.resize(ports, len(times))
    )
    is_down = scene.some(len(devices), scene.pick(0, 0, 0.05, 0.25))[device]
    return flows[~is_down], flows[is_down]


def tcp_polling(scene: Scene) -> None:
    """Modbus and its kin, HTTP and monitoring agents, with a connection for each question."""
    port = scene.pick(*_POLLED_PORTS, round(scene.spread(1024, 60_000)))
    up, down = _polls(scene, TCP, (port,) * scene.pick(1, 1, 3), 10, fastest_s=0.05)
    script = scene.pick((12, -15), (12, -60) * 2, (150, -400), (400, -1500), (22, -22, 25, -27))
    done = tcp.talk(
        tcp.connect(up), tcp.vary(up, script, scene.pick(0, 0.2)), scene.spread(1e-4, 0.05)
    )
    tcp.close(done)
    scene.pick(tcp.refused, tcp.unanswered)(down)


def steady_polling(scene: Scene) -> None:
    """The same over connections that stay open."""
    count = scene.count(1, 40, 100)
    port = scene.pick(*_POLLED_PORTS, 1883, 1883, 23, 22)
    others = np.resize(scene.peers(scene.pick(1, count) if count < 12 else count), count)
    client, server = scene.ends(others)
    flows = start(scene, TCP, scene.random.random(count), client, server, port)
    exchange = (scene.spread(8, 200), -scene.pick(0, scene.spread(2, 300)))
    script = exchange * scene.count(10, 500, 3 * count)
    tcp.talk(tcp.connect(flows) if scene.chance(0.5) else flows, script, scene.spread(0.005, 5))


def health_checks(scene: Scene) -> None:
    """Connect and hang up, on one port or several of each host."""
    ports = scene.random.choice(_CHECKED_PORTS, scene.pick(1, 1, 1, 2, 4, 8), replace=False)
    up, down = _polls(scene, TCP, tuple(ports), 6, fastest_s=1)
    if scene.chance(0.25):
        tcp.syn(up)
        tcp.syn_ack(up).out(flags=scene.pick(RST, RST | ACK))
    else:
        tcp.close(tcp.talk(tcp.connect(up), scene.pick((0,), (0,), (-35,), (-35, 20))), by_server=0)
    scene.pick(tcp.refused, tcp.unanswered)(down)


def udp_polling(scene: Scene) -> None:
    """SNMP, whose walks are quick exchanges, and BACnet, CoAP and SIP."""
    steps = scene.pick(1, 1, 4, 30)
    up, down = _polls(scene, UDP, (scene.pick(161, 161, 161, 47808, 5683, 5060, 623),), 2 * steps)
    if scene.chance(0.4):
        up.ends["client_port"] = down.ends["client_port"] = scene.pick(47808, 5060, 40_001)
    size, up = scene.spread(12, 120), up.repeated(steps, scene.spread(5e-4, 0.02))
    ask(up, size, size * scene.spreads(1, scene.spread(1.1, 12), len(up)))
    down.repeated(scene.pick(1, 3), 1).out(size)


def ping_monitor(scene: Scene) -> None:
    up, down = _polls(scene, ICMP, (0,), 4, fastest_s=1)
    size, tries = scene.pick(0, 32, 56, 56, 64, 1400), scene.pick(1, 1, 3, 5)
    gap_s = scene.spread(0.02, 1)
    ping(up.repeated(tries, gap_s), size, answered=scene.pick(1, 0.97))
    ping(down.repeated(tries, gap_s), size, answered=0)
    first = up[np.unique(up.ends["server"], return_index=True)[1][:40]]
    who_has(start(scene, ARP, first.time_s, scene.client, first.ends["server"]))


def long_ping(scene: Scene) -> None:
    count = scene.count(5, 600, 2)
    times = np.arange(count) * scene.pick(1, 1, 1, 0.2, 0.1, 0.05)
    flows = start(scene, ICMP, times, scene.client, scene.peers()[0])
    ping(flows, scene.pick(32, 56, 56, 1472, 4000), answered=scene.pick(1, 1, 0.8, 0))


def _log_in(flows: Flows, login: logins.Login, failures: int, pause_s: float) -> Flows:
    script = login.greeting + login.attempt * (failures + 1) + login.welcome
    return tcp.talk(tcp.connect(flows), tcp.vary(flows, script, 0.05), pause_s)


def scripted_logins(scene: Scene) -> None:
    """Ansible, backups, git, mail checks and sensors that log in for each small job."""
    login = scene.pick(*_SCRIPTED)
    up, down = _polls(scene, TCP, (scene.pick(*login.ports),), 45, fastest_s=0.5)
    if scene.chance(0.5):  # all on one host, as often as a guesser would
        times = scene.arrivals(scene.count(30, 200, 45), scene.spread(0.2, 4))
        up = start(scene, TCP, times, scene.client, scene.peers()[0], scene.pick(*login.ports))
    done = _log_in(up, login, 0, scene.spread(1e-4, 0.03))
    if login is not logins.MQTT:
        job = (scene.spread(40, 5000), -scene.spread(40, 5000))
        done = tcp.talk(done, tcp.vary(done, job, 0.7), scene.spread(0.005, 0.5))
    tcp.close(done)
    tcp.unanswered(down)


def remote_work(scene: Scene) -> None:
    """People at terminals, who sometimes mistype a password."""
    login = scene.pick(logins.SSH, logins.SSH, logins.TELNET, logins.FTP, logins.RDP, logins.VNC)
    count = scene.count(1, 30, 150)
    users = scene.popular(scene.peers(scene.count(1, 20)), count)
    times = scene.arrivals(count, scene.spread(0.01, 0.15))
    flows = start(scene, TCP, times, users, scene.server, scene.pick(*login.ports))
    mistaken, flows = flows.split(scene.pick(0, 0.1, 0.3))
    script = login.greeting + login.attempt * scene.pick(1, min(3, login.most_attempts))
    tcp.close(tcp.talk(tcp.connect(mistaken), script, scene.spread(0.005, 1)))
    flows = _log_in(flows, login, scene.pick(0, 0, 1), scene.spread(0.005, 0.5))
    keys = tcp.vary(flows, (36, -60) * scene.count(2, 60, 3 * count), 0.6)
    tcp.close(tcp.talk(flows, keys, scene.spreads(0.02, 2, keys.shape)))


def file_transfers(scene: Scene) -> None:
    """FTP and RPC: every file or call comes on another port of the same host."""
    count, other = scene.count(5, 600, 14), scene.peers()[0]
    client, server = scene.ends(other)
    times = 0.5 + scene.arrivals(count, scene.spread(0.3, 150))
    control = _log_in(start(scene, TCP, np.zeros(1), client, server, 21), logins.FTP, 0, 0.002)
    tcp.talk(control[np.zeros(count, int)].after(times), (6, -50, 25, -70))
    ports = scene.ephemeral_ports(count)
    passive, active = (client, server, ports, None), (server, client, ports, 20)
    data = start(scene, TCP, times, *scene.pick(passive, passive, active))
    sizes = scene.pick(1, -1, -1) * scene.spreads(30, scene.spread(300, 20_000), (count, 1))
    tcp.close(tcp.talk(tcp.connect(data), sizes), by_server=0.6)
