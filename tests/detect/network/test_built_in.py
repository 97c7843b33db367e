"""The built-in detector's targets. The public captures are its development data."""

import pytest

import vedette
from benchmarks.network_detection import ORDINARY, REAL_ATTACKS, find, first_alerts, sort_out
from tests.detect.network import scenes
from tests.packets import pcap
from vedette.simulate.network import write, write_home
from vedette.simulate.network.attacks import ATTACKS


@pytest.fixture(scope="module")
def built_in():
    return vedette.load("builtin:network")


def kinds(path, model):
    return [(found.class_name, found.dst_ip) for found in first_alerts(path, model)]


def test_it_is_small_and_knows_every_class(built_in):
    assert built_in.size_bytes < 64 * 1024
    assert set(built_in.classes) == {"benign", *ATTACKS}


@pytest.mark.parametrize("attack", REAL_ATTACKS, ids=lambda attack: attack.path)
def test_a_real_attack_is_found_at_once_as_a_few_incidents(attack, shared, built_in):
    finding = find(attack, shared / "captures", built_in)
    assert finding.delay_s is not None and finding.delay_s <= 2
    assert len(finding.incidents) <= 3
    assert {found.dst_ip for found in finding.incidents} == {attack.victim}


@pytest.mark.parametrize("pattern", ORDINARY)
def test_real_ordinary_traffic_gives_no_incident(pattern, shared, built_in):
    paths = sorted((shared / "captures").glob(pattern))
    assert paths
    assert {path.name: found for path in paths if (found := kinds(path, built_in))} == {}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("labelled/mqttset/slowite.pcap.xz", [("connection exhaustion", "10.16.120.72")]),
        ("reference-flows/logs/zeek-conn-vertical-scan.json", [("port scan", "45.33.32.156")]),
        ("reference-flows/logs/zeek-conn.json.xz", []),
    ],
)
def test_other_real_inputs(name, expected, shared, built_in):
    assert kinds(shared / "captures" / name, built_in) == expected


def test_a_generated_capture_that_it_has_not_seen(built_in, tmp_path):
    write(path := tmp_path / "unseen.pcap", 600_000, seed=2000)
    findings, false = sort_out(path, built_in)
    for name in ATTACKS:
        found = [finding.delay_s is not None for rule, finding in findings if rule.label == name]
        assert len(found) >= 10 and sum(found) >= 0.9 * len(found), name
    assert max(len(finding.incidents) for _, finding in findings) <= 3
    # Most are near misses, which are made to lie just short of an attack.
    assert len(false) <= 0.05 * len(findings)


def test_the_demo_scene_gives_its_four_attacks_and_nothing_else(built_in, tmp_path):
    write_home(path := tmp_path / "home.pcap")
    found = [name for name, _ in kinds(path, built_in)]
    assert found == ["ARP sweep", "port scan", "password guessing", "SYN flood"]


@pytest.mark.parametrize(
    ("scene", "per_s", "count", "expected"),
    [
        (scenes.syn_scan, 2.5, 100, "port scan"),
        (scenes.udp_scan, 2.5, 100, "port scan"),
        (scenes.telnet_sweep, 5, 254, "host sweep"),
        (scenes.ping_sweep, 5, 254, "host sweep"),
        (scenes.arp_sweep, 5, 254, "ARP sweep"),
        (scenes.forged_syns, 50, 500, "SYN flood"),
        (scenes.one_socket_udp, 3000, 6000, "UDP flood"),
        (scenes.one_socket_udp, 30_000, 3000, "UDP flood"),
        (scenes.pings, 200, 2000, "ICMP flood"),
        (scenes.ntp_answers, 200, 1000, "reflection flood"),
        (scenes.slowloris, 10, 200, "connection exhaustion"),
        (scenes.ssh_failures, 1, 60, "password guessing"),
        (scenes.telnet_failures, 1, 60, "password guessing"),
        (scenes.arp_poison, 0.5, 20, "ARP spoofing"),
        (scenes.syn_scan, 100, 4, None),
        (scenes.telnet_sweep, 1, 20, None),
        (scenes.one_socket_udp, 50, 3000, None),
        (scenes.pings, 5, 600, None),
        (scenes.slowloris, 100, 30, None),
        (scenes.ssh_failures, 0.2, 4, None),
        (scenes.arp_poison, 0.5, 1, None),
        (scenes.announcements, 200, 1000, None),
        (scenes.address_probes, 50, 500, None),
    ],
)
def test_scenes_that_owe_nothing_to_the_generator(
    scene, per_s, count, expected, built_in, tmp_path
):
    (path := tmp_path / "scene.pcap").write_bytes(
        pcap(scenes.play(scene, per_s, count), snap_bytes=96)
    )
    assert [name for name, _ in kinds(path, built_in)] == [expected] * bool(expected)
