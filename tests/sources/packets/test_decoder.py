import struct
from collections import Counter

import numpy as np
import pytest

from tests.packets import BROADCAST, SYN, Layer, arp, ethernet, icmp, ip, tcp, udp, vlan
from tests.sources.packets.samples import (
    LINKS,
    SEGMENT,
    TUNNELS,
    V4,
    V6,
    batch,
    decode,
    outer,
    vxlan,
    wifi,
)
from vedette.sources.packets import PACKET, Decoder
from vedette.sources.packets.layout import ARP, LATER_FRAGMENT, TO_GROUP

INNER = "10.0.0.1", "10.0.0.2", 6, 1234, 80, 45, 5
HOSTS = {4: ("10.0.0.1", "10.0.0.2"), 6: ("fe80::1", "fe80::2")}


def summary(p):
    return p.src, p.dst, p.protocol, p.src_port, p.dst_port, p.ip_bytes, p.payload_bytes


def changed(data, at, new):
    return data[:at] + new + data[at + len(new) :]


@pytest.mark.parametrize("name", LINKS)
def test_every_link_leads_to_the_same_packet(name):
    link_type, frame = LINKS[name]
    (packet,), counts = decode(frame, link_type=link_type)
    assert summary(packet) == INNER
    assert (packet.tcp_flags, packet.detail, packet.wire_bytes) == (8, 0xF0000001, len(frame))
    assert counts == {"decoded": 1}


@pytest.mark.parametrize("name", TUNNELS)
def test_a_tunnel_gives_its_innermost_packet(name):
    (packet,), counts = decode(TUNNELS[name])
    assert (summary(packet), packet.wire_bytes) == (INNER, len(TUNNELS[name]))
    assert counts == {"tunnelled": 1}


def test_no_snap_length_makes_a_sound_frame_malformed():
    for link_type, frame in [*LINKS.values(), *((1, frame) for frame in TUNNELS.values())]:
        counts = Counter()
        cuts = batch([frame[:size] for size in range(len(frame))], link_type, len(frame))
        packets = Decoder(counts).decode(cuts)
        assert set(counts) <= {"decoded", "tunnelled", "headers_cut"}
        assert set(packets["wire_bytes"]) == {len(frame)}


def test_a_cut_packet_counts_at_its_wire_length():
    frame = ethernet(ip(*HOSTS[4], tcp(1, 2, SYN, bytes(1000), options=bytes(20))))
    (packet,), counts = decode(frame, snap_bytes=48)
    assert (packet.wire_bytes, packet.ip_bytes, packet.payload_bytes) == (1074, 1060, 1000)
    assert (packet.tcp_flags, counts) == (SYN, {"decoded": 1})


def test_cut_inner_headers_leave_the_outer_packet():
    (packet,), counts = decode(vxlan(ethernet(V4)), snap_bytes=90)
    assert (packet.src, packet.protocol, packet.dst_port) == ("192.0.2.1", 17, 4789)
    assert counts == {"headers_cut": 1}


@pytest.mark.parametrize("port", [2152, 4789, 6081, 8472])
def test_udp_that_happens_to_use_a_tunnels_port_stays_udp(port):
    random = np.random.default_rng(1)
    frames = [outer(udp(53, port, random.bytes(size % 200))) for size in range(4000)]
    packets, counts = decode(*frames)
    assert {(p.src, p.dst_port) for p in packets} == {("192.0.2.1", port)}
    assert counts == {"decoded": 4000}


@pytest.mark.parametrize("version", [4, 6])
def test_every_empty_probe_of_a_protocol_scan_comes_out(version):
    probes = [ethernet(ip(*HOSTS[version], Layer(n, b""))).ljust(60, b"\0") for n in range(256)]
    packets, counts = decode(*probes)
    assert [(p.protocol, p.src_port, p.dst_port) for p in packets] == [
        (n, 0, 0) for n in range(256)
    ]
    assert counts["malformed_transport_header"] == 5  # ICMP, TCP, UDP, ICMPv6 and SCTP


def test_tunnels_are_opened_four_deep():
    def nested(depth):
        packet = V4
        for level in range(depth):
            packet = ip(f"192.0.2.{level}", "192.0.2.99", Layer(4, packet.data))
        return ethernet(packet)

    packets, counts = decode(nested(4), nested(6))
    assert [packet.src for packet in packets] == ["10.0.0.1", "192.0.2.1"]
    assert counts == {"tunnelled": 1, "malformed_tunnel_depth": 1}


def test_options_and_extension_headers_are_passed_over():
    hop_by_hop, routing = bytes([43, 1]) + bytes(14), bytes([51, 0]) + bytes(6)
    authentication = bytes([6, 4]) + bytes(22)
    chain = Layer(0, hop_by_hop + routing + authentication + SEGMENT.data)
    frames = ethernet(ip(*HOSTS[4], SEGMENT, options=b"\1" * 8)), ethernet(ip(*HOSTS[6], chain))
    packets, _ = decode(*frames, outer(Layer(41, V6.data)))
    assert list(map(summary, packets)) == [
        (*HOSTS[4], 6, 1234, 80, 53, 5),
        (*HOSTS[6], 6, 1234, 80, 113, 5),
        (*HOSTS[6], 6, 1234, 80, 65, 5),
    ]


@pytest.mark.parametrize(("version", "length_at", "header"), [(4, 16, 20), (6, 18, 40)])
def test_offloaded_packets_with_no_length_take_the_frames(version, length_at, header):
    frame = changed(ethernet(ip(*HOSTS[version], tcp(1, 2))), length_at, bytes(2)) + bytes(70_000)
    (packet,), counts = decode(frame, snap_bytes=96)
    assert (packet.ip_bytes, packet.payload_bytes) == (70_020 + header, 70_000)
    assert counts == {"decoded": 1}


def test_icmp_sctp_and_arp_fill_the_ports():
    packets, _ = decode(
        ethernet(ip(*HOSTS[4], icmp(3, 1, b"abc"))),
        ethernet(Layer(0x88CC, bytes(50))),
        ethernet(ip(*HOSTS[6], icmp(128, v6=True))),
        ethernet(ip(*HOSTS[4], Layer(132, struct.pack("!HH12x", 7, 9)))),
        ethernet(arp(*HOSTS[4], reply=True), dst=BROADCAST),
    )
    assert [(p.frame, p.protocol, p.src_port, p.dst_port, p.payload_bytes) for p in packets] == [
        (0, 1, 3, 1, 3),
        (2, 58, 128, 0, 0),
        (3, 132, 7, 9, 4),
        (4, ARP, 2, 0, 0),
    ]
    assert (packets[3].src, packets[3].dst, packets[3].detail) == (*HOSTS[4], 0x02000000000A)
    assert [packet.traits for packet in packets] == [0, 0, 0, TO_GROUP]


@pytest.mark.parametrize("version", [4, 6])
def test_later_fragments_take_the_ports_of_their_own_first(version):
    whole, decoder = udp(5000, 53, bytes(32)).data, Decoder(counts := Counter())

    def fragment(identifier, start, stop):
        part = Layer(17, whole[start:stop])
        place = {"identifier": identifier, "offset": start, "more": stop < len(whole)}
        frames = batch([ethernet(ip(*HOSTS[version], part, **place))], 1)
        return decoder.decode(frames)[["dst_port", "payload_bytes", "traits"]][0].item()

    assert fragment(7, 0, 16) == (53, 8, 0)
    assert fragment(7, 16, 40) == (53, 24, LATER_FRAGMENT)
    assert fragment(8, 16, 40) == (0, 24, LATER_FRAGMENT)
    assert counts == {"decoded": 3}


def test_a_tcp_header_split_over_fragments_keeps_its_ports_and_flags():
    header = tcp(4000, 22, SYN).data
    parts = (
        ip(*HOSTS[4], Layer(6, header[at : at + 8]), offset=at, more=at < 16) for at in (0, 8, 16)
    )
    packets, counts = decode(*(ethernet(part).ljust(60, b"\xff") for part in parts))
    assert [(p.dst_port, p.tcp_flags) for p in packets] == [(22, 0), (22, SYN), (22, 0)]
    assert counts == {"malformed_tiny_fragment": 1, "decoded": 2}


def test_fragmenting_a_tunnel_does_not_hide_its_packet():
    inner = ip(*HOSTS[4], tcp(1, 2, payload=bytes(1460)))
    first = ip("192.0.2.1", "192.0.2.2", Layer(4, inner.data[:1480]), more=True)
    (packet,), counts = decode(ethernet(first))
    assert (summary(packet), counts) == ((*HOSTS[4], 6, 1, 2, 1500, 1460), {"tunnelled": 1})


@pytest.mark.parametrize(
    ("frame", "cause", "ports"),
    [
        (ethernet(V4)[:13], "link_header", []),
        (ethernet(arp(*HOSTS[4]))[:40], "arp", []),
        (ethernet(Layer(0x0800, V6.data)), "ip_version", []),
        (ethernet(V4)[:30], "ip_header", []),
        (changed(ethernet(V4), 14, b"\x44"), "ip_header", []),
        (changed(ethernet(V4), 16, b"\0\x13"), "ip_header", []),
        (changed(ethernet(V4), 16, b"\1\0"), "ip_length", [80]),
        (ethernet(ip(*HOSTS[6], Layer(60, b"\6\x09" + bytes(30)))), "ipv6_extension", [0]),
        (outer(Layer(6, SEGMENT.data[:19])), "transport_header", [0]),
        (changed(ethernet(V4), 46, b"\x40"), "tcp_offset", [0]),
        (changed(ethernet(V4), 46, b"\xf0"), "tcp_offset", [0]),
        (changed(outer(udp(1, 2)), 38, b"\0\x09"), "udp_length", [0]),
        (outer(Layer(47, b"\0")), "tunnel_header", [0]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_packets_are_counted_by_cause(frame, cause, ports):
    packets, counts = decode(frame)
    assert ([packet.dst_port for packet in packets], counts) == (ports, {f"malformed_{cause}": 1})


def test_wifi_frames_without_readable_data_are_counted():
    beacon, acknowledgement, no_data = wifi(0x80), wifi(0xD4)[:10], wifi(0x48, body=b"")
    packets, counts = decode(wifi(flags=0x41), beacon, acknowledgement, no_data, link_type=105)
    assert (packets, counts) == ([], {"encrypted_wifi": 1, "not_ip": 3})


def test_avtp_is_counted_apart_from_other_frames():
    avtp, lldp = Layer(0x22F0, bytes(50)), Layer(0x88CC, bytes(50))
    packets, counts = decode(ethernet(avtp), ethernet(vlan(avtp)), ethernet(lldp))
    assert (packets, counts) == ([], {"avtp": 2, "not_ip": 1})


def test_a_buffer_that_is_too_small_is_refused():
    with pytest.raises(ValueError, match="room"):
        Decoder(Counter()).decode(batch([ethernet(V4)], 1), into=np.zeros(1, PACKET))
