"""What a sensor misses, or sees twice, because of where it listens."""

from dataclasses import dataclass

import numpy as np

from vedette.graph import Array
from vedette.simulate.network.scene import SENT, Scene, join
from vedette.sources.packets.layout import ARP

# The field, how many of its low bits may flip, and how often a hit reaches it.
_FRAGILE_FIELDS = (
    *(("flags", 8, 0.7), ("src_port", 16, 0.3), ("dst_port", 16, 0.3)),
    *(("src", 24, 0.1), ("dst", 24, 0.1), ("protocol", 8, 0.05)),
)


@dataclass(frozen=True)
class Vantage:
    is_one_way: bool = False  # asymmetric routing, or one side of a tap
    lost: float = 0
    doubled: float = 0  # a mirror of two ports, or wireless retries
    garbled: float = 0  # a radio that keeps frames with bad checksums
    misses_unicast_arp: bool = False  # an ordinary port of a switch

    def see(self, scene: Scene, packets: Array, is_attack: bool) -> Array:
        # A reply whose request is lost opens a flow from the victim, which its label would blame.
        # Such replies are made apart, as backscatter.
        is_safe = is_attack & ~packets["is_reply"]
        seen = is_safe | ~scene.some(len(packets), self.lost)
        is_arp = packets["protocol"] == ARP
        if self.is_one_way:
            # An attack of which only the replies pass is beyond any sensor.
            seen &= is_arp | (packets["is_reply"] == (not is_attack and scene.chance(0.4)))
        if self.misses_unicast_arp:
            seen &= ~(is_arp & packets["is_reply"] & (packets["flags"] == 0))
        packets = garbled(scene, packets[seen], 0 if is_attack else self.garbled)
        copies = packets[scene.some(len(packets), self.doubled)]
        copies["time_s"] += scene.spread(1e-6, 2e-3)
        return join([packets, copies])


def any_vantage(scene: Scene) -> Vantage:
    return Vantage(
        is_one_way=scene.chance(0.15),
        lost=scene.spread(0.002, 0.3) * scene.chance(0.3),
        doubled=scene.pick(1, scene.spread(0.01, 0.5)) * scene.chance(0.15),
        garbled=scene.spread(0.002, 0.06) * scene.chance(0.1),
        misses_unicast_arp=scene.chance(0.3),
    )


def garbled(scene: Scene, packets: Array, share: float) -> Array:
    """Noise in some of the fields of a share of the IP packets."""
    is_hit = scene.some(len(packets), share) & (packets["protocol"] != ARP)
    for name, bits, chance in _FRAGILE_FIELDS if is_hit.any() else ():
        at = np.flatnonzero(is_hit & scene.some(len(packets), chance))
        packets[name][at] ^= scene.random.integers(1 << bits, size=len(at), dtype=SENT[name])
    # A header that makes no sense gives no ports.
    is_lost = is_hit & scene.some(len(packets), 0.3)
    packets["src_port"][is_lost] = packets["dst_port"][is_lost] = 0
    return packets


def joined_late(scene: Scene, packets: Array) -> Array:
    """The capture starts while the activity is under way."""
    if not len(packets):
        return packets
    start_s = np.quantile(packets["time_s"], scene.random.uniform(0.1, 0.7), method="lower")
    return packets[packets["time_s"] >= start_s]
