"""Live capture, inside a network namespace that each test makes for itself."""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from threading import Event

import pytest

from tests.namespaces import add_pair, link, own_network, send
from tests.packets import Layer, arp, ethernet, ip, tcp, udp, vlan
from tests.sources.packets.samples import contents
from vedette.errors import UsageError, VedetteError
from vedette.sources.network.traffic import native_code
from vedette.sources.packets import Interface, read_frames
from vedette.sources.reading import Reading

TCP, UDP = (ethernet(ip("10.0.0.1", "10.0.0.2", inner)) for inner in (tcp(1, 80), udp(1, 53)))
TAGGED = ethernet(vlan(ip("10.0.0.1", "10.0.0.2", tcp(1, 80)), 7, kind=0x88A8))
ARP = ethernet(arp("10.0.0.1", "10.0.0.2"))


@pytest.fixture(autouse=True)
def namespace():
    with own_network():
        if (chatter := Path("/proc/sys/net/ipv6/conf/default/disable_ipv6")).exists():
            chatter.write_text("1")
        add_pair()
        yield


class Capture:
    def __init__(self, name="near", bpf=None):
        self.stop, self.counts, self.found = Event(), Counter(), []
        self.batches = read_frames(Interface(name, bpf), self.stop, self.counts)
        next(self.batches)

    def wait(self, until):
        deadline = time.monotonic() + 10
        while not until():
            assert time.monotonic() < deadline
            self.found += contents(next(self.batches))

    def finish(self):
        self.stop.set()
        self.found += [frame for frames in self.batches for frame in contents(frames)]
        return [frame for _, frame, _, _ in self.found]


@pytest.mark.parametrize(
    ("name", "bpf", "message"), [("nera", None, "no such"), ("near", "port eighty", "not valid")]
)
def test_a_mistake_is_refused_before_anything_is_compiled(name, bpf, message):
    with pytest.raises(VedetteError, match=message):
        native_code(Reading(interface=name, bpf=bpf))


def test_stopping_drains_the_ring_and_tags_are_put_back():
    capture, sent, started_us = Capture(), [TCP, TAGGED, ARP, UDP] * 2000, time.time() * 1e6
    send(sent)
    assert capture.finish() == sent
    assert started_us <= capture.found[0][0] <= capture.found[-1][0] <= time.time() * 1e6
    assert [wire for _, _, wire, _ in capture.found] == list(map(len, sent))
    assert +capture.counts == {"packets": 8000}


def test_a_quiet_interface_is_promiscuous_and_tells_the_time():
    capture = Capture()
    assert 0 < time.time() - next(capture.batches).now_us / 1e6 < 5
    assert "promiscuity 1" in subprocess.getoutput("ip -d link show near")


def test_long_frames_keep_their_headers_and_their_wire_length():
    capture = Capture()
    send([TCP + bytes(1400)])
    assert capture.finish() == [(TCP + bytes(1400))[:512]]
    assert capture.found[0][2] == 1454


@pytest.mark.parametrize(
    ("name", "bpf", "kept"),
    [
        ("near", "udp port 53", [UDP]),
        ("near", "vlan 7", [TAGGED]),
        ("any", "port 53 or arp", [UDP, ARP]),
    ],
)
def test_a_filter_keeps_what_it_names(name, bpf, kept):
    capture = Capture(name, bpf)
    send([TCP, UDP, TAGGED, ARP])
    assert capture.finish() == kept


@pytest.mark.parametrize("name", ["lo", "any"])
def test_loopback_packets_count_once(name):
    link("set lo up")
    capture = Capture(name)
    with socket.socket(type=socket.SOCK_DGRAM) as talker:
        talker.bind(("127.0.0.1", 0))
        for _ in range(3):
            talker.sendto(b"same", talker.getsockname())
    assert len(capture.finish()) == 3


def test_any_counts_a_routed_packet_once_and_a_repeated_one_again():
    add_pair("inner", "outer")
    capture = Capture("any")
    send([TCP, TCP])
    routed = ethernet(ip("10.0.0.1", "10.0.0.2", tcp(1, 80), ttl=63), src="02:00:00:00:00:0c")
    spanning_tree = ethernet(Layer(38, b"\x42\x42\x03" + bytes(35)))
    send([routed, UDP, spanning_tree], "inner")
    assert capture.finish() == [TCP, TCP, UDP, spanning_tree]


@pytest.mark.skipif(not os.access("/dev/net/tun", os.W_OK), reason="needs /dev/net/tun")
def test_an_interface_without_link_headers_gives_raw_ip():
    set_interface, tunnel_without_prefix = 0x400454CA, 0x1001
    with Path("/dev/net/tun").open("r+b", buffering=0) as tunnel:
        fcntl.ioctl(tunnel, set_interface, struct.pack("16sH22x", b"vpn", tunnel_without_prefix))
        link("set vpn up")
        capture = Capture("vpn", "tcp port 80")
        tunnel.write(UDP[14:])
        tunnel.write(TCP[14:])
        assert capture.finish() == [TCP[14:]]
    assert capture.found[0][3] == 101


def test_what_the_ring_cannot_hold_is_counted():
    capture = Capture()
    send([TCP + bytes(500)] * 130_000)
    capture.stop.set()
    kept = sum(len(frames.index) for frames in capture.batches)
    assert 0 < capture.counts["kernel_drops"] == 130_000 - kept


@pytest.mark.parametrize(
    ("away", "back"), [("set near down", lambda: link("set near up")), ("del near", add_pair)]
)
def test_capture_resumes_when_the_link_comes_back(away, back, caplog):
    caplog.set_level("INFO", "vedette")
    capture = Capture(bpf="tcp or arp")
    send([TCP])
    link(away)
    capture.wait(lambda: "near: the link is down" in caplog.text)
    back()
    capture.wait(lambda: "near: the link is up" in caplog.text)
    send([UDP, ARP])
    assert "promiscuity 1" in subprocess.getoutput("ip -d link show near")
    assert capture.finish() == [TCP, ARP]
    assert capture.counts["link_downs"] == 1


@pytest.mark.parametrize(
    ("name", "bpf", "error", "message"),
    [
        ("eth9", None, VedetteError, "eth9: no such interface; there are .*near"),
        ("near", "tcp prot 80", UsageError, "'tcp prot 80' is not valid: .*syntax error"),
        ("any", "ether broadcast", UsageError, "needs an Ethernet interface"),
        ("any", "(vlan 7)", UsageError, "needs an Ethernet interface"),
    ],
)
def test_mistakes_are_explained(name, bpf, error, message):
    with pytest.raises(error, match=message):
        Capture(name, bpf)


@pytest.mark.skipif(not shutil.which("setpriv"), reason="needs setpriv")
def test_cap_net_raw_is_needed_and_is_enough():
    code = (
        "import collections, threading; from vedette.sources.packets import *;"
        "next(read_frames(Interface('near', 'tcp'), threading.Event(), collections.Counter()))"
    )

    def errors(capabilities):
        command = ["setpriv", f"--bounding-set={capabilities}", sys.executable, "-c", code]
        return subprocess.run(command, capture_output=True, text=True).stderr

    assert "near: capturing needs the CAP_NET_RAW capability" in errors("-all")
    assert errors("-all,+net_raw") == ""
