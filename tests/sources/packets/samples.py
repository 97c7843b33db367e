"""One packet in every wrapping, and ways to read frames back."""

import struct
from collections import Counter
from ipaddress import IPv6Address
from threading import Event
from types import SimpleNamespace

import numpy as np

from tests.packets import MAC_A, MAC_B, PSH, Layer, ethernet, ip, mac, tcp, udp, vlan
from vedette.sources.inputs import in_memory
from vedette.sources.packets import FRAME, Decoder, Frames, read_frames

SEGMENT = tcp(1234, 80, PSH, b"hello", sequence=0xF0000001)
V4, V6 = ip("10.0.0.1", "10.0.0.2", SEGMENT), ip("fe80::1", "fe80::2", SEGMENT)
SNAP = b"\xaa\xaa\x03\0\0\0\x08\0" + V4.data
LABEL, LAST_LABEL = b"\0\1\0\x40", b"\0\2\1\x40"


def wifi(first=0x08, flags=0x01, extra=b"", body=SNAP):
    return bytes([first, flags, 0, 0]) + mac(MAC_A) * 2 + mac(MAC_B) + bytes(2) + extra + body


def nflog(order):
    prefix = struct.pack(order + "HH", 5, 10) + bytes(4)
    return b"\2\0\0\0" + prefix + struct.pack(order + "HH", 4 + len(V4.data), 9) + V4.data


def outer(inner):
    return ethernet(ip("192.0.2.1", "192.0.2.2", inner))


def gre(flags, kind, rest):
    return outer(Layer(47, struct.pack("!HH", flags, kind) + rest))


def vxlan(frame):
    return outer(udp(50000, 4789, b"\x08\0\0\0\0\0\1\0" + frame))


def gtp(flags, rest):
    return outer(udp(2152, 2152, struct.pack("!BBHI", flags, 255, len(rest), 7) + rest))


LINKS = {
    "ethernet": (1, ethernet(V4)),
    "padded": (1, ethernet(V4) + bytes(9)),
    "vlan": (1, ethernet(vlan(V4))),
    "qinq": (1, ethernet(vlan(vlan(V4), kind=0x88A8))),
    "snap": (1, ethernet(Layer(len(SNAP), SNAP))),
    "mpls": (1, ethernet(Layer(0x8847, LABEL + LAST_LABEL + V4.data))),
    "pseudowire": (1, ethernet(Layer(0x8847, LAST_LABEL + bytes(4) + ethernet(V4)))),
    "pppoe": (1, ethernet(Layer(0x8864, b"\x11\0\0\1\0\x2f\0\x21" + V4.data))),
    "ppp": (9, b"\xff\x03\0\x21" + V4.data),
    "compressed ppp": (9, b"\x21" + V4.data),
    "cisco hdlc": (104, b"\x0f\0\x08\0" + V4.data),
    "null": (0, b"\2\0\0\0" + V4.data),
    "loop": (108, b"\0\0\0\2" + V4.data),
    "raw": (101, V4.data),
    "ipv4": (228, V4.data),
    "cooked": (113, b"\0\0\0\1\0\6" + bytes(8) + b"\x08\0" + V4.data),
    "cooked 2": (276, b"\x08\0" + bytes(18) + V4.data),
    "nflog": (239, nflog("<")),
    "big-endian nflog": (239, nflog(">")),
    "wifi": (105, wifi()),
    "wifi qos": (105, wifi(0x88, extra=bytes(2))),
    "wifi padded": (105, wifi(0x88, extra=bytes(4))),
    "wifi four addresses and ht": (105, wifi(0x88, 0x83, bytes(12))),
    "wifi aggregate": (105, wifi(0x88, 1, b"\x80\0", ethernet(Layer(len(SNAP), SNAP)))),
    "radiotap": (127, b"\0\0\x0c\0" + bytes(8) + wifi()),
    "ppi": (192, b"\0\0\x0c\0\x69\0\0\0" + bytes(4) + wifi()),
    "prism": (119, struct.pack("<II136x", 0x44, 144) + wifi()),
    "avs": (163, struct.pack(">II56x", 0x80211001, 64) + wifi()),
}
TUNNELS = {
    "ip in ip": outer(Layer(4, V4.data)),
    "ip in ipv6": ethernet(ip("fe80::8", "fe80::9", Layer(4, V4.data))),
    "mpls in ip": outer(Layer(137, LAST_LABEL + V4.data)),
    "gre": gre(0, 0x0800, V4.data),
    "gre with every field": gre(0xB000, 0x0800, bytes(12) + V4.data),
    "gre bridge": gre(0x2000, 0x6558, bytes(4) + ethernet(V4)),
    "pptp": gre(0x3081, 0x880B, bytes(12) + b"\x21" + V4.data),
    "erspan 1": gre(0, 0x88BE, ethernet(V4)),
    "erspan 2": gre(0x1000, 0x88BE, bytes(12) + ethernet(V4)),
    "erspan 3": gre(0x1000, 0x22EB, bytes(15) + b"\1" + bytes(8) + ethernet(V4)),
    "vxlan": vxlan(ethernet(vlan(V4))),
    "geneve": outer(udp(5, 6081, b"\2\0\x65\x58" + bytes(12) + ethernet(V4))),
    "gtp": gtp(0x30, V4.data),
    "gtp with an extension": gtp(0x34, b"\0\0\0\x85" + b"\1\0\0\0" + V4.data),
    "two deep": vxlan(gre(0, 0x0800, V4.data)),
}


def batch(frames, link_types, wire_bytes=None):
    sizes = np.array([len(frame) for frame in frames])
    index = np.zeros(len(frames), FRAME)
    index["offset"], index["captured_bytes"] = sizes.cumsum() - sizes, sizes
    index["link_type"] = link_types
    index["wire_bytes"] = sizes if wire_bytes is None else wire_bytes
    return Frames(np.frombuffer(b"".join(frames), np.uint8), index, 0)


def plain(record):
    packet = SimpleNamespace(**dict(zip(record.dtype.names, record.item(), strict=True)))
    for side in ("src", "dst"):
        high, low = (int(record[f"{side}_{half}"]) % 2**64 for half in ("high", "low"))
        address = IPv6Address(high << 64 | low)
        setattr(packet, side, str(address.ipv4_mapped or address))
    return packet


def decode(*frames, link_type=1, snap_bytes=None):
    counts = Counter()
    cut = batch([frame[:snap_bytes] for frame in frames], link_type, list(map(len, frames)))
    return [plain(record) for record in Decoder(counts).decode(cut)], counts


def contents(frames):
    return [
        (time_us, frames.data[at : at + captured].tobytes(), wire, link_type)
        for time_us, at, captured, wire, link_type in frames.index.tolist()
    ]


def read(source, counts=None):
    stream = in_memory("c.pcap", source) if isinstance(source, bytes) else source
    batches = read_frames(stream, Event(), Counter() if counts is None else counts)
    return [frame for frames in batches for frame in contents(frames)]
