"""AVTP frames built by hand from the public data set's layout, apart from the generator."""

import struct

import numpy as np

from tests.packets import pcap

STREAM = bytes.fromhex("00fc700000070000")
ADDRESSES = bytes.fromhex("91e0f000fe82 00fc70000007")
TAG = bytes.fromhex("81006002")
PICTURE_NS = 33_366_667


def body(sequence, clock_ns, stream=STREAM):
    """From the EtherType on."""
    header = bytes([0x22, 0xF0, 0, 0x88, sequence % 256, 0]) + stream + bytes(8)
    cip = bytes.fromhex("01885fa03f06c4") + bytes([16 * sequence % 256, 0xA0, 0, 0, 0])
    packet = struct.pack("!I", clock_ns % 2**32) + bytes([0x47, 0, 0x41, 0x10 + 2 * sequence % 16])
    return header + cip + 2 * packet.ljust(192, b"\xab")


def talk(count, *, first=0, clock_ns=500_000_000, picture=10, stream=STREAM):
    return [
        ADDRESSES + TAG + body(first + n, clock_ns + n // picture * PICTURE_NS, stream)
        for n in range(count)
    ]


def recording(stream=STREAM):
    return talk(36, clock_ns=3_500_000_000, picture=36, stream=stream)


def replayed(frames, at, injected=None):
    """The frames with a replay before each of those positions, and which were injected."""
    injected, result, labels = injected or recording(), [], []
    for position, frame in enumerate(frames):
        extra = injected if position in at else []
        result += [*extra, frame]
        labels += [True] * len(extra) + [False]
    return result, np.array(labels)


def save(path, frames, *, step_s=0, **options):
    path.write_bytes(pcap([(n * step_s, frame) for n, frame in enumerate(frames)], **options))
    return path


def headers(frames):
    return np.array([list(frame[:58]) for frame in frames], np.uint8)
