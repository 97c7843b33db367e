"""What a sensor misses, or sees twice, because of where it listens."""

from dataclasses import dataclass

import numpy as np

from vedette.graph import Array
from vedette.simulate.network.scene import Scene, join
from vedette.sources.packets.layout import ARP


@dataclass(frozen=True)
class Vantage:
    is_one_way: bool = False  # asymmetric routing, or one side of a tap
    lost: float = 0
    doubled: float = 0  # a mirror of two ports, or wireless retries
    misses_unicast_arp: bool = False  # an ordinary port of a switch

    def see(self, scene: Scene, packets: Array, is_attack: bool) -> Array:
        seen = ~scene.some(len(packets), self.lost)
        is_arp = packets["protocol"] == ARP
        if self.is_one_way:
            # An attack of which only the replies pass is beyond any sensor.
            seen &= is_arp | (packets["is_reply"] == (not is_attack and scene.chance(0.4)))
        if self.misses_unicast_arp:
            seen &= ~(is_arp & packets["is_reply"] & (packets["flags"] == 0))
        packets = packets[seen]
        copies = packets[scene.some(len(packets), self.doubled)]
        copies["time_s"] += scene.spread(1e-6, 2e-3)
        return join([packets, copies])


def any_vantage(scene: Scene) -> Vantage:
    return Vantage(
        is_one_way=scene.chance(0.15),
        lost=scene.spread(0.002, 0.3) * scene.chance(0.3),
        doubled=scene.pick(1, scene.spread(0.01, 0.5)) * scene.chance(0.15),
        misses_unicast_arp=scene.chance(0.3),
    )


def joined_late(scene: Scene, packets: Array) -> Array:
    """The capture starts while the activity is under way."""
    if not len(packets):
        return packets
    start_s = np.quantile(packets["time_s"], scene.random.uniform(0.1, 0.7), method="lower")
    return packets[packets["time_s"] >= start_s]
