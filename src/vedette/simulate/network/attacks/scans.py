"""Port scans and sweeps, as nmap, masscan, netcat and Mirai make them."""

import numpy as np

from vedette.graph import Array
from vedette.simulate.network import tcp
from vedette.simulate.network.flows import (
    BARE_PROTOCOLS,
    NO_HOST,
    NO_PORT,
    NO_PROTOCOL,
    PROHIBITED,
    TIMESTAMP,
    Flows,
    ask,
    ping,
    rate_limited,
    report_error,
    start,
)
from vedette.simulate.network.scene import SWEPT, Rule, Scene, Values
from vedette.simulate.network.tcp import URG
from vedette.sources.network.layout import ACK, FIN, PSH, RST, SYN
from vedette.sources.packets.layout import ICMP, TCP, UDP

PORT_SCAN, HOST_SWEEP = "port scan", "host sweep"
_TCP_SERVICES = (
    *(23, 2323, 22, 80, 445, 8080, 443, 3389, 21, 25, 53, 81, 110, 111, 135, 139, 143, 502, 554),
    *(993, 995, 1433, 1723, 1883, 3306, 5555, 5900, 6379, 7547, 8443, 37215, 52869),
)
_UDP_SERVICES = (161, 137, 53, 123, 69, 111, 500, 623, 1434, 1900, 5060, 5683, 11211, 47808)
# NULL, FIN, Xmas, ACK (also the window scan) and Maimon.
_ODD_FLAGS = (0, FIN, FIN | PSH | URG, ACK, FIN | ACK)
_WITH_VERSIONS = 0.4


def _ports(scene: Scene, count: int, favourites: tuple[int, ...]) -> Array:
    order = scene.pick("top", "top", "top", "ascending", "any")
    if order == "ascending":
        return scene.pick(1, 1, 20, round(scene.spread(1, 50_000))) + np.arange(count)
    if order == "any":
        return 1 + scene.random.choice(scene.pick(max(count, 1024), 65_535), count, replace=False)
    # nmap starts with the commonest ports. Its top thousand lie mostly below 10,000.
    others = np.clip(scene.random.lognormal(7.9, 1.4, 2 * count), 1, 65_535).astype(int)
    ports = np.concatenate([scene.random.permutation(favourites), others])
    return ports[np.sort(np.unique(ports, return_index=True)[1])][:count]


def _probe_rate(scene: Scene) -> float:
    """From well below nmap's polite timing to a fast link with no limit.

    Its sneaky and paranoid timings leave fewer ports in the host context than ordinary devices do.
    """
    return scene.spread(0.3, 5) if scene.chance(0.15) else scene.spread(5, 50_000)


def _raw_source_ports(scene: Scene, count: int) -> Values:
    fixed = int(scene.random.integers(32_768, 65_000))
    if scene.chance(0.08):
        return scene.pick(20, 53, 80)  # to slip past a careless firewall
    return scene.pick_values(fixed, fixed, fixed, scene.ephemeral_ports(count))


def _port_probes(scene: Scene, protocol: int, is_raw: bool) -> tuple[Flows, Rule]:
    """One host as a rule; otherwise a few, probed side by side."""
    source = scene.intruder
    hosts = scene.count(2, 12) if scene.chance(0.15) else 1
    targets = scene.hosts(SWEPT, hosts) if hosts > 1 else np.array([scene.server])
    favourites = _TCP_SERVICES if protocol == TCP else _UDP_SERVICES
    ports = np.repeat(_ports(scene, scene.count(20, 1500 // hosts, 2), favourites), hosts)
    times = scene.arrivals(len(ports), _probe_rate(scene) * hosts)
    from_ports = _raw_source_ports(scene, len(ports)) if is_raw else None
    flows = start(scene, protocol, times, source, np.resize(targets, len(ports)), ports, from_ports)
    return flows, Rule(PORT_SCAN, source, SWEPT if hosts > 1 else scene.server, protocol)


def _with_retries(silent: Flows) -> Flows:
    """nmap repeats a probe that got no answer, from the next port."""
    again = silent.some(silent.scene.pick(0, 1, 1)).after(silent.scene.spread(0.05, 1.2))
    again.ends["client_port"] += 1
    return again


def _states(probes: Flows, open_share: float, silent_share: float) -> tuple[Flows, Flows, Flows]:
    listening, rest = probes.split(open_share)
    silent, closed = rest.split(silent_share)
    return listening, closed, silent


def _port_states(probes: Flows) -> tuple[Flows, Flows, Flows]:
    scene = probes.scene
    return _states(probes, scene.spread(0.002, 0.15), scene.pick(0, 0, 0.03, 0.5, 0.99, 1))


def _half_open(listening: Flows, closed: Flows, silent: Flows) -> None:
    scene = silent.scene
    option_bytes = scene.pick(0, 4, 4, 20)
    for flows in (listening, closed, silent, _with_retries(silent)):
        flows.out(flags=SYN, option_bytes=option_bytes)
    tcp.syn_ack(listening).out(flags=RST, option_bytes=0)
    tcp.reset(closed)
    if scene.chance(0.15):
        report_error(rate_limited(silent), PROHIBITED)


def _connecting(listening: Flows, closed: Flows, silent: Flows) -> None:
    scene = silent.scene
    opened = tcp.connect(listening)
    if scene.chance(0.3):
        opened = tcp.talk(opened, tcp.vary(opened, (30, -120), 1), scene.spread(0.001, 3))
    tcp.close(opened, by_server=0)
    tcp.refused(closed)
    tcp.syn(tcp.backing_off(silent, scene.pick(1, 1, 2, 3)))
    tcp.syn(_with_retries(silent))


def _ask_versions(probes: Flows) -> None:
    """nmap -sV tries one greeting after another on the open ports, and waits seconds for each."""
    scene = probes.scene
    ports = np.unique([scene.door, *probes.ends["server_port"][: scene.pick(0, 2, 5)]])
    tries, wait_s = scene.count(1, 25), scene.pick(scene.spread(0.01, 1), 5, 5, 7.5)
    times = probes.time_s[-1] + 0.1 + scene.rounds(len(ports), tries, wait_s, 1e-3)
    where = scene.intruder, probes.ends["server"][0], np.resize(ports, len(times))
    flows = tcp.connect(start(scene, TCP, times, *where))
    script = tcp.vary(flows, scene.pick((-25, 30), (-25, 20, -30), (40, -300), (40,)), 0.8)
    tcp.close(tcp.talk(flows, script, scene.spread(1e-4, 0.1)).after(wait_s))


def syn_scan(scene: Scene) -> Rule:
    probes, rule = _port_probes(scene, TCP, is_raw=True)
    _half_open(*_port_states(probes))
    if scene.chance(_WITH_VERSIONS):
        _ask_versions(probes)
    return rule


def connect_scan(scene: Scene) -> Rule:
    probes, rule = _port_probes(scene, TCP, is_raw=False)
    _connecting(*_port_states(probes))
    if scene.chance(_WITH_VERSIONS):
        _ask_versions(probes)
    return rule


def flag_scan(scene: Scene) -> Rule:
    probes, rule = _port_probes(scene, TCP, is_raw=True)
    listening, closed, silent = _port_states(probes)
    flags = scene.pick(*_ODD_FLAGS)
    for flows in (listening, closed, silent, _with_retries(silent)):
        flows.out(flags=flags, option_bytes=0)
    tcp.reset(closed, RST if flags & ACK else RST | ACK)
    return rule


def udp_scan(scene: Scene) -> Rule:
    probes, rule = _port_probes(scene, UDP, is_raw=scene.chance(0.8))
    listening, closed, silent = _port_states(probes)
    ask(listening, scene.spreads(8, 120, len(listening)), 90, answered=0.5)
    usual_bytes, with_payload = scene.pick(0, 0, 0, 1, 40), scene.pick(0, 0.05, 0.3)
    for flows in (closed, silent, _with_retries(silent)):
        sizes = scene.spreads(4, 200, len(flows))
        flows.out(np.where(scene.some(len(flows), with_payload), sizes, usual_bytes))
    report_error(rate_limited(closed), NO_PORT)
    return rule


def protocol_scan(scene: Scene) -> Rule:
    source = scene.intruder
    numbers = scene.random.permutation(BARE_PROTOCOLS)
    probes = start(scene, 0, scene.arrivals(len(numbers), _probe_rate(scene)), source, scene.server)
    probes.out(protocol=numbers)
    if scene.chance(0.4):
        probes.after(scene.spread(0.1, 1.2)).out(protocol=numbers)
    report_error(rate_limited(probes.some(scene.pick(0, 1, 1))), NO_PROTOCOL)
    return Rule(PORT_SCAN, source, scene.server, None)


def _sweep_probes(scene: Scene, protocol: int, ports: tuple[int, ...], is_raw: bool) -> Flows:
    """A block of addresses in order or shuffled, or addresses drawn from everywhere."""
    count = scene.count(120, 2000, 2)
    block = scene.hosts(SWEPT)[0] // 4096 * 4096 + 1 + np.arange(count)
    targets = scene.pick(block, block, scene.random.permutation(block), scene.hosts(SWEPT, count))
    per_host = scene.pick(1, 1, 1, 1, 2, 3)
    targets = np.repeat(targets[: max(120, count // per_host)], per_host)
    chosen = np.resize(scene.popular(np.array(ports), per_host), len(targets))
    times = scene.arrivals(len(targets), scene.spread(2, 30_000))
    from_ports = _raw_source_ports(scene, len(targets)) if is_raw else None
    return start(scene, protocol, times, scene.intruder, targets, chosen, from_ports)


def _swept(probes: Flows) -> Rule:
    scene = probes.scene
    lost = probes.some(scene.pick(0, 0, 0.03))
    report_error(lost, NO_HOST, src=scene.hosts(SWEPT, len(lost)))
    return Rule(HOST_SWEEP, scene.intruder, SWEPT, probes.protocol)


def tcp_sweep(scene: Scene) -> Rule:
    is_raw = scene.chance(0.65)
    probes = _sweep_probes(scene, TCP, scene.pick((scene.door,), _TCP_SERVICES), is_raw)
    states = _states(probes, scene.spread(0.002, 0.15), 1 - scene.spread(0.005, 0.8))
    (_half_open if is_raw else _connecting)(*states)
    return _swept(probes)


def udp_sweep(scene: Scene) -> Rule:
    probes = _sweep_probes(scene, UDP, _UDP_SERVICES, is_raw=True)
    ask(probes, scene.spread(8, 150), scene.spread(40, 500), scene.spread(0.002, 0.15))
    report_error(probes.some(scene.spread(0.005, 0.3)), NO_PORT)
    return _swept(probes)


def ping_sweep(scene: Scene) -> Rule:
    probes = _sweep_probes(scene, ICMP, (0,), is_raw=True)
    alive, absent = probes.split(scene.spread(0.005, 0.3))
    payload_bytes = scene.pick(0, 0, 12, 32, 56)
    ping(alive, payload_bytes)
    ping(absent.repeated(scene.pick(1, 1, 2, 4), scene.spread(0.1, 2)), payload_bytes, answered=0)
    absent.some(scene.pick(0, 0, 0, 1)).out(12, src_port=TIMESTAMP, dst_port=0)
    return _swept(probes)
