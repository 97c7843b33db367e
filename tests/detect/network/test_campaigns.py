"""One attack after or amid another, between the same hosts. The built-in detector finds both."""

from collections import Counter
from functools import cache
from itertools import permutations

import pytest

import vedette
from tests.detect.network import scenes
from tests.packets import pcap

ATTACKS = {
    scenes.syn_scan: ("port scan", 200, 1000),
    scenes.telnet_sweep: ("host sweep", 50, 254),
    scenes.arp_sweep: ("ARP sweep", 50, 254),
    scenes.own_syns: ("SYN flood", 100, 500),
    scenes.one_socket_udp: ("UDP flood", 1500, 4500),
    scenes.pings: ("ICMP flood", 200, 800),
    scenes.ntp_answers: ("reflection flood", 200, 600),
    scenes.slowloris: ("connection exhaustion", 20, 200),
    scenes.ssh_failures: ("password guessing", 1, 40),
    scenes.arp_poison: ("ARP spoofing", 0.5, 20),
}
# These share a protocol or a port with one of the above, and so share more counters.
KIN = {
    scenes.udp_scan: ("port scan", 50, 300),
    scenes.ping_sweep: ("host sweep", 50, 254),
    scenes.forged_syns: ("SYN flood", 100, 500),
    scenes.telnet_failures: ("password guessing", 1, 40),
}
EVERY = ATTACKS | KIN
PAIRS = [(a, b) for a, b in permutations(EVERY, 2) if EVERY[a][0] != EVERY[b][0]]
APART_S = 4000  # by when every count has faded


@cache
def played(scene):
    return scenes.play(scene, *EVERY[scene][1:])


def one_after_another(gap_s, pairs):
    """With no gap, the second begins at the first one's middle packet."""
    for turn, (first, second) in enumerate(pairs):
        begin_s = (
            played(first)[-1][0] + gap_s if gap_s else played(first)[len(played(first)) // 2][0]
        )
        for scene, delay_s in ((first, 0), (second, begin_s - scenes.START_S)):
            yield from ((at_s + delay_s + turn * APART_S, frame) for at_s, frame in played(scene))


def mistakes(path, model, pairs):
    found = [Counter() for _ in pairs]
    for incident in vedette.detect(path, model=model):
        turn = round((incident.first_seen.timestamp() - scenes.START_S) / APART_S)
        found[turn][incident.class_name] += 1
    return {
        (first.__name__, second.__name__): dict(classes)
        for (first, second), classes in zip(pairs, found, strict=True)
        if classes != Counter([EVERY[first][0], EVERY[second][0]])
    }


@pytest.mark.parametrize("gap_s", [0, 2, 60], ids=["at once", "straight after", "a minute later"])
def test_any_two_attacks_are_two_incidents(gap_s, tmp_path):
    frames = sorted(one_after_another(gap_s, PAIRS), key=lambda timed: timed[0])
    (path := tmp_path / "pairs.pcap").write_bytes(pcap(frames, snap_bytes=96))
    assert mistakes(path, vedette.load("builtin:network"), PAIRS) == {}
