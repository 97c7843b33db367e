"""Hand-built packets and captures, following the specifications. Checksums are left at zero.

pcap([(1.5, ethernet(ip("10.0.0.1", "10.0.0.2", tcp(1234, 80, SYN))))])
"""

import struct
from ipaddress import ip_address
from typing import NamedTuple

FIN, SYN, RST, PSH, ACK, URG = (1 << bit for bit in range(6))
MAC_A, MAC_B, BROADCAST = "02:00:00:00:00:0a", "02:00:00:00:00:0b", "ff:ff:ff:ff:ff:ff"


class Layer(NamedTuple):
    """Bytes, and the number by which the header before them names them."""

    number: int
    data: bytes


def mac(text):
    return bytes.fromhex(text.replace(":", ""))


def tcp(src_port, dst_port, flags=ACK, payload=b"", *, sequence=0, options=b""):
    offset = (20 + len(options)) // 4 << 4
    header = struct.pack("!HHIIBBHHH", src_port, dst_port, sequence, 0, offset, flags, 1024, 0, 0)
    return Layer(6, header + options + payload)


def udp(src_port, dst_port, payload=b""):
    return Layer(17, struct.pack("!4H", src_port, dst_port, 8 + len(payload), 0) + payload)


def icmp(kind=8, code=0, payload=b"", *, v6=False):
    return Layer(58 if v6 else 1, struct.pack("!BB6x", kind, code) + payload)


def ip(src, dst, inner, *, identifier=0, offset=0, more=False, options=b"", ttl=64):
    """IPv4 or IPv6, as the addresses are. `offset` and `more` make it a fragment."""
    protocol, data = inner
    addresses = ip_address(src).packed + ip_address(dst).packed
    if ip_address(src).version == 4:
        size = 20 + len(options)
        fields = 0x40 | size // 4, size + len(data), identifier, more << 13 | offset // 8
        header = struct.pack("!BxHHHBB2x", *fields, ttl, protocol)
        return Layer(0x0800, header + addresses + options + data)
    if offset or more:
        protocol, data = 44, struct.pack("!BxHI", protocol, offset | more, identifier) + data
    return Layer(0x86DD, struct.pack("!B3xHBB", 0x60, len(data), protocol, ttl) + addresses + data)


def arp(sender_ip, target_ip, *, reply=False, sender_mac=MAC_A, target_mac="00:00:00:00:00:00"):
    header = struct.pack("!HHBBH", 1, 0x0800, 6, 4, 1 + reply)
    sender = mac(sender_mac) + ip_address(sender_ip).packed
    return Layer(0x0806, header + sender + mac(target_mac) + ip_address(target_ip).packed)


def vlan(inner, tag=5, *, kind=0x8100):
    return Layer(kind, struct.pack("!HH", tag, inner.number) + inner.data)


def ethernet(inner, *, src=MAC_A, dst=MAC_B):
    return mac(dst) + mac(src) + struct.pack("!H", inner.number) + inner.data


def pcap(timed_frames, *, link_type=1, snap_bytes=65535, order="<", nanoseconds=False):
    """From (seconds, frame) pairs."""
    magic, ticks_per_s = (0xA1B23C4D, 10**9) if nanoseconds else (0xA1B2C3D4, 10**6)
    parts = [struct.pack(order + "IHH8xII", magic, 2, 4, snap_bytes, link_type)]
    for seconds, frame in timed_frames:
        time = divmod(round(seconds * 10**6) * (ticks_per_s // 10**6), ticks_per_s)
        kept = frame[:snap_bytes]
        parts += struct.pack(order + "4I", *time, len(kept), len(frame)), kept
    return b"".join(parts)


def block(kind, body, order="<"):
    """A pcapng block."""
    body += bytes(-len(body) % 4)
    size = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + size + body + size


def section(order="<"):
    return block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order)


def interface(link_type=1, *, snap_bytes=0, resolution=None, offset_s=None, order="<"):
    body = struct.pack(order + "H2xI", link_type, snap_bytes)
    if resolution is not None:
        body += struct.pack(order + "HHB3x", 9, 1, resolution)
    if offset_s is not None:
        body += struct.pack(order + "HHq", 14, 8, offset_s)
    return block(1, body, order)


def enhanced(ticks, frame, *, number=0, order="<"):
    header = struct.pack(order + "5I", number, *divmod(ticks, 2**32), len(frame), len(frame))
    return block(6, header + frame, order)


def pcapng(timed_frames, *, link_type=1):
    packets = (enhanced(round(seconds * 10**6), frame) for seconds, frame in timed_frames)
    return section() + interface(link_type) + b"".join(packets)
