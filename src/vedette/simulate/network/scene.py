"""A scene: one imagined network for a few minutes, its hosts, and the packets that they send."""

import math
from dataclasses import dataclass
from ipaddress import IPv4Network

import numpy as np

from vedette.graph import Array

Values = Array | float

# Addresses are 32 bits here. An IPv6 scene puts them under a prefix when it is written.
SENT = np.dtype(
    [
        ("time_s", "f8"),
        ("src", "u4"),
        ("dst", "u4"),
        ("detail", "u4"),  # TCP: the sequence number; ARP: the host that has the sender's MAC
        ("payload_bytes", "i4"),
        ("src_port", "u2"),  # ICMP: the type; ARP: the operation
        ("dst_port", "u2"),  # ICMP: the code
        ("protocol", "i2"),
        ("flags", "u1"),  # TCP: its flags; ARP: 1 if broadcast
        ("option_bytes", "u1"),
        ("is_reply", "?"),
    ]
)

# Reserved ranges, so that no real host is named. Labels rely on their being kept apart.
PRIVATE = IPv4Network("10.0.0.0/8")
INTERNET = IPv4Network("100.64.0.0/10")
HOSTILE = IPv4Network("198.18.0.0/15")
SWEPT = IPv4Network("172.16.0.0/12")
MULTICAST = IPv4Network("224.0.0.0/4")
BROADCAST = 0xFFFFFFFF
LAN_ADDRESSES = 1024
_RESERVED_HOSTS = 4
_DOORS = (22, 22, 22, 2222, 23, 23, 2323, 21, 21, 3389, 5900, 80, 80, 80, 443, 1883)


@dataclass(frozen=True)
class Rule:
    """Which of the packets sent during an attack belong to it."""

    label: str
    src: IPv4Network | int
    dst: IPv4Network | int
    protocol: int | None
    port: int | None = None  # the victim's; ICMP's code
    after_s: float = 0  # what comes before only sets the stage

    def differs_from(self, other: Rule) -> bool:
        """Enough to tell the packets of two attacks apart, if a rule with a port comes first."""
        if self.protocol is None or other.protocol is None:
            return False
        return (self.dst, self.protocol, self.port) != (other.dst, other.protocol, other.port)


class Scene:
    """Activities start at time 0, and share `client` and `server` so that their traffic mixes.

    No ordinary activity connects those two, which leaves that pair to attacks. Those share the
    `intruder`, who is the client or an outsider, and often the TCP port `door`.
    """

    def __init__(
        self,
        random: np.random.Generator,
        budget: int,
        is_ipv6: bool = False,
        home: IPv4Network = PRIVATE,
    ) -> None:
        self.random, self.is_ipv6 = random, is_ipv6
        self.budget = budget  # packets that one activity should stay under
        base = int(self.hosts(home)[0]) // LAN_ADDRESSES * LAN_ADDRESSES
        self.lan = IPv4Network((base, 32 - int(math.log2(LAN_ADDRESSES))))
        self.gateway, self.client, self.server = range(base + 1, base + _RESERVED_HOSTS)
        self.intruder = self.pick(self.client, int(self.hosts(HOSTILE)[0]))
        self.door = self.pick(*_DOORS)
        self._sent: list[Array] = []

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def some(self, count: int, share: Values) -> Array:
        return self.random.random(count) < share

    def pick[Choice](self, *choices: Choice) -> Choice:
        return choices[self.random.integers(len(choices))]

    def pick_values(self, *choices: Values) -> Values:
        """One of several ways to fill a field: with one number, or with an array."""
        return self.pick(*choices)

    def ends(self, others: Values) -> tuple[Values, Values]:
        """Clients and servers: the others call this scene's server, or its client calls them."""
        return (others, self.server) if self.chance(0.5) else (self.client, others)

    def spread(self, low: float, high: float) -> float:
        """Every order of magnitude between the two is as likely."""
        return low * (high / low) ** self.random.random()

    def spreads(self, low: float, high: float, shape: int | tuple[int, ...]) -> Array:
        return low * (high / low) ** self.random.random(shape)

    def count(self, low: int, high: int, packets_each: float = 1) -> int:
        return round(self.spread(low, max(low, min(high, self.budget / packets_each))))

    def arrivals(self, count: int, per_s: float) -> Array:
        """Times at a mean rate: paced, independent or in bursts."""
        shape = self.pick(50, 1, 1, 0.3)
        times = np.cumsum(self.random.gamma(shape, 1 / (shape * per_s), count))
        if self.chance(0.25):
            burst = round(self.spread(2, max(2, count / 8)))
            first = times[np.arange(count) // burst * burst]
            times = first + (times - first) * self.spread(0.001, 0.3)
        return times - times[0]

    def rounds(self, count: int, rounds: int, period_s: float, gap_s: float) -> Array:
        """Times for `count` things done `gap_s` apart, over and over."""
        times = np.add.outer(np.arange(rounds) * period_s, np.arange(count) * gap_s).ravel()
        return times + self.random.random(len(times)) * gap_s

    def hosts(self, network: IPv4Network, count: int = 1) -> Array:
        first = int(network.network_address)
        return first + self.random.integers(_RESERVED_HOSTS, network.num_addresses - 1, count)

    def neighbours(self, count: int = 1) -> Array:
        """Distinct hosts of the local network, numbered in a row or scattered."""
        free = np.arange(_RESERVED_HOSTS, max(255, min(2 * count + 8, LAN_ADDRESSES - 1)))
        order = self.pick(np.roll(free, -self.random.integers(200)), self.random.permutation(free))
        return int(self.lan.network_address) + np.resize(order, count)

    def peers(self, count: int = 1) -> Array:
        """Ordinary hosts, all near or all far."""
        is_local = count < LAN_ADDRESSES / 2 and self.chance(0.5)
        return self.neighbours(count) if is_local else self.hosts(INTERNET, count)

    def popular(self, choices: Array, count: int) -> Array:
        """Draws in which the first choices are the favourites."""
        return choices[(len(choices) * self.random.random(count) ** self.spread(1, 3)).astype(int)]

    def botnet(self, bots: int, count: int) -> Array:
        """The sender of each of `count` packets or connections."""
        return self.popular(self.hosts(HOSTILE, bots), count)

    def ephemeral_ports(self, count: int) -> Array:
        low, high = self.pick((32768, 61000), (49152, 65536), (1024, 65536), (1025, 5000))
        if self.chance(0.5):
            return self.random.integers(low, high, count)
        steps = self.random.integers(high) + np.arange(count) * self.pick(1, 1, 2)
        return low + steps % (high - low)

    def send(self, time_s: Array, **fields: Values) -> None:
        packets = np.zeros(len(time_s), SENT)
        packets["time_s"] = time_s
        for name, values in fields.items():
            packets[name] = values
        self._sent.append(packets)

    def replay(self, packets: Array) -> None:
        self._sent.append(packets)

    def take(self) -> Array:
        """What has been sent since the last call."""
        sent, self._sent = self._sent, []
        return join(sent)


def join(parts: list[Array]) -> Array:
    # As bytes, because NumPy would compare the fields of every part.
    return np.concatenate([part.view(np.uint8) for part in parts]).view(SENT)
