import math
import os
import select
import socket
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.flights import DATE_US, columns_of, gps_frame, link, mavlink_2, samples_of, tlog
from vedette.errors import VedetteError
from vedette.sources.uav.link import read_link
from vedette.sources.uav.mavlink import Parser
from vedette.sources.uav.telemetry import MESSAGES

VEHICLE = link()
FRAMES = [gps_frame(VEHICLE, 100 + n) for n in range(50)]


def attitude(time_s, roll=0):
    return VEHICLE.attitude_encode(round(time_s * 1000), roll, 0, 1, 0, 0, 0).pack(VEHICLE)


def test_messages_become_signals_in_their_units(read):
    others = [
        VEHICLE.global_position_int_encode(99_900, 0, 0, 0, 0, -150, 250, 0, 0),
        VEHICLE.scaled_pressure_encode(99_900, 1013.25, 0, 0),
        VEHICLE.ekf_status_report_encode(0, 0.25, 0.5, 0, 0, 0),
    ]
    pascals = VEHICLE.highres_imu_encode(100_900_000, *[0] * 9, 100_129, 0, 0, 0, 0)
    first = gps_frame(VEHICLE, 100, h_acc=1500, v_acc=2500, vel_acc=250)
    frames = [*(m.pack(VEHICLE) for m in others), attitude(99.9, -0.5), first]
    columns = read(tlog([*frames, pascals.pack(VEHICLE), FRAMES[1]]))
    expected = {"hdop": 0.9, "horizontal_accuracy_m": 1.5, "speed_accuracy_m_s": 0.25} | {
        "velocity_east_m_s": 3,
        "estimator_north_m_s": -1.5,
        "position_test_ratio": 0.5,
        "tilt_rad": 0.5,
    }
    assert {name: columns[name][0] for name in expected} == pytest.approx(expected)
    assert columns["baro_altitude_m"] == pytest.approx([0, 100], abs=0.2)  # by the ISA's tables


def test_what_mavlink_1_lacks_or_marks_unknown_is_missing(read):
    old = link(version=1)
    columns = read(tlog(gps_frame(old, n, satellites=255, hdop=65535) for n in (1, 2, 3)))
    for name in ("satellites", "hdop", "horizontal_accuracy_m", "noise"):
        assert np.isnan(columns[name]).all()


def test_repeats_are_dropped_but_reports_without_a_fix_go_on(read):
    frames = [FRAMES[0], FRAMES[1], FRAMES[1], FRAMES[0], FRAMES[2]]
    for time_s in (103, 104):  # ArduPilot repeats the time of its last fix
        frames += [attitude(time_s), gps_frame(VEHICLE, 102, fix=1)]
    assert read(tlog(frames))["time_s"].tolist() == [100, 101, 102, 103, 104]


def test_dates_are_put_on_the_boot_clock_even_when_they_jump(read):
    frames = []
    for n, date_s in enumerate([0, 1, -86_400, -86_399]):
        frames += [attitude(100 + n), gps_frame(VEHICLE, DATE_US / 1e6 + date_s)]
    assert read(tlog(frames))["time_s"].tolist() == [100, 101, 102, 103]


@pytest.mark.parametrize("dates_s", [[0, 1, -1, 0], [0, 1, 1, 1], [0, 1, -9e7, 9e7]])
@pytest.mark.parametrize("has_boot_clock", [True, False])
def test_no_date_can_silence_a_vehicle_or_end_its_flight(read, dates_s, has_boot_clock):
    frames = []
    for n, date_s in enumerate(dates_s):
        frames += [attitude(100 + n)] * has_boot_clock
        frames.append(gps_frame(VEHICLE, DATE_US / 1e6 + date_s, satellites=12 - n))
    columns = read(tlog(frames))
    assert columns["satellites"].tolist() == [12, 11, 10, 9]
    assert (columns["interval_s"][1:] > 0).all()


def test_one_late_frame_is_no_reboot(read):
    frames = [*FRAMES[1:10], FRAMES[0], FRAMES[10]]
    assert read(tlog(frames))["interval_s"][1:].tolist() == [1] * 9


def test_a_log_whose_start_is_gone_is_known_by_its_name(read):
    assert len(read(bytes(5000) + tlog(FRAMES), "a.tlog")["time_s"]) == 50


def test_vehicles_and_reboots_are_separate_flights(tmp_path):
    other = link(system=2)
    frames = [frame for n in range(3) for frame in (FRAMES[n], gps_frame(other, 7 + n))]
    (tmp_path / "a.tlog").write_bytes(
        tlog([*frames, gps_frame(VEHICLE, 20), gps_frame(VEHICLE, 21)])
    )
    parts = samples_of(tmp_path / "a.tlog")
    assert [(p.flight.vehicle, len(p)) for p in parts] == [("1/1", 3), ("1/1", 1), ("2/1", 3)]
    assert len({part.flight for part in parts}) == 3


@pytest.mark.parametrize("stamped", [True, False])
@pytest.mark.parametrize("at", [0, 1, 7, 20], ids=["start", "length", "id", "payload"])
def test_a_corrupt_frame_loses_only_itself(read, caplog, stamped, at):
    broken = bytearray(FRAMES[20])
    broken[at] ^= 0xC0
    frames = [*FRAMES[:20], bytes(broken), *FRAMES[21:]]
    times = read(tlog(frames) if stamped else b"".join(frames))["time_s"]
    assert set(range(100, 150)) - set(times) == {120}
    assert ("skipped 1 damaged part" in caplog.text) == (at != 7)  # that may be another dialect's
    assert "cut short" not in caplog.text


def test_signed_frames_and_other_dialects_are_no_damage(read, caplog):
    signer = link()
    signer.signing.secret_key, signer.signing.sign_outgoing = bytes(32), True
    foreign = b"\xfd\x02\x00\x00\x00\x01\x01\x01\x02\xee" + bytes(4)
    assert len(read(tlog([*FRAMES[:3], foreign, gps_frame(signer, 103), FRAMES[4]]))["time_s"]) == 5
    assert not caplog.text


def test_another_dialects_message_under_a_known_id_is_no_damage(read, caplog):
    clash = b"\xfe\x05\x00\xff\xbe\x8e" + bytes(7)  # as one ground station sends every second
    assert len(read(tlog([*FRAMES[:3], clash, clash, FRAMES[3], clash]))["time_s"]) == 4
    assert not caplog.text


def test_a_frame_with_an_unknown_incompatibility_flag_is_not_read(read):
    body = FRAMES[3][1:2] + b"\x02" + FRAMES[3][3:-2]
    checksum = mavlink_2.x25crc(body + bytes([mavlink_2.MAVLink_gps_raw_int_message.crc_extra]))
    flagged = b"\xfd" + body + checksum.crc.to_bytes(2, "little")
    assert read(tlog([*FRAMES[:3], flagged, FRAMES[4]]))["time_s"].tolist() == [100, 101, 102, 104]


@pytest.mark.parametrize("lost", [1, 30, len(FRAMES[0]) + 3])
def test_a_log_cut_short_yields_its_earlier_records_and_says_so(read, caplog, lost):
    assert len(read(tlog(FRAMES)[:-lost])["time_s"]) == 49
    assert "flight.log: is cut short" in caplog.text and "damaged" not in caplog.text


@settings(max_examples=100)
@given(st.binary(max_size=60), st.integers(1, 90), st.sampled_from([0, 8]))
def test_frames_are_found_around_any_junk_in_pieces_of_any_size(junk, size, gap):
    join = tlog if gap else b"".join
    data, parser = join(FRAMES[:4]) + junk + join(FRAMES[4:8]), Parser(MESSAGES, gap)
    found = [m for at in range(0, len(data), size) for m in parser.parse(data[at : at + size])]
    times = [message.fields["time_usec"] for message in [*found, *parser.finish()]]
    assert times == [10**6 * n for n in range(100, 108)]


def test_real_logs_have_the_reports_that_pymavlink_counts(shared, caplog):
    for name, count in ("flight", 2858 - 1), ("vtol", 799):
        columns = columns_of(shared / f"uav/mavlink-tlog/{name}.tlog.xz")
        assert len(columns["time_s"]) == count - 1  # each repeats one, and a reboot costs one
    assert "flight.tlog.xz: is cut short" in caplog.text and "damaged" not in caplog.text


def heard(batches, count):
    times = []
    for _, batch in zip(range(100), batches, strict=False):
        times += [time_s for samples in batch for time_s in samples.time_s]
        if len(times) >= count:
            break
    return times


def test_udp_listens_on_loopback_and_never_answers(caplog):
    caplog.set_level("INFO", "vedette")
    batches = read_link("udp:0", threading.Event())
    assert next(batches) == []
    host, port = caplog.records[-1].args
    assert host == "127.0.0.1"
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as vehicle:
        data = b"".join(FRAMES[:5])
        for at in range(0, len(data), 25):  # as a serial bridge splits it
            vehicle.sendto(data[at : at + 25], (host, port))
        assert heard(batches, 5) == [100, 101, 102, 103, 104]
        assert not select.select([vehicle], [], [], 0.1)[0]
    with pytest.raises(VedetteError, match="cannot listen there: Address already in use"):
        next(read_link(f"udp:{host}:{port}", threading.Event()))
    batches.close()


def test_a_link_says_when_it_is_silent_and_when_it_is_heard(caplog, monkeypatch):
    caplog.set_level("INFO", "vedette")
    monkeypatch.setattr("vedette.sources.uav.link.QUIET_S", 0)
    batches = read_link("udp:0", threading.Event())
    assert next(batches) == next(batches) == []
    listening, silent = caplog.records
    assert silent.getMessage() == "udp:0: no GPS report for 0 s, so nothing is judged"
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as vehicle:
        vehicle.sendto(b"".join(FRAMES[:5]), listening.args)
        heard(batches, 5)
    assert caplog.messages[2] == "udp:0: GPS reports are coming in"
    batches.close()


def test_a_serial_port_is_read_and_never_written_to():
    radio, port = os.openpty()
    batches = read_link(f"{os.ttyname(port)}:115200", threading.Event())
    next(batches)
    os.write(radio, b"\x00noise" + b"".join(FRAMES[:5]))
    assert heard(batches, 5) == [100, 101, 102, 103, 104]
    assert not select.select([radio], [], [], 0.1)[0]
    os.close(radio)
    with pytest.raises(VedetteError, match="the link is gone"):
        heard(batches, math.inf)
    os.close(port)


@pytest.mark.parametrize("interface", ["udp:", "udp:70000", "udp:127.0.0.1:x"])
def test_a_bad_address_is_refused(interface):
    with pytest.raises(VedetteError, match="expected udp:PORT"):
        next(read_link(interface, threading.Event()))
