import struct
from collections import Counter
from itertools import chain

import numpy as np
import polars as pl
import pytest

import vedette
from tests import avtp
from tests.sources.avtp.test_frames import GPTP, IP, batch
from vedette import kinds
from vedette.cli import run
from vedette.detect.avtp import AvtpSensor
from vedette.detect.avtp.slots import Slots
from vedette.detect.watch import Watch
from vedette.learn.avtp.streams import scores_of
from vedette.simulate.avtp import attacks, talkers
from vedette.sources.avtp.recordings import Recorded

MODEL = "builtin:avtp"
CONTROL = avtp.ADDRESSES + bytes.fromhex("22f0fa00") + bytes(66)


@pytest.fixture
def incidents(tmp_path):
    def find(frames, **options):
        path = avtp.save(tmp_path / "in.pcap", frames, **options)
        return [found for found in vedette.detect(path, model=MODEL) if found.ended]

    return find


def renumbered(frames):
    return [
        f[:20] + bytes([n % 256]) + f[21:45] + bytes([16 * n % 256]) + f[46:]
        for n, f in enumerate(frames)
    ]


def test_an_incident_names_the_stream_and_the_frames_with_no_option_given(tmp_path):
    frames, _ = avtp.replayed(avtp.talk(300), at={100, 125})
    path = avtp.save(tmp_path / "in.pcap", [GPTP, IP, *frames])
    *_, last = vedette.detect(path)
    assert (last.class_name, last.count, last.ended, last.first_seen) == (
        "injected",
        72,
        True,
        None,
    )
    assert last.details["stream_id"] == ["0x00fc700000070000"]
    assert last.details["frames"] == ["103-138", "164-199"]


def test_predict_gives_a_row_for_each_avtp_frame_from_earlier_frames_alone(tmp_path):
    def predicted(frames):
        path = avtp.save(tmp_path / "in.pcap", frames)
        assert run(["predict", str(path), "-o", str(tmp_path / "out.csv")]) == 0
        return pl.read_csv(tmp_path / "out.csv")

    frames, injected = avtp.replayed(avtp.talk(200), at={60, 90})
    whole = predicted([IP, CONTROL, *frames])
    assert whole["frame"].to_list() == list(range(2, len(frames) + 3))
    assert (whole["class"] == "injected").to_list() == [False, *injected]
    assert predicted([IP, CONTROL, *frames[:70]]).equals(whole.head(71))


@pytest.mark.parametrize(
    "frames",
    [
        [frame for n, frame in enumerate(avtp.talk(3000)) if n % 97 and n % 1000 != 98],
        avtp.talk(500, first=40) + avtp.talk(500, clock_ns=3_000_000_000),
        avtp.talk(500) * 3,
        avtp.talk(1000)[:300] + avtp.talk(1000)[450:],
        [*chain(*zip(avtp.talk(400), avtp.talk(400, first=99, stream=bytes(8)), strict=True))],
    ],
    ids=["loss", "restart", "restarts at one time", "outage", "two streams"],
)
def test_a_healthy_streams_faults_raise_no_incident(incidents, frames):
    assert incidents(frames) == []


@pytest.mark.parametrize(
    ("frames", "count"),
    [
        (avtp.replayed(avtp.talk(300), at={100}, injected=avtp.recording()[9:10])[0], 1),
        (avtp.replayed(avtp.talk(300), at={100}, injected=avtp.recording()[:1] * 2000)[0], 2000),
        (renumbered(avtp.replayed(avtp.talk(300), at={100})[0]), 36),
        (avtp.replayed(avtp.talk(300), {50, 99, 150, 200}, avtp.recording(bytes(8)))[0], 3 * 36),
    ],
    ids=["lone frame", "flood", "rewritten", "another talker's"],
)
def test_each_attack_is_one_incident(incidents, frames, count):
    assert [incident.count for incident in incidents(frames)] == [count]


def test_a_long_replay_that_passes_for_a_restart_shows_when_the_stream_returns(incidents):
    clip = avtp.talk(1000, clock_ns=3_000_000_000)
    (incident,) = incidents(avtp.replayed(avtp.talk(400), at={100}, injected=clip)[0])
    assert incident.row == 101


@pytest.mark.parametrize(("sent", "count"), [(300, 36), (292, 36), (300, 100), (1000, 400)])
def test_a_replay_of_the_frames_just_seen_is_an_incident(incidents, sent, count):
    frames = avtp.talk(sent + 200, picture=20)
    assert [found.row for found in incidents(frames[:sent] + frames[sent - count :])] == [sent + 1]


def test_a_clock_that_is_set_back_and_runs_on_raises_no_incident(incidents):
    def five_a_second(first, clock_ns):
        pictures = (
            avtp.talk(2, first=first + 2 * n, clock_ns=clock_ns + n * 2 * 10**8) for n in range(50)
        )
        return [*chain(*pictures)]

    assert incidents(five_a_second(0, 10**9) + five_a_second(100, 9 * 10**9 + 10**7)) == []


def test_a_long_clip_that_loops_in_place_of_the_stream_is_an_incident(incidents):
    clip = avtp.talk(700, first=9, clock_ns=3_000_000_000)
    assert len(incidents(avtp.talk(300) + 4 * clip)) == 1


def stamped(subtype, sequence, clock_ns, version=0):
    """With the common stream header of IEEE 1722-2025, 4.7.4, as Open1722 lays it out."""
    if version:
        header = struct.pack("!BB2x8sIQ", subtype, 0x91, avtp.STREAM, sequence, clock_ns)
    else:
        header = struct.pack(
            "!BBBx8sI", subtype, 0x81, sequence % 256, avtp.STREAM, clock_ns % 2**32
        )
    return avtp.ADDRESSES + avtp.TAG + b"\x22\xf0" + header.ljust(60, b"\0")


def test_a_stream_with_version_1_headers_raises_an_incident_only_when_attacked(incidents):
    audio = [stamped(2, 70_000 + n, 10**18 + 10**6 * n, version=1) for n in range(2000)]
    assert incidents(audio) == []
    (incident,) = incidents(avtp.replayed(audio, at={1900}, injected=audio[:36])[0])
    assert incident.details["frames"] == ["1901-1936"]


def test_control_messages_at_any_pace_raise_an_incident_only_when_replayed(incidents):
    times_ns = np.random.default_rng(0).exponential(1e9, 600).cumsum().astype(int)
    messages = [stamped(5, n, time_ns) for n, time_ns in enumerate(times_ns)]
    assert incidents(messages) == []
    assert len(incidents(avtp.replayed(messages, at={400}, injected=messages[:5])[0])) == 1


@pytest.mark.parametrize("start", ["6e800100", "04900000"], ids=["encrypted", "CRF version 1"])
def test_formats_with_other_headers_are_not_judged(incidents, start):
    head = avtp.ADDRESSES + avtp.TAG + bytes.fromhex("22f0" + start)
    assert incidents([head + (n // 3).to_bytes(4) + bytes(50) for n in range(1000)]) == []


def slow(count, step_s):
    return [avtp.talk(1, first=n, clock_ns=int((n * step_s + 0.5) * 1e9))[0] for n in range(count)]


def mirrored(frames, places):
    order = np.argsort(np.r_[: len(frames), np.arange(len(frames)) + places + 0.5])
    return [frames[n % len(frames)] for n in order]


@pytest.mark.parametrize("step_s", [0.5, 1.5, 2, 3, 10])
def test_a_slow_stream_raises_no_incident_though_it_loses_frames(incidents, step_s):
    frames = [frame for n, frame in enumerate(slow(9000, step_s)) if n % 50 != 49]
    assert incidents(frames, step_s=step_s) == []


def test_a_replay_into_a_slow_stream_is_an_incident(incidents):
    (incident,) = incidents(avtp.replayed(slow(600, 2), at={400})[0])
    assert incident.row == 401 and incident.count in (36, 37)  # the return may be named too


@pytest.mark.parametrize("places", [0, 2, 5, 16])
def test_a_mirrored_stream_raises_an_incident_only_when_attacked(incidents, places):
    assert incidents(mirrored(avtp.talk(1000), places)[41:]) == []
    assert len(incidents(mirrored(avtp.replayed(avtp.talk(600), at={300})[0], places))) == 1


@pytest.mark.parametrize("places", [4, 8, 15])
def test_a_late_frame_raises_no_incident(incidents, places):
    frames = avtp.talk(600)
    frames.insert(299 + places, frames.pop(299))
    assert incidents(frames) == []


@pytest.mark.parametrize("apart", [30, 100, 200])
def test_two_quick_restarts_at_one_clock_raise_no_incident(incidents, apart):
    assert incidents(avtp.talk(200) + avtp.talk(apart) + avtp.talk(600)) == []


def test_a_loop_of_the_latest_few_frames_is_an_incident(incidents):
    frames = avtp.talk(300)
    assert len(incidents(frames + frames[-12:] * 30)) == 1


@pytest.mark.parametrize("count", [300, 3000])
def test_a_flood_under_new_stream_ids_is_one_incident(incidents, count):
    flood = [avtp.talk(1, stream=n.to_bytes(8, "big"))[0] for n in range(count)]
    (incident,) = incidents(avtp.replayed(avtp.talk(200), at={100}, injected=flood)[0])
    assert incident.details["frames"] == [f"101-{100 + count}"]


def test_many_lasting_streams_are_no_flood(incidents):
    streams = [avtp.talk(20, stream=n.to_bytes(8, "big")) for n in range(600)]
    assert incidents([*chain(*zip(*streams, strict=True))]) == []


@pytest.mark.parametrize("stop", [201, 300])
def test_frames_from_a_second_source_are_an_incident(incidents, stop):
    frames = avtp.talk(300)
    frames[200:stop] = [f[:6] + bytes([2] * 6) + f[12:] for f in frames[200:stop]]
    (incident,) = incidents(frames)
    assert (incident.row, incident.count) == (201, stop - 200)
    assert incident.details["src_mac"] == ["02:02:02:02:02:02"]
    scores = scores_of(
        kinds.built_in(kinds.AVTP).graph, [Recorded(avtp.headers(frames), np.zeros(300))]
    )
    assert np.flatnonzero(scores > 0.5).tolist() == list(range(200, stop))  # so in exports too


def test_frames_judged_in_the_background_are_all_reported(incidents):
    frames, _ = avtp.replayed(avtp.talk(50_000), at={100, 30_000, 49_900})
    assert [found.count for found in incidents([frame[:64] for frame in frames])] == [36, 72]


def test_bursts_of_loss_raise_no_incident(incidents):
    assert incidents([f for n, f in enumerate(avtp.talk(1000)) if n % 140 < 100]) == []


def test_streams_without_a_valid_id_are_told_apart_by_their_source(incidents):
    def unnamed(frames, source):
        return [f[:11] + bytes([source]) + f[12:19] + b"\0" + f[20:] for f in frames]

    talkers = unnamed(avtp.talk(300), 1), unnamed(avtp.talk(300, first=99, clock_ns=3 * 10**9), 2)
    assert incidents([*chain(*zip(*talkers, strict=True))]) == []


def test_attacks_far_apart_in_time_are_separate_incidents(incidents):
    frames, _ = avtp.replayed(avtp.talk(700), at={100, 600})
    first, second = incidents(frames, step_s=0.1)
    assert (first.first_seen.timestamp(), first.last_seen.timestamp()) == (10, 13.5)
    assert first.number != second.number


@pytest.mark.parametrize("size", [1, 37, 10_000])
def test_incidents_do_not_depend_on_the_batches(size):
    frames = (
        avtp.talk(100) + avtp.replayed(avtp.talk(700, clock_ns=1_300_000_000), at={400, 420})[0]
    )
    sensor = AvtpSensor(Watch(kinds.built_in(kinds.AVTP)), "in")
    reports = [
        r for at in range(0, len(frames), size) for r in sensor.feed(batch(frames[at : at + size]))
    ]
    reports += sensor.finish()
    assert [(r.update, r.ended) for r in reports] == [(0, False), (1, True)]
    assert reports[-1].count == 72


def test_a_flood_of_new_stream_ids_is_bounded_and_spares_an_established_stream():
    counts = Counter()
    slots = Slots(8, counts)
    (own,) = set(slots.assign(np.full(50, 7, np.uint64))[1:])
    given = slots.assign(np.array([*range(100, 1100), 7], np.uint64))
    assert (given[:-1] < 0).all() and ~own not in given and given[-1] == own
    assert (len(slots.of_id), counts["avtp_streams_evicted"]) == (8, 993)


def test_the_built_in_detector_is_small_and_finds_the_replay_on_new_talkers():
    random, streams = np.random.default_rng(12345), []
    for _ in range(20):
        talker = talkers.camera(random)
        traffic = attacks.replay(
            talker, talkers.send(talker, 4000, random), range(500, 4000), random
        )
        streams.append(Recorded.of(traffic.frames, traffic.labels))
    model, truth = vedette.load(MODEL), np.concatenate([stream.injected for stream in streams])
    flagged = scores_of(model.detector.graph, streams) > model.threshold
    assert 2 * (flagged & truth).sum() / (flagged.sum() + truth.sum()) >= 0.999
    assert model.size_bytes <= 16 * 1024


def test_the_real_replay_is_found_and_the_real_benign_frames_raise_nothing(shared):
    folder = shared / "avtp"
    metrics = vedette.load(MODEL).evaluate(
        folder / "recovered_indoors_injected_500.pcap.xz",
        labels=folder / "recovered_single-MPEG-frame.pcap.xz",
    )
    assert metrics.classes[1].rows == 256 and metrics.classes[1].f1 >= 0.99
    assert not list(vedette.detect(folder / "recovered_indoors_benign_500.pcap.xz", model=MODEL))
