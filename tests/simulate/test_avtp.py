import shutil
import subprocess
from collections import Counter

import numpy as np
import pytest

from vedette.simulate import avtp
from vedette.simulate.avtp import attacks, talkers


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    path = tmp_path_factory.mktemp("avtp") / "a.pcap"
    avtp.write(path, 6000, seed=3)
    return path


def attacked(name):
    random = np.random.default_rng(1)
    talker = talkers.camera(random)
    genuine = talkers.send(talker, 1000, random)
    return genuine, attacks.ATTACKS[name](talker, genuine, range(200, 1000), random)


def test_a_seed_gives_the_same_frames_and_each_has_a_label(capture, tmp_path):
    avtp.write(tmp_path / "b.pcap", 6000, seed=3)
    assert (tmp_path / "b.pcap").read_bytes() == capture.read_bytes()
    header, *labels = capture.with_suffix(".pcap.labels.csv").read_text().splitlines()
    assert (header, len(labels)) == ("label", 6000)
    assert {"benign", "replay", "lone frame", "flood", "rewritten replay"} <= set(labels)


@pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")
def test_wireshark_reads_valid_checksums_and_ieee_1722(capture):
    options = ["-o", "eth.fcs:Always", "-o", "eth.check_fcs:TRUE", "-c", "300", "-T", "fields"]
    fields = ["-e", "eth.fcs.status", "-e", "iec61883.stream_data_len", "-e", "iec61883.fmt"]
    lines = subprocess.run(
        ["tshark", "-r", capture, *options, *fields], capture_output=True, check=True
    ).stdout
    assert Counter(lines.decode().splitlines()) == {"1\t392\t0x20": 300}


def test_frames_have_the_checksum_and_the_length_that_the_standards_ask_for(capture):
    frame = capture.read_bytes()[24 + 16 :][:438]  # after pcap's two headers
    remainder = 0xFFFFFFFF
    for bit in np.unpackbits(np.frombuffer(frame, np.uint8), bitorder="little").tolist():
        remainder = remainder << 1 & 0xFFFFFFFF ^ 0x04C11DB7 * (remainder >> 31 ^ bit)
    assert remainder == 0xC704DD7B  # what IEEE 802.3's CRC leaves of a sound frame
    assert int.from_bytes(frame[38:40]) == len(frame[42:-4])
    assert frame[46] & 0x3F == 0x20  # IEC 61883-4


def test_a_camera_has_the_measured_layout():
    frames = attacked(attacks.REPLAY)[0].frames
    assert frames.shape == (1000, 434)
    assert {bytes(frame[12:20]).hex() for frame in frames} == {"8100600222f00088"}
    assert {bytes(frame[38:45]).hex() for frame in frames} == {"01885fa03f06c4"}
    assert frames[:, 20].tolist() == [n % 256 for n in range(1000)]
    assert frames[:, 45].tolist() == [16 * n % 256 for n in range(1000)]
    packets = frames[:, 50:].reshape(-1, 192)
    assert set(packets[:, 4]) == {0x47}
    assert set(np.diff(packets[packets[:, 6] == 0x41, 7]) % 16) == {1}


@pytest.mark.parametrize("name", [attacks.REPLAY, attacks.CLIP, attacks.LONE, attacks.FLOOD])
def test_the_genuine_frames_carry_on_under_an_attack(name):
    genuine, traffic = attacked(name)
    assert np.array_equal(traffic.frames[traffic.labels == 0], genuine.frames)
    assert (np.diff(traffic.time_us) >= 0).all()


def test_the_papers_replay_is_36_frames_of_one_picture():
    traffic = attacked(attacks.REPLAY)[1]
    distinct = np.unique(traffic.frames[traffic.labels > 0], axis=0)
    assert distinct[:, 20].tolist() == list(range(36))
    assert len(np.unique(distinct[:, 50:54], axis=0)) == 1


def test_a_rewritten_frame_follows_the_one_before():
    traffic = attacked(attacks.REWRITTEN)[1]
    steps = np.diff(traffic.frames[:, [20, 45]], axis=0)[traffic.labels[1:] > 0]
    assert np.unique(steps, axis=0).tolist() == [[1, 16]]
