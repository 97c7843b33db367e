"""A live MAVLink link, over UDP or a serial port. Nothing here ever writes to it."""

import re
import select
import socket
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from threading import Event

from vedette.console import log
from vedette.errors import UsageError, VedetteError, needs_extra
from vedette.sources.uav.mavlink import Parser, dialect
from vedette.sources.uav.samples import Samples
from vedette.sources.uav.telemetry import GPS, MESSAGES, Vehicles

# Waits a moment, and gives whatever has come: each piece with its sender.
Receive = Callable[[], list[tuple[Hashable, bytes]]]

_UDP = re.compile(r"udp(?:in)?:(?:\[?(.*?)\]?:)?(\d{1,5})")
_SERIAL = re.compile(r"(.+?)(?:[:,](\d+))?")
_LOOPBACK = "127.0.0.1"
_USUAL_BAUD = 57_600  # of telemetry radios
_WAIT_S, QUIET_S = 0.2, 10
_LARGEST_DATAGRAM = 65_535
_QUEUE_BYTES = 8 << 20
_MOST_SENDERS = 256


class _Silence:
    """No alert must not be taken for no attack."""

    def __init__(self, interface: str) -> None:
        self._interface, self._heard_s = interface, time.monotonic()
        self._is_hearing: bool | None = None

    def note(self, *, is_heard: bool) -> None:
        if is_heard:
            if not self._is_hearing:
                log.info("%s: GPS reports are coming in", self._interface)
            self._is_hearing, self._heard_s = True, time.monotonic()
        elif self._is_hearing is not False and time.monotonic() - self._heard_s > QUIET_S:
            log.warning(
                "%s: no GPS report for %d s, so nothing is judged", self._interface, QUIET_S
            )
            self._is_hearing = False


def read_link(interface: str, stop: Event) -> Iterator[list[Samples]]:
    """Several times a second, the samples that have come, if any."""
    dialect()  # a missing library shows before anything is heard
    vehicles = Vehicles(interface)
    # A frame may span datagrams, so each sender has a parser of its own.
    parser_of = lru_cache(_MOST_SENDERS)(lambda sender: Parser(MESSAGES))
    addresses: dict[tuple[int, int], Hashable] = {}

    @cache
    def warn_of_twins(system: int) -> None:
        log.warning(
            "%s: system %d is heard from two addresses; if those are two vehicles, give each an "
            "id of its own, or they are judged as one", interface, system,
        )  # fmt: skip

    listen = _udp if interface.startswith("udp") else _serial
    with listen(interface) as receive:
        is_last, silence = False, _Silence(interface)
        while not is_last:
            is_last = stop.is_set()
            messages = []
            for address, data in receive():
                for message in parser_of(address).parse(data):
                    messages.append(message)
                    sender = message.sender
                    if message.name == GPS and addresses.setdefault(sender, address) != address:
                        warn_of_twins(sender[0])
            silence.note(is_heard=any(message.name == GPS for message in messages))
            yield list(vehicles.samples(messages, time.time()))
    if not vehicles.rows:
        log.warning("%s: no GPS report (GPS_RAW_INT) was heard", interface)


@contextmanager
def _udp(interface: str) -> Iterator[Receive]:
    if not (parts := _UDP.fullmatch(interface)) or int(parts[2]) > 65_535:
        raise UsageError(f"-i {interface}: expected udp:PORT or udp:HOST:PORT")
    host = parts[1] or _LOOPBACK
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM) as udp:
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _QUEUE_BYTES)
        try:
            udp.bind((host, int(parts[2])))
        except (OSError, TypeError) as error:
            cause = getattr(error, "strerror", error)
            raise VedetteError(f"{interface}: cannot listen there: {cause}") from None
        log.info("Listening for MAVLink on UDP %s port %d", *udp.getsockname()[:2])

        def receive() -> list[tuple[Hashable, bytes]]:
            datagrams: list[tuple[Hashable, bytes]] = []
            deadline = time.monotonic() + _WAIT_S
            while (left_s := deadline - time.monotonic()) > 0:
                if not select.select([udp], [], [], 0 if datagrams else left_s)[0]:
                    break
                data, sender = udp.recvfrom(_LARGEST_DATAGRAM)
                datagrams.append((sender, data))
            return datagrams

        yield receive


@contextmanager
def _serial(interface: str) -> Iterator[Receive]:
    with needs_extra("uav"):
        import serial

    parts = _SERIAL.fullmatch(interface)
    assert parts
    try:
        port = serial.Serial(parts[1], int(parts[2] or _USUAL_BAUD), timeout=_WAIT_S)
    except (OSError, ValueError, OverflowError) as error:
        raise VedetteError(f"{interface}: cannot be opened as a serial port: {error}") from None

    def receive() -> list[tuple[Hashable, bytes]]:
        try:
            return [(None, port.read(max(1, port.in_waiting)))]
        except OSError as error:
            raise VedetteError(f"{interface}: the link is gone: {error}") from None

    with port:
        log.info("Listening for MAVLink on %s at %d baud", port.port, port.baudrate)
        yield receive
