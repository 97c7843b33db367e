import zlib
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import avtp
from tests.packets import ethernet, ip, udp
from vedette.errors import VedetteError
from vedette.sources.avtp import find_avtp, holds_avtp
from vedette.sources.avtp.labels import WindowLabels
from vedette.sources.avtp.recordings import labelled_inputs, read_batches, read_whole
from vedette.sources.packets import FRAME, Frames
from vedette.sources.reading import Reading

BODY, SOURCE = avtp.body(7, 123_456_789), avtp.ADDRESSES[6:]
TAGGED, NO_TAG = avtp.ADDRESSES + avtp.TAG + BODY, bytes.fromhex("81000000")
FORMS = TAGGED, TAGGED[:12] + BODY, TAGGED[:19] + b"\x98" + TAGGED[20:]  # the last is version 1
GPTP = avtp.ADDRESSES + bytes.fromhex("88f7") + bytes(44)
IP = ethernet(ip("10.0.0.1", "10.0.0.2", udp(1, 2, BODY)))


def batch(frames, link_type=1):
    index = np.zeros(len(frames), FRAME)
    index["captured_bytes"] = index["wire_bytes"] = [len(frame) for frame in frames]
    index["offset"] = np.cumsum(index["captured_bytes"]) - index["captured_bytes"]
    index["link_type"] = link_type
    return Frames(np.frombuffer(b"".join(frames), np.uint8), index, 100)


@pytest.mark.parametrize(
    ("frame", "link_type", "start"),
    [
        (TAGGED, 1, TAGGED[:16]),
        (TAGGED + zlib.crc32(TAGGED).to_bytes(4, "little"), 1, TAGGED[:16]),
        (avtp.ADDRESSES + BODY, 1, avtp.ADDRESSES + NO_TAG),
        (avtp.ADDRESSES + bytes.fromhex("88a80009") + avtp.TAG + BODY, 1, TAGGED[:16]),
        (bytes(6) + SOURCE + bytes(2) + avtp.TAG + BODY, 113, bytes(6) + SOURCE + avtp.TAG),
        (BODY[:2] + bytes(10) + SOURCE + bytes(2) + BODY[2:], 276, bytes(6) + SOURCE + NO_TAG),
    ],
    ids=["tag", "checksum", "no tag", "two tags", "cooked", "cooked 2"],
)
def test_every_framing_gives_the_same_layout(frame, link_type, start):
    (header,) = find_avtp(batch([frame], link_type), Counter()).headers
    assert bytes(header) == start + BODY[:42]


def test_a_version_1_header_is_laid_out_as_version_0():
    clock = bytes.fromhex("01020304")  # the low half of 64 bits
    longer = BODY[:3] + b"\x98\0\0" + BODY[6:14] + b"\1\1\1\7" + b"high" + clock + b"gPTP  id"
    found = find_avtp(batch([TAGGED[:16] + longer + BODY[18:]]), Counter())
    assert bytes(found.headers[0]) == TAGGED[:30] + clock + TAGGED[34:58] and found.is_stream[0]


def test_other_traffic_is_passed_over_and_frames_keep_their_numbers():
    counts = Counter()
    found = find_avtp(batch([GPTP, TAGGED, IP, TAGGED[:25], TAGGED[:40], IP]), counts)
    assert found.numbers.tolist() == [101, 104]
    assert bytes(found.headers[1]) == TAGGED[:40] + bytes(18)
    assert counts == {"malformed_avtp": 1}


@given(st.lists(st.tuples(st.sampled_from([*FORMS, IP]), st.integers(0, 80))))
def test_a_cut_frame_never_shows_its_neighbours_bytes(cuts):
    frames = [frame[:size] for frame, size in cuts]
    together = find_avtp(batch(frames), Counter()).headers
    alone = [header for f in frames for header in find_avtp(batch([f]), Counter()).headers]
    assert together.tolist() == [header.tolist() for header in alone]


def test_a_capture_without_avtp_is_known_and_refused(tmp_path):
    (plain,) = Reading.of(avtp.save(tmp_path / "plain.pcap", [IP, GPTP])).streams
    (mixed,) = Reading.of(avtp.save(tmp_path / "mixed.pcap", [IP, GPTP, TAGGED])).streams
    assert (holds_avtp(plain), holds_avtp(mixed)) == (False, True)
    with pytest.raises(VedetteError, match=r"plain\.pcap: has no AVTP frames among 2 packets"):
        list(read_batches(plain))


def test_a_capture_of_the_replayed_frames_labels_those_that_equal_them(tmp_path):
    frames, injected = avtp.replayed(avtp.talk(50), at={20})
    frames[25] = frames[25][:-1] + b"\0"
    injected[25] = False
    avtp.save(tmp_path / "drive.pcap", frames)
    untagged = [frame[:12] + frame[16:] + b"sum!" for frame in avtp.recording()]
    labels = avtp.save(tmp_path / "single.pcap", untagged)
    (only,) = labelled_inputs(Reading.of(tmp_path, labels=labels))
    assert read_whole(*only).injected.tolist() == injected.tolist()


def test_a_label_stays_on_for_a_window_of_its_own_stream_across_batches():
    ours, theirs = avtp.talk(6), avtp.talk(2, stream=bytes(8))
    widen = WindowLabels(3, benign_labels=1)
    first = widen(find_avtp(batch([*ours[:2], *theirs]), Counter()), np.array([0, 2, 0, 0]))
    second = widen(find_avtp(batch(ours[2:]), Counter()), np.zeros(4, int))
    assert [*first, *second] == [0, 2, 0, 0, 2, 2, 0, 0]
