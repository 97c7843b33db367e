"""Which baseline a look is held to: a device's own for that service, or failing that a wider one.

A habit reads "10.0.0.5 to local tcp/502". The device may be `any`, for the shared baseline, and the
service `other`, for all that have no habit of their own. A device goes by the address that it had
in training. One of its habits may end in "at 02:00:00:00:00:05", the MAC by which it is followed.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from vedette.errors import VedetteError
from vedette.graph import Array
from vedette.sources.network.homes import Homes, digests
from vedette.sources.network.layout import OPENS_AS_REPLY, OPENS_WITH_SYN, TO_GROUP
from vedette.sources.network.leases import Leases, mac_number, mac_text
from vedette.sources.network.ports import FIRST_EPHEMERAL_PORT, rank
from vedette.sources.packets.layout import ARP, ICMP, ICMPV6, TCP, UDP
from vedette.sources.places import (
    PORT_PROTOCOLS,
    Words,
    address_text,
    address_words,
    protocol_name,
    protocol_number,
)

HABIT = "habit"
# The device's part and its peer's place. A flow between two local hosts is its client's.
SIDES = TO_LOCAL, TO_REMOTE, FROM_REMOTE, TO_ALL = range(4)
_SIDE_NAMES = "to local", "to remote", "from remote", "to group"
_SIDE_WORDS = "with local hosts", "with remote hosts", "as a server", "in broadcasts"
ANY_DEVICE = (-1, -1)
# A service is a protocol and a port. Ports from this one up are handed out at random.
_HIGH_PORT = FIRST_EPHEMERAL_PORT
_PORT_BITS, _SERVICE_BITS, _DEVICE_SHIFT = 16, 26, 32
OTHER = (1 << _SERVICE_BITS) - 1
_HOUSEKEEPING = {ARP << _PORT_BITS, ICMP << _PORT_BITS, ICMPV6 << _PORT_BITS} | {
    UDP << _PORT_BITS | port
    for port in (53, 67, 68, 123, 137, 546, 547, 1900, 5353)  # names, addresses, time, discovery
}
_AT = " at "

USE = np.dtype([("high", "i8"), ("low", "i8"), ("side", "i8"), ("service", "i8")])


def _damaged(text: str) -> VedetteError:
    return VedetteError(f"the model is damaged: {text[:60]!r} is no habit")


class Habit(NamedTuple):
    device: Words
    side: int
    service: int

    def __str__(self) -> str:
        device = "any" if self.device == ANY_DEVICE else address_text(*self.device)
        protocol, port = divmod(self.service, 1 << _PORT_BITS)
        service = "other" if self.service == OTHER else protocol_name(protocol)
        if protocol in PORT_PROTOCOLS:
            service += "/high" if port == _HIGH_PORT else f"/{port}"
        return f"{device} {_SIDE_NAMES[self.side]} {service}"

    @classmethod
    def parse(cls, text: str) -> Habit:
        try:
            device, *side, service = text.partition(_AT)[0].split()
            protocol, _, port = service.partition("/")
            number = min(_HIGH_PORT if port == "high" else abs(int(port or 0)), _HIGH_PORT)
            return cls(
                ANY_DEVICE if device == "any" else address_words(device),
                _SIDE_NAMES.index(" ".join(side)),
                OTHER if service == "other" else protocol_number(protocol) << _PORT_BITS | number,
            )
        except ValueError:
            raise _damaged(text) from None

    def in_words(self) -> tuple[str, str, str]:
        """The device, the side, and the service if it names one."""
        device, *_, service = str(self).split()
        side = (
            _SIDE_WORDS[self.side]
            if (self.side, self.service) != (TO_ALL, OTHER)
            else "in housekeeping"
        )
        return device.replace("any", "any device"), side, f" on {service}" * (self.service != OTHER)

    @property
    def may_be_tcp(self) -> bool:
        return self.side != TO_ALL and (self.service == OTHER or self.service >> _PORT_BITS == TCP)

    @property
    def is_housekeeping(self) -> bool:
        """Any device may start on these at any time."""
        return self.side == TO_ALL or self.service in _HOUSEKEEPING


def vocabulary_of(habits: Iterable[Habit], macs: Mapping[int, int]) -> tuple[str, ...]:
    """`macs` goes by the low words of IPv4 addresses."""
    unsaid = {(0, address): _AT + mac_text(mac) for address, mac in macs.items()}
    return tuple(f"{habit}{unsaid.pop(habit.device, '')}" for habit in habits)


def _macs_in(vocabulary: Sequence[str]) -> dict[int, int]:
    macs = {}
    for text in (text for text in vocabulary if _AT in text):
        try:
            macs[Habit.parse(text).device[1]] = mac_number(text.partition(_AT)[2])
        except ValueError:
            raise _damaged(text) from None
    return macs


def uses_of(flows: Array, homes: Homes) -> tuple[Array, Array]:
    """The device, side and service of each look; and the same if its other end is the server.

    The two differ where a flow was met midway and its ports leave that open.
    """
    fields = "src_high", "src_low", "dst_high", "dst_low", "src_port", "dst_port", "protocol"
    *addresses, src_port, dst_port, protocol = (flows[name].astype(np.int64) for name in fields)
    src, dst, traits = addresses[:2], addresses[2:], flows["traits"].copy()
    src_home, dst_home = homes.hold(*src), homes.hold(*dst)
    is_local, to_group = src_home & dst_home, traits & TO_GROUP != 0
    has_ports = np.isin(protocol, PORT_PROTOCOLS)

    def uses(is_reply: Array) -> Array:
        inbound = np.where(is_reply, src_home, dst_home) & ~is_local & ~to_group
        found = np.empty(len(flows), USE)
        found["high"], found["low"] = np.where(is_reply ^ inbound, dst, src)
        found["side"] = np.select(
            [to_group, is_local, inbound], [TO_ALL, TO_LOCAL, FROM_REMOTE], TO_REMOTE
        )
        port = np.minimum(np.where(is_reply, src_port, dst_port), _HIGH_PORT) * has_ports
        found["service"] = protocol << _PORT_BITS | port
        return found

    src_rank, dst_rank = rank(src_port), rank(dst_port)
    is_open = has_ports & ~to_group & (traits & OPENS_WITH_SYN == 0)
    # Between two high ports, the host at home is taken for the client, as behind NAT it must be.
    by_place = (src_rank == dst_rank) & dst_home & ~is_local
    is_reply = is_open & ((src_rank < dst_rank) | by_place | (traits & OPENS_AS_REPLY != 0))
    return uses(is_reply), uses(is_reply ^ (is_open & (src_rank == dst_rank)))


class HabitFinder:
    def __init__(self, vocabulary: Sequence[str]) -> None:
        habits = [*map(Habit.parse, vocabulary), Habit(ANY_DEVICE, 0, -1)]
        high, low = np.array([habit.device for habit in habits]).T
        self._homes, self._leases = Homes(high, low), Leases(_macs_in(vocabulary))
        self._devices, numbers = np.unique(digests(high, low), return_inverse=True)
        self._any = numbers[-1]
        keys = self._key(numbers, *np.array([habit[1:] for habit in habits]).T)[:-1]
        self._codes = np.append(np.argsort(keys), -1)
        self._keys = np.append(np.sort(keys), np.iinfo(np.int64).max)

    @staticmethod
    def _key(device: Array, side: Array, service: Array | int) -> Array:
        return device << _DEVICE_SHIFT | side << _SERVICE_BITS | service

    def _find(self, device: Array, side: Array, service: Array | int) -> Array:
        keys = self._key(device, side, service)
        at = self._keys.searchsorted(keys)
        return np.where(self._keys[at] == keys, self._codes[at], -1)

    def _device(self, uses: Array) -> Array:
        found = digests(uses["high"], uses["low"])
        at = self._devices.searchsorted(found).clip(max=len(self._devices) - 1)
        return np.where(self._devices[at] == found, at, self._any)

    def codes(self, flows: Array) -> Array:
        """Each look's index in the vocabulary, or -1. It must see the looks in order."""
        uses, turned = uses_of(self._leases.as_in_training(flows), self._homes)
        devices = self._device(uses)
        codes = self._find(devices, uses["side"], uses["service"])
        rest = np.flatnonzero(codes < 0)
        uses, turned, devices = uses[rest], turned[rest], devices[rest]
        side, service = uses["side"], uses["service"]
        shared = np.isin(service, [*_HOUSEKEEPING]) | (side == TO_ALL)
        devices = np.where(shared, self._any, devices)
        found = self._find(self._device(turned), turned["side"], turned["service"])
        for wider in (
            self._find(devices, side, service),
            self._find(devices, np.where(shared, TO_ALL, side), OTHER),
        ):
            found = np.where(found < 0, wider, found)
        codes[rest] = found
        return codes
