"""Capture filters: libpcap compiles them, and the kernel runs them."""

import ctypes
import os
import re
import socket
import struct
from contextlib import ExitStack
from functools import cache

import numpy as np

from vedette.errors import UsageError, VedetteError
from vedette.sources.packets.layout import LINK_ETHERNET, Records

# Enough for the headers of a tunnel or two. Copying payloads would only fill the ring.
SNAP_BYTES = 512

_INSTRUCTION = np.dtype([("code", "u2"), ("if_true", "u1"), ("if_false", "u1"), ("k", "i4")])
_RETURN = 0x06
_CLASS, _LOAD, _LOAD_INDEX = 0x07, 0x00, 0x01
_MODE, _ABSOLUTE, _INDIRECT, _IP_HEADER_LENGTH = 0xE0, 0x20, 0x40, 0xA0
_LOAD_HALF_WORD = 0x28
_ETHER_TYPE_AT, _ETHERNET_BYTES = 12, 14
_PROTOCOL_FIELD, _NETWORK_HEADER = -0x1000, -0x100000  # SKF_AD_OFF and SKF_NET_OFF, linux/filter.h
_SO_ATTACH_FILTER = 26
_OPTIMISE, _UNKNOWN_NETMASK, _ERROR_BYTES = 1, 0xFFFFFFFF, 256

EVERYTHING = np.array([(_RETURN, 0, 0, SNAP_BYTES)], _INSTRUCTION)
NOTHING = np.array([(_RETURN, 0, 0, 0)], _INSTRUCTION)


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_uint), ("instructions", ctypes.c_void_p))


@cache
def _libpcap() -> ctypes.CDLL:
    for name in ("libpcap.so.1", "libpcap.so.0.8"):  # Debian and its kin use the second
        try:
            library = ctypes.CDLL(name)
        except OSError:
            continue
        library.pcap_open_dead.restype = library.pcap_open_live.restype = ctypes.c_void_p
        library.pcap_geterr.restype = ctypes.c_char_p
        return library
    raise VedetteError("a capture filter needs libpcap; on Debian, run: apt install libpcap0.8")


def _compile(expression: str, link_type: int, interface: str | None) -> Records:
    library, program, error = _libpcap(), _Program(), ctypes.create_string_buffer(_ERROR_BYTES)
    # Only with a live handle does libpcap look for the VLAN tags that the kernel has taken off.
    live = interface and library.pcap_open_live(os.fsencode(interface), SNAP_BYTES, 0, 1, error)
    handle = ctypes.c_void_p(live or library.pcap_open_dead(link_type, SNAP_BYTES))
    with ExitStack() as held:
        held.callback(library.pcap_close, handle)
        text, netmask = os.fsencode(expression), ctypes.c_uint32(_UNKNOWN_NETMASK)
        if library.pcap_compile(handle, ctypes.byref(program), text, _OPTIMISE, netmask):
            cause = library.pcap_geterr(handle).decode(errors="replace")
            raise UsageError(f"the filter {expression!r} is not valid: {cause}")
        held.callback(library.pcap_freecode, ctypes.byref(program))
        code = ctypes.string_at(program.instructions, program.length * _INSTRUCTION.itemsize)
    return np.frombuffer(code, _INSTRUCTION).copy()


def compile_filter(expression: str, interface: str, link_type: int | None) -> Records:
    """Without a link type, the program works from the network header, whatever lies before it."""
    if link_type is not None:
        return _compile(expression, link_type, interface)
    program = _compile(expression, LINK_ETHERNET, None)
    code, place = program["code"], program["k"]
    reads_frame = np.isin(code & _CLASS, (_LOAD, _LOAD_INDEX)) & (place >= 0)
    reads_frame &= np.isin(code & _MODE, (_ABSOLUTE, _INDIRECT, _IP_HEADER_LENGTH))
    reads_type = reads_frame & (code == _LOAD_HALF_WORD) & (place == _ETHER_TYPE_AT)
    if np.any(reads_frame & ~reads_type & (place < _ETHERNET_BYTES)) or re.search(
        r"\bvlan\b", expression
    ):
        raise UsageError(
            f"the filter {expression!r} looks at link headers, which needs an Ethernet "
            f"interface in place of {interface}"
        )
    place[reads_frame] += _NETWORK_HEADER - _ETHERNET_BYTES
    place[reads_type] = _PROTOCOL_FIELD
    return program


def attach(program: Records, to: socket.socket) -> None:
    description = struct.pack("HP", len(program), program.ctypes.data)
    to.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, description)
