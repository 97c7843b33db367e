"""Many flows at once, and the packets that UDP, ICMP and ARP exchange on them."""

from dataclasses import dataclass, replace

import numpy as np

from vedette.graph import Array
from vedette.simulate.network.scene import Scene, Values
from vedette.sources.packets.layout import ARP, ICMP, ICMPV6, SCTP, TCP, UDP

ECHO_REPLY, UNREACHABLE, ECHO, TIME_EXCEEDED, TIMESTAMP = 0, 3, 8, 11, 13
NO_HOST, NO_PROTOCOL, NO_PORT, PROHIBITED = 1, 2, 3, 13
ARP_REQUEST, ARP_REPLY = 1, 2
_IPV6_EXTENSIONS, _TUNNELS = (0, 43, 44, 51, 60), (4, 41, 47, 137)
# Those whose packets a decoder accepts with nothing after the IP header.
BARE_PROTOCOLS = np.setdiff1d(
    np.arange(256), (ICMP, ICMPV6, TCP, UDP, SCTP, *_IPV6_EXTENSIONS, *_TUNNELS)
)

_FLOW = np.dtype(
    [
        ("client", "u4"),
        ("server", "u4"),
        ("client_port", "u2"),
        ("server_port", "u2"),
        ("sequence", "u4"),
        # The round trip, in the two parts that the sensor sees.
        ("server_delay_s", "f8"),
        ("client_delay_s", "f8"),
    ]
)


@dataclass(frozen=True)
class Flows:
    """Each flow has a clock, `time_s`, at which `out` and `back` send."""

    scene: Scene
    protocol: int
    time_s: Array
    ends: Array
    option_bytes: int = 0

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, index: Array) -> Flows:
        return replace(self, time_s=self.time_s[index], ends=self.ends[index])

    def some(self, share: float) -> Flows:
        return self[self.scene.some(len(self), share)]

    def split(self, share: float) -> tuple[Flows, Flows]:
        chosen = self.scene.some(len(self), share)
        return self[chosen], self[~chosen]

    def after(self, delay_s: Values) -> Flows:
        return replace(self, time_s=self.time_s + delay_s)

    def repeated(self, times: Array | int, gap_s: Values) -> Flows:
        index, step = repeats(np.broadcast_to(times, len(self)))
        return self[index].after(step * np.broadcast_to(gap_s, len(self))[index])

    @property
    def at_server(self) -> Flows:
        """When the server's answer to a packet sent now would pass."""
        return self.after(self.ends["server_delay_s"])

    @property
    def at_client(self) -> Flows:
        return self.after(self.ends["client_delay_s"])

    def out(self, payload_bytes: Values = 0, **fields: Values) -> None:
        self._send("client", "server", payload_bytes, fields)

    def back(self, payload_bytes: Values = 0, **fields: Values) -> None:
        self._send("server", "client", payload_bytes, {"is_reply": True, **fields})

    def _send(self, src: str, dst: str, payload_bytes: Values, fields: dict[str, Values]) -> None:
        usual: dict[str, Values] = {
            "src": self.ends[src],
            "dst": self.ends[dst],
            "src_port": self.ends[f"{src}_port"],
            "dst_port": self.ends[f"{dst}_port"],
            "protocol": self.protocol,
            "detail": self.ends[src if self.protocol == ARP else "sequence"],
            "option_bytes": self.option_bytes,
            "payload_bytes": payload_bytes,
        }
        self.scene.send(self.time_s, **usual | fields)


def repeats(times: Array) -> tuple[Array, Array]:
    """Each position as often as `times` says, and the number of each copy."""
    index = np.repeat(np.arange(len(times)), times)
    return index, np.arange(len(index)) - (np.cumsum(times) - times)[index]


def start(
    scene: Scene,
    protocol: int,
    time_s: Array,
    client: Values,
    server: Values,
    server_port: Values = 0,
    client_port: Values | None = None,
) -> Flows:
    count = len(time_s)
    ends = np.zeros(count, _FLOW)
    ends["client"], ends["server"], ends["server_port"] = client, server, server_port
    ends["client_port"] = scene.ephemeral_ports(count) if client_port is None else client_port
    ends["sequence"] = scene.random.integers(2**32, size=count)
    longest_s = 0.05 if protocol == ARP else 0.3
    usual_s, jitter = scene.spread(1e-4, longest_s), scene.spread(0.02, 0.8)
    far_s = usual_s * scene.random.lognormal(0, jitter, count)
    near_s = np.minimum(far_s, scene.spread(2e-5, 3e-3))
    delays = scene.pick((far_s, near_s), (near_s, far_s))
    ends["server_delay_s"], ends["client_delay_s"] = delays
    return Flows(scene, protocol, time_s, ends, scene.pick(0, 12) if protocol == TCP else 0)


def ask(flows: Flows, ask_bytes: Values, answer_bytes: Values, answered: float = 1) -> None:
    """One datagram out and, for a share of them, one back."""
    flows.out(ask_bytes)
    chosen = flows.scene.some(len(flows), answered)
    flows[chosen].at_server.back(np.broadcast_to(answer_bytes, len(flows))[chosen])


def ping(flows: Flows, payload_bytes: int, answered: float = 1) -> None:
    flows.out(payload_bytes, src_port=ECHO, dst_port=0)
    flows.some(answered).at_server.back(payload_bytes, src_port=ECHO_REPLY, dst_port=0)


def report_error(flows: Flows, code: int, kind: int = UNREACHABLE, **fields: Values) -> None:
    """An ICMP error about each flow, from its server unless `src` names a router."""
    quoted_bytes = flows.scene.pick(28, 36, 48, 68, 120, 548)
    flows.at_server.back(quoted_bytes, protocol=ICMP, src_port=kind, dst_port=code, **fields)


def rate_limited(flows: Flows) -> Flows:
    """Those of the flows that a host would send ICMP errors about."""
    per_s = flows.scene.pick(1, 1, 200, 1000, 1e6)
    chosen = np.arange(len(flows)) < flows.scene.pick(0, 6, 50)
    chosen[np.unique(np.floor(flows.time_s * per_s), return_index=True)[1]] = True
    return flows[chosen]


def who_has(flows: Flows, answered: Values = 1, broadcast: bool = True) -> None:
    flows.out(src_port=ARP_REQUEST, flags=broadcast)
    flows[flows.scene.some(len(flows), answered)].at_server.back(src_port=ARP_REPLY)


def look_up(scene: Scene, time_s: Array, client: Values, resolver: Values, answered: float) -> None:
    """DNS queries, often a pair from one port for both kinds of address."""
    flows = start(scene, UDP, time_s, client, resolver, 53).repeated(scene.pick(1, 2), 1e-4)
    sizes = scene.random.integers(25, 70, len(flows))
    ask(flows, sizes, sizes + scene.spreads(16, 400, len(flows)), answered)
