"""Long and fast flows: calls, video, tunnels and downloads."""

import numpy as np

from vedette.graph import Array
from vedette.simulate.network import tcp
from vedette.simulate.network.flows import Flows, ask, start
from vedette.simulate.network.scene import MULTICAST, Scene
from vedette.sources.packets.layout import TCP, UDP

_GRE, _ESP, _SCTP = 47, 50, 132


def _one_flow(scene: Scene, protocol: int, port: int, own_port: int | None = None) -> Flows:
    other = scene.peers()[0]
    client, server = scene.ends(other)
    return start(scene, protocol, np.zeros(1), client, server, port, own_port)


def _at(flow: Flows, times: Array) -> Flows:
    return flow[np.zeros(len(times), int)].after(times)


def calls(scene: Scene) -> None:
    """Voice and games: small packets at a fixed pace. A trunk carries many calls at once."""
    count, interval_s = (
        scene.pick(1, 1, scene.count(2, 60, 200)),
        scene.pick(0.008, 0.02, 0.02, 0.03),
    )
    others = scene.popular(scene.peers(scene.pick(1, count)), count)
    ports = 2 * scene.random.integers(5000, 16_000, (2, count))
    times = scene.arrivals(count, scene.spread(0.5, 30))
    flows = start(scene, UDP, times, others, scene.server, *ports)
    packets = flows.repeated(scene.count(60, 2000, 2 * count), interval_s)
    sizes = scene.pick_values(32, 172, 172, scene.spreads(40, 260, len(packets)))
    ask(packets, sizes, sizes, answered=scene.pick(1, 1, 1, 0.5, 0.01))
    reports = start(scene, UDP, times + 0.5, others, scene.server, *(ports + 1))
    ask(reports.repeated(2, 5), 80, 80, answered=scene.pick(0, 1))


def video(scene: Scene) -> None:
    """RTP from a camera, a call or a broadcast, with little or nothing coming back."""
    flow = _one_flow(scene, UDP, round(scene.spread(1024, 60_000)))
    is_group = scene.chance(0.2)
    if is_group:
        flow.ends["server"] = scene.hosts(MULTICAST)
    count, per_s = scene.count(200, 15_000), scene.spread(30, 2500)
    if scene.chance(0.3):
        _at(flow, np.arange(count) / per_s).out(scene.pick(1316, 1328))  # MPEG transport stream
        return
    per_frame = max(1, round(per_s / 30))
    frame, place = np.divmod(np.arange(count), per_frame)
    packets = _at(flow, frame * per_frame / per_s + place * scene.spread(1e-5, 1 / per_s))
    is_short = scene.some(count, max(0.05, 1 / per_frame))
    packets.out(np.where(is_short, scene.spreads(30, 1200, count), scene.spread(1000, 1450)))
    packets.some(0 if is_group else scene.pick(0, 0.002, 0.05)).at_server.back(60)


def udp_bulk(scene: Scene) -> None:
    """QUIC and VPNs: full packets one way, and acknowledgements the other."""
    protocol = scene.pick(UDP, UDP, UDP, UDP, UDP, _ESP, _GRE)
    port = scene.pick(443, 443, 1194, 4500, 51820, round(scene.spread(1024, 60_000)))
    flow = _one_flow(scene, protocol, port, scene.pick(None, None, port if port > 443 else None))
    if protocol == _GRE:
        flow.ends["client_port"] = flow.ends["server_port"] = 0
    ask(flow, scene.pick(148, 1250), scene.pick(92, 1250))
    count = scene.count(200, 20_000, 1.3)
    data = _at(flow.at_server.at_client, scene.arrivals(count, scene.spread(50, 40_000)))
    is_short = scene.some(count, scene.spread(0.005, 0.4))
    sizes = np.where(is_short, scene.spreads(40, 1200, count), scene.spread(1200, 1440))
    acks = data.some(scene.spread(0.03, 0.6))
    # A tunnel's acknowledgements hold whole TCP packets.
    least_bytes = scene.spread(28, 60) if port == 443 else scene.spread(76, 130)
    ack_sizes = least_bytes + scene.random.geometric(0.7, len(acks)) * scene.pick(1, 12)
    if scene.chance(0.7):
        data.back(sizes)
        acks.at_client.out(ack_sizes)
    else:
        data.out(sizes)
        acks.at_server.back(ack_sizes)


def tcp_bulk(scene: Scene) -> None:
    """Downloads, backups and video in chunks."""
    port = scene.pick(443, 443, 80, 22, 445, 554, 2049, 5201, round(scene.spread(1024, 60_000)))
    flows = _one_flow(scene, TCP, port).repeated(scene.pick(1, 1, 4), 0.01)
    flows.ends["client_port"] += np.arange(len(flows), dtype=np.uint16)
    chunks = scene.pick(1, 1, 5, 20)
    size = 1000 * scene.count(100, 10_000, 2) / (chunks * len(flows))
    script = np.array((300, -size) * chunks) * scene.pick(1, 1, -1)
    tcp.close(tcp.talk(tcp.connect(flows), script, scene.spread(0.001, 2)))


def tcp_stream(scene: Scene) -> None:
    """A camera's clips and a screen's updates: many writes of any size, mostly one way."""
    flow = _one_flow(scene, TCP, scene.pick(443, 443, 554, 1935, 5900, 3389, 22, 8000))
    size, way = scene.spread(30, 3000), scene.pick(1, 1, -1)
    script = way * size * scene.spreads(0.5, 2, scene.count(50, 3000, 4))
    flow = tcp.request(flow, 0, encrypted=True) if scene.chance(0.7) else flow
    flow.ends["client_delay_s"] = flow.ends["server_delay_s"] = 1e-4  # no write waits for the last
    tcp.close(tcp.talk(flow, script, scene.spread(2e-4, 0.1)))


def other_protocols(scene: Scene) -> None:
    """SCTP associations, and tunnels that only keep themselves alive."""
    flow = _one_flow(scene, scene.pick(_SCTP, _ESP, _ESP), scene.pick(2905, 3868, 36412))
    count = scene.count(5, 500, 2)
    packets = _at(flow, scene.arrivals(count, scene.spread(0.1, 1000)))
    ask(packets, scene.spreads(24, 1200, count), 60, answered=scene.pick(0, 0.5, 1))
