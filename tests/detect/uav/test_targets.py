"""The built-in detector. The real flights are development data."""

import lzma
import socket
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

import vedette
from tests.flights import essence, frames_of, samples_of, span_s
from vedette import api, kinds
from vedette.detect.uav import FlightSensor
from vedette.detect.watch import Watch
from vedette.simulate.uav import simulate_flights, write
from vedette.simulate.uav.logs import telemetry_bytes
from vedette.sources.reading import Reading
from vedette.sources.uav.flights import find_logs
from vedette.sources.uav.px4 import FIELDS, reports_of

ONSETS_S = {"jamming": 504.844877, "spoofing": 375.744085}
ACCURACIES = ("horizontal_accuracy_m", "vertical_accuracy_m", "speed_accuracy_m_s")
OTHER_SENSORS = ("baro_altitude_m", "tilt_rad", "estimator_north_m_s", "velocity_test_ratio")


def tables_of(shared, flight):
    return sorted((shared / "uav/attack-dataset" / flight).glob("ace-*.csv.xz"))


@pytest.mark.parametrize("flight", ONSETS_S)
def test_a_real_attack_is_one_incident_found_within_two_seconds(shared, flight):
    paths = tables_of(shared, flight)
    (incident,) = vedette.detect(paths)
    assert 0 <= span_s(incident)[0] - ONSETS_S[flight] <= 2
    assert incident.class_name == "GPS interference"  # neither moves the position
    is_attack = samples_of(*paths)[0].time_s >= ONSETS_S[flight]
    assert (vedette.load("builtin:uav").predict(paths)[is_attack] != "benign").mean() >= 0.95


@pytest.mark.parametrize("name", ["attack-dataset/benign", "px4-ulog", "mavlink-tlog"])
def test_real_flights_with_faults_and_weak_reception_have_no_incident(shared, name):
    assert list(vedette.detect(shared / "uav" / name)) == []


@pytest.mark.parametrize("lacks", [(), ACCURACIES, ACCURACIES + OTHER_SENSORS], ids=len)
@pytest.mark.parametrize("flight", ONSETS_S)
def test_a_real_attack_is_found_in_standard_mavlink_messages(shared, tmp_path, flight, lacks):
    (log,) = find_logs(Reading.of(tables_of(shared, flight)).streams)
    reports = reports_of(log.topics(FIELDS))
    reports |= {name: reports[name] * np.nan for name in lacks} | {
        "utc_s": 1.6e9 + reports["time_s"]
    }
    (tmp_path / "a.tlog").write_bytes(b"".join(telemetry_bytes([reports])))
    (incident,) = vedette.detect(tmp_path / "a.tlog")
    assert 0 <= span_s(incident)[0] - ONSETS_S[flight] <= 2


@pytest.mark.parametrize(
    ("signal", "change"),
    [
        ("north_m", 100),
        ("north_m", 3e6),
        ("altitude_m", 5e5),
        ("satellites", 70),
        ("velocity_east_m_s", 500),
    ],
)
@pytest.mark.parametrize("flight", ONSETS_S)
def test_one_damaged_sample_is_no_attack_and_hides_none(shared, flight, signal, change):
    (samples,) = samples_of(*tables_of(shared, flight))
    samples.signal(signal)[len(samples) // 2] += change
    sensor = FlightSensor(Watch(kinds.built_in("uav")))
    (incident,) = (i for i in [*sensor.feed(samples), *sensor.finish()] if i.ended)
    assert 0 <= span_s(incident)[0] - ONSETS_S[flight] <= 2


@pytest.mark.parametrize(("jump_m", "classes"), [(25, []), (70, ["GPS spoofing"])])
def test_a_clean_jump_in_a_real_flight_is_spoofing_unless_it_is_short(shared, jump_m, classes):
    (samples,) = samples_of(*tables_of(shared, "benign"))
    samples.signal("east_m")[150:190] += jump_m
    sensor = FlightSensor(Watch(kinds.built_in("uav")))
    assert [i.class_name for i in [*sensor.feed(samples), *sensor.finish()] if i.ended] == classes


@pytest.mark.parametrize("flight", ONSETS_S)
def test_one_sound_report_before_an_attack_is_normal_enough(shared, flight):
    (whole,) = samples_of(*tables_of(shared, flight))
    kept = whole.time_s > ONSETS_S[flight] - 1.5
    samples = replace(whole, **{n: getattr(whole, n)[kept] for n in ("time_s", "utc_s", "signals")})
    sensor = FlightSensor(Watch(kinds.built_in("uav")))
    assert 0 <= span_s(next(sensor.feed(samples)))[0] - ONSETS_S[flight] <= 2


def test_a_ulog_file_and_its_tables_give_the_same_incidents(shared):
    (path,) = (shared / "uav/attack-dataset/spoofing").glob("*.ulg.xz")
    from_tables = essence(vedette.detect(tables_of(shared, "spoofing")))
    assert essence(vedette.detect(path)) == from_tables != []


def test_a_real_log_cut_during_the_attack_still_has_it(shared, tmp_path, caplog):
    (path,) = (shared / "uav/attack-dataset/spoofing").glob("*.ulg.xz")
    whole = lzma.decompress(path.read_bytes())
    (tmp_path / "a.ulg").write_bytes(whole[: len(whole) * 95 // 100])
    (incident,) = vedette.detect(tmp_path / "a.ulg")
    assert span_s(incident)[0] < 378 < span_s(incident)[1] < 390
    assert "is cut short" in caplog.text


def test_generated_attacks_are_found_and_close_within_ten_seconds(tmp_path):
    write(tmp_path / "a.ulg", 50_000, seed=7)
    incidents = list(vedette.detect(tmp_path / "a.ulg"))
    attacks = [flight.attack for flight in simulate_flights(50_000, 7) if flight.attack]
    closed, misnamed = 0, 0
    for attack in attacks:
        own = [
            i for i in incidents if span_s(i)[0] <= attack.end_s and span_s(i)[1] >= attack.start_s
        ]
        misnamed += any(i.class_name not in (attack.label, "GPS interference") for i in own)
        for last in own[-1:]:
            open_s = (last.alerted_at - last.first_seen).total_seconds()
            closed += span_s(last)[0] + open_s <= attack.end_s + 10
    assert closed >= 0.95 * len(attacks) > 40
    assert len(incidents) <= 1.1 * len(attacks) and misnamed <= 1


@pytest.fixture(scope="module")
def telemetry_log(tmp_path_factory):
    write(path := tmp_path_factory.mktemp("flights") / "a.tlog", 1200, seed=3)
    return path


def test_reports_do_not_depend_on_how_samples_are_batched(telemetry_log):
    def reports(size):
        sensor, found = FlightSensor(Watch(vedette.load("builtin:uav").detector)), []
        for whole in samples_of(telemetry_log):
            for at in range(0, len(whole), size):
                rows = {
                    n: getattr(whole, n)[at : at + size] for n in ("time_s", "utc_s", "signals")
                }
                found += sensor.feed(replace(whole, first_row=whole.first_row + at, **rows))
        return [replace(report, number=0) for report in [*found, *sensor.finish()]]

    whole = reports(10_000)
    assert whole == reports(1) == reports(7)
    assert (whole[0].update, whole[0].count, whole[0].ended, whole[-1].ended) == (0, 1, False, True)


def test_a_log_replayed_to_loopback_gives_the_incidents_of_the_file(telemetry_log, caplog):
    caplog.set_level("INFO", "vedette")
    reading, watch = api.start_watch(None, None, interface="udp:0")

    def replay():
        try:
            deadline = time.monotonic() + 60
            while not (said := [r for r in caplog.records if "Listening" in r.msg]):
                assert time.monotonic() < deadline
                time.sleep(0.01)
            with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as vehicle:
                sent = 0
                for frame in frames_of(telemetry_log.read_bytes()):
                    vehicle.sendto(frame, said[0].args)
                    sent += frame[7] == 24  # GPS_RAW_INT
                    while sent - watch.counts["samples"] > 20 and time.monotonic() < deadline:
                        time.sleep(0.001)  # or the socket's queue would overflow
        finally:
            watch.stop.set()

    (sender := threading.Thread(target=replay)).start()
    live = [incident for incident in api.watch_for(reading, watch) if incident.ended]
    sender.join()
    assert essence(live) == essence(vedette.detect(telemetry_log)) != []
    assert "incident begins" in kinds.module("uav").report(reading, live, "link")
