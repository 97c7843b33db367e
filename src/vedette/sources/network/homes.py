"""Which addresses are the watched network's own: the private ones, and its public /24s and /64s."""

import numpy as np

from vedette.graph import Array
from vedette.sources.network.flow_state import network_low
from vedette.sources.network.layout import OPENS_WITH_SYN, TO_GROUP
from vedette.sources.places import network_words

_PRIVATE = [
    *map(network_words, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10")),
    *map(network_words, ("169.254.0.0/16", "127.0.0.0/8", "fc00::/7", "fe80::/10")),
]
_SPREAD = -0x61C8864680B583EB  # the golden ratio, which keeps distinct addresses' digests apart
_MOST_NETWORKS, _LEAST_SHARE = 32, 0.01


def digests(high: Array, low: Array) -> Array:
    return high * _SPREAD + low


def _networks(high: Array, low: Array) -> Array:
    return digests(high, network_low(high, low))  # type: ignore[arg-type]


def _is_private(high: Array, low: Array) -> Array:
    found = np.zeros(len(high), bool)
    for (first_high, first_low), (mask_high, mask_low) in _PRIVATE:
        found |= (high & mask_high == first_high) & (low & mask_low == first_low)
    return found


class Homes:
    """Made from some addresses at home."""

    def __init__(self, high: Array, low: Array) -> None:
        self._public = np.unique(_networks(high, low)[~_is_private(high, low)])

    def hold(self, high: Array, low: Array) -> Array:
        return _is_private(high, low) | np.isin(_networks(high, low), self._public)


def find_homes(flows: Array) -> Homes:
    """Each flow has an end at home. So of the public networks, the few that take part in all the
    flows between two of them are home; in a tie, the one that opens connections."""
    high = np.stack([flows["src_high"], flows["dst_high"]])
    low = np.stack([flows["src_low"], flows["dst_low"]])
    is_open = ~_is_private(high.ravel(), low.ravel()).reshape(2, -1).any(axis=0)
    is_open &= flows["traits"] & TO_GROUP == 0
    _, firsts, networks = np.unique(_networks(high, low), return_index=True, return_inverse=True)
    weights = np.ones(high.shape)
    weights[0] += 0.01 + 0.1 * (flows["traits"] & OPENS_WITH_SYN != 0)
    least, chosen = _LEAST_SHARE * is_open.sum(), list[int]()
    while len(chosen) < _MOST_NETWORKS and is_open.sum() > least:
        best = np.bincount(networks[:, is_open].ravel(), weights[:, is_open].ravel()).argmax()
        chosen.append(firsts[best])
        is_open &= (networks != best).all(axis=0)
    return Homes(high.ravel()[chosen], low.ravel()[chosen])
