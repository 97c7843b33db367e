"""Follows devices from one IPv4 address to another, by the MACs that claim them in ARP."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from vedette.graph import Array
from vedette.sources.network.layout import OPENS_AS_REPLY, OUT
from vedette.sources.packets.layout import ARP, IPV4_MAPPED
from vedette.sources.places import address_words

# An address here is its low word. This one is local, and no device may have it (RFC 3927).
_STRANGER = address_words("169.254.0.0")[1]
_MOST_FOLLOWED = 4096
_MAC_BYTES = 6


def mac_text(mac: int) -> str:
    return mac.to_bytes(_MAC_BYTES).hex(":")


def mac_number(text: str) -> int:
    return int.from_bytes(bytes.fromhex(text.replace(":", "")))


def claims(flows: Array) -> Iterator[tuple[int, int, int]]:
    """A look's position, an address and its MAC. Unasked replies are what spoofers send."""
    positions = np.flatnonzero(flows["protocol"] == ARP)
    looks = flows[positions]
    addresses, speaks = np.c_[looks["src_low"], looks["dst_low"]], looks["new_packets"] > 0
    speaks[:, OUT] &= looks["traits"] & OPENS_AS_REPLY == 0
    speaks &= addresses != IPV4_MAPPED  # a probe from 0.0.0.0 claims nothing
    found = positions[speaks.nonzero()[0]], addresses[speaks], looks["detail"][speaks]
    return zip(*(each.tolist() for each in found), strict=True)


def sole_macs(claimed: Collection[tuple[int, int]]) -> dict[int, int]:
    """The MAC of each address, where neither has had another. A proxy's MAC names no device."""
    addresses, macs = Counter(each[0] for each in claimed), Counter(each[1] for each in claimed)
    return {address: mac for address, mac in claimed if addresses[address] == macs[mac] == 1}


class Leases:
    """Must see every look, in order. `macs` has each device's, by its address in training."""

    def __init__(self, macs: Mapping[int, int]) -> None:
        self._macs, self._devices = macs, {mac: address for address, mac in macs.items()}
        self._holders: dict[int, int] = {}  # of the addresses that have changed hands

    def as_in_training(self, flows: Array) -> Array:
        """The looks, with each device back at its old address. A newcomer inherits none."""
        moves = [(0, *held) for held in self._holders.items()]
        for position, address, mac in claims(flows) if self._macs else ():
            holder = self._devices.get(mac, _STRANGER if address in self._macs else address)
            if holder != self._holders.get(address, address):
                moves.append((position, address, holder))
                self._hand_over(address, holder)
        if not moves:
            return flows
        moved = flows.copy()
        positions, addresses, holders = np.array(moves).T
        # In this order, a look comes straight after the latest move of its address.
        order = np.argsort(keys := _in_order(addresses, positions), kind="stable")
        for end in ("src", "dst"):
            low = flows[f"{end}_low"]
            wanted = _in_order(low, np.arange(len(flows)))
            latest = order[keys[order].searchsorted(wanted, "right") - 1]
            has_moved = (addresses[latest] == low) & (keys[latest] <= wanted)
            has_moved &= flows[f"{end}_high"] == 0
            moved[f"{end}_low"][has_moved] = holders[latest][has_moved]
        return moved

    def _hand_over(self, address: int, holder: int) -> None:
        self._holders.pop(address, None)
        if holder != address:
            self._holders[address] = holder
        if len(self._holders) > _MOST_FOLLOWED:
            del self._holders[next(iter(self._holders))]


def _in_order(addresses: Array, positions: Array) -> Array:
    return addresses << 32 | positions
