"""Frames from a network interface, for as long as it takes, whatever happens to the link."""

import errno
import fcntl
import os
import select
import socket
import struct
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event

import numpy as np

from vedette.compiler.native import prepare
from vedette.console import listing, log
from vedette.errors import VedetteError
from vedette.sources.packets import bpf
from vedette.sources.packets.layout import BATCH_FRAMES, FRAME, Frames, Interface, Records
from vedette.sources.packets.ring import BLOCK_WAIT_MS, LINK_TYPES, SOL_PACKET, Ring, index_block

ANY = "any"
_ALL_PROTOCOLS, _ADD_MEMBERSHIP, _PROMISCUOUS = 3, 1, 1
_GET_FLAGS, _GET_HARDWARE, _UP_AND_RUNNING = 0x8913, 0x8927, 0x41
_REQUEST = struct.Struct("16sH22x")  # struct ifreq
_POLL_MS, _LINK_CHECK_S, _DRAIN_S = 100, 0.2, 1.0
_UNSEEN_US = 4 * BLOCK_WAIT_MS * 1000  # a block may be kept for two of its timer's periods


class _Link:
    """Keeps a socket on the interface of a name, which may go and come back as another."""

    def __init__(self, interface: Interface, channel: socket.socket, counts: Counter[str]) -> None:
        self._name, self._filter = interface.name, interface.bpf
        self._channel, self._counts = channel, counts
        self._was_up = True
        self._next_check_s = 0.0

    def program(self) -> Records:
        if not self._filter:
            return bpf.EVERYTHING
        link_type = None if self._name == ANY else LINK_TYPES.get(self._ask(_GET_HARDWARE))
        return bpf.compile_filter(self._filter, self._name, link_type)

    def attach(self) -> None:
        bpf.attach(self.program(), self._channel)
        if self._name != ANY:
            self._channel.bind((self._name, _ALL_PROTOCOLS))
            membership = struct.pack("iHH8x", socket.if_nametoindex(self._name), _PROMISCUOUS, 0)
            self._channel.setsockopt(SOL_PACKET, _ADD_MEMBERSHIP, membership)

    def check(self) -> None:
        self._channel.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)  # or polling would not wait
        if self._name == ANY or time.monotonic() < self._next_check_s:
            return
        self._next_check_s = time.monotonic() + _LINK_CHECK_S
        up = False
        with suppress(OSError):  # it is gone
            if self._ask(_GET_FLAGS) & _UP_AND_RUNNING == _UP_AND_RUNNING:
                if not self._was_up or self._channel.getsockname()[0] != self._name:
                    self.attach()
                up = True
        if up and not self._was_up:
            log.info("%s: the link is up", self._name)
        elif self._was_up and not up:
            self._counts["link_downs"] += 1
            log.warning("%s: the link is down; waiting for it", self._name)
        self._was_up = up

    def _ask(self, question: int) -> int:
        request = _REQUEST.pack(os.fsencode(self._name), 0)
        return _REQUEST.unpack(fcntl.ioctl(self._channel, question, request))[1]


def _cause(error: OSError) -> str:
    if isinstance(error, PermissionError):
        return "capturing needs the CAP_NET_RAW capability: run as root, or grant it"
    if error.errno in (None, errno.ENODEV):
        names = [name for _, name in socket.if_nameindex()]
        return f"no such interface; there are {listing([*names, ANY])}"
    return f"cannot be captured from: {error.strerror}"


@contextmanager
def _open_channel(name: str) -> Iterator[socket.socket]:
    if sys.platform != "linux":
        raise VedetteError(
            "live capture needs Linux; here, run: tcpdump -U -w - | vedette detect -"
        )
    try:
        if name != ANY:
            socket.if_nametoindex(name)
        # With no protocol, a socket receives nothing until it is bound to an interface.
        protocol = socket.htons(_ALL_PROTOCOLS) if name == ANY else 0
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, protocol) as channel:
            bpf.attach(bpf.NOTHING, channel)
            yield channel
    except OSError as error:
        raise VedetteError(f"{name}: {_cause(error)}") from None


def check_access(interface: Interface) -> None:
    """Refuses a wrong name, a wrong filter or a lack of privilege."""
    with _open_channel(interface.name) as channel:
        _Link(interface, channel, Counter()).program()


def read_live(interface: Interface, stop: Event, counts: Counter[str]) -> Iterator[Frames]:
    with _open_channel(interface.name) as channel:
        ring = Ring(channel, many_interfaces=interface.name == ANY)
        link = _Link(interface, channel, counts)
        link.attach()
        prepare(index_block)
        log.info("Watching %s; Ctrl-C stops", interface.name)
        yield from _batches(channel, ring, link, stop, counts)


def _batches(
    channel: socket.socket, ring: Ring, link: _Link, stop: Event, counts: Counter[str]
) -> Iterator[Frames]:
    index, number = np.zeros(BATCH_FRAMES, FRAME), 0
    arrivals = select.poll()
    arrivals.register(channel, select.POLLIN)
    give_up_s = None
    while True:
        if give_up_s is None:
            link.check()
            if stop.is_set():
                bpf.attach(bpf.NOTHING, channel)
                give_up_s = time.monotonic() + _DRAIN_S
        counts["kernel_drops"] += ring.take_drops()
        if not ring.is_ready():
            if give_up_s and (ring.backlog <= 0 or time.monotonic() > give_up_s):
                return
            arrivals.poll(_POLL_MS)
        now_us = time.time_ns() // 1000 - _UNSEEN_US
        if not ring.is_ready():
            yield Frames(np.zeros(0, np.uint8), index[:0], number, now_us)
            continue
        block, count = ring.index(index)
        # With a backlog, the clock is as far behind as the frames are.
        yield Frames(
            block, index[:count], number, min(now_us, int(index["time_us"][max(count - 1, 0)]))
        )
        ring.release()
        number += count
        if give_up_s:
            give_up_s = time.monotonic() + _DRAIN_S
