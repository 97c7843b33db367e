import io
import struct
from ipaddress import IPv4Address

import numpy as np
import pytest

from benchmarks.network_detection import attacks_in, packets_of
from vedette.simulate.network import write, write_home
from vedette.simulate.network.attacks import ATTACKS
from vedette.simulate.network.benign import ACTIVITIES
from vedette.simulate.network.flows import start
from vedette.simulate.network.frames import write_packets
from vedette.simulate.network.recording import record, stage
from vedette.simulate.network.scene import Rule, Scene
from vedette.sources.packets.layout import ARP, LATER_FRAGMENT, UDP
from vedette.sources.places import network_words
from vedette.sources.rules import NO_RULE, RuleSet

EVERY_ATTACK = list(dict.fromkeys(attack for group in ATTACKS.values() for attack in group))


def scene_of(seed, is_ipv6=False):
    return Scene(np.random.default_rng(seed), budget=(1, 3000)[seed % 2], is_ipv6=is_ipv6)


def name_of(function):
    return function.__name__


def test_a_seed_gives_the_same_files_and_another_seed_others(tmp_path):
    def files(name, seed):
        write(tmp_path / name, 5000, seed)
        return (tmp_path / name).read_bytes(), (tmp_path / f"{name}.labels.csv").read_bytes()

    assert files("a", 1) == files("b", 1) != files("c", 2)


def test_a_small_file_has_about_the_packets_asked_for_and_every_class(tmp_path):
    write(path := tmp_path / "small.pcap", 40_000, 0)
    packets = packets_of(path)
    assert 40_000 <= len(packets) < 50_000
    assert (np.diff(packets["time_us"]) >= 0).all()
    assert {rule.label for rule in attacks_in(path)} == set(ATTACKS)
    assert ARP in packets["protocol"] and packets["src_high"].any()


def test_one_record_still_gives_a_whole_attack(tmp_path):
    write(path := tmp_path / "tiny.pcap", 1, 0)
    assert attacks_in(path) and len(packets_of(path)) >= 20


def test_the_demo_scene_tells_its_story(tmp_path):
    write_home(path := tmp_path / "home.pcap")
    rules = sorted(attacks_in(path), key=lambda rule: rule.start)
    labels = [rule.label for rule in rules]
    assert labels == ["ARP sweep", "port scan", "password guessing", "SYN flood"]
    assert {rule.src_ip for rule in rules} == {network_words("192.168.0.2")}
    assert {rule.dst_ip for rule in rules[1:]} == {network_words("192.168.0.3")}


def test_the_labels_tell_two_attacks_apart_that_run_at_once(tmp_path):
    scene, times = scene_of(0), np.arange(10.0)

    def episode(label, ports, port):
        start(scene, UDP, times, scene.client, scene.server, ports).out()
        return stage(Rule(label, scene.client, scene.server, UDP, port), scene.take(), at_s=1)

    episodes = [episode("wide", 100 + times, None), episode("narrow", 7, 7)]
    with record(path := tmp_path / "both.pcap") as recording:
        recording.add(scene, [], episodes)
    rules, packets = attacks_in(path), packets_of(path)
    labels = [rules[at].label for at in RuleSet(rules, both_ways=True).first_match(packets)]
    assert labels == ["wide", "narrow"] * 10


@pytest.mark.parametrize("activity", dict.fromkeys(ACTIVITIES), ids=name_of)
def test_ordinary_traffic_leaves_the_attacks_their_pair_of_hosts(activity):
    for seed in range(12):
        activity(scene := scene_of(seed, is_ipv6=seed % 3 == 0))
        packets = scene.take()
        assert (packets["time_s"] >= 0).all() and (packets["payload_bytes"] >= 0).all()
        assert not ((packets["src"] == scene.client) & (packets["dst"] == scene.server)).any()


@pytest.mark.parametrize("attack", EVERY_ATTACK, ids=name_of)
@pytest.mark.parametrize("seed", [0, 1], ids=["IPv4", "IPv6"])
def test_the_labels_pick_out_an_attack(attack, seed, tmp_path):
    scene = scene_of(seed, is_ipv6=bool(seed))
    with record(path := tmp_path / "attack.pcap") as recording:
        recording.add(scene, [], [stage(attack(scene), scene.take(), at_s=3)])
    rules = attacks_in(path)
    assert attack in ATTACKS[rules[0].label]
    # The rest are errors that the attack provokes.
    assert (RuleSet(rules, both_ways=True).first_match(packets_of(path)) != NO_RULE).mean() > 0.45


@pytest.mark.parametrize(("is_ipv6", "header_bytes"), [(False, 20), (True, 48)])
def test_a_long_datagram_leaves_in_fragments(is_ipv6, header_bytes, tmp_path):
    scene = scene_of(0, is_ipv6)
    start(scene, UDP, np.zeros(1), scene.client, scene.server, 7, 53).out(3000)
    with record(path := tmp_path / "long.pcap") as recording:
        recording.add(scene, [scene.take()], [])
    packets = packets_of(path)
    assert list(packets["ip_bytes"] - header_bytes) == [1448, 1448, 3008 - 2 * 1448]
    assert list(packets["traits"] & LATER_FRAGMENT) == [0, 1, 1]
    assert list(packets["src_port"]) == [53] * 3


def test_the_ipv4_header_has_a_true_checksum():
    scene, file = scene_of(0), io.BytesIO()
    client, server = int(IPv4Address("192.0.2.1")), int(IPv4Address("192.0.2.2"))
    start(scene, UDP, np.zeros(1), client, server, 7, 53).out(100)
    write_packets(file, scene.take(), 0, is_ipv6=False)
    # 4500 + 0080 + 4011 + c000 + 0201 + c000 + 0202 folds to 0996.
    words = struct.unpack_from(">10H", file.getvalue(), 16 + 14)
    assert words == (0x4500, 128, 0, 0, 0x4011, 0xF669, 0xC000, 0x0201, 0xC000, 0x0202)
