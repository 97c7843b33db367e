import gzip
import io
import lzma

import numpy as np
import pytest
import pyulog
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.capped import refusal
from tests.flights import columns_of, csv, northward, samples_of, ulog, ulog_message
from vedette.errors import VedetteError
from vedette.sources.inputs import in_memory
from vedette.sources.uav.flights import find_logs
from vedette.sources.uav.px4 import FIELDS
from vedette.sources.uav.recognise import is_flight_log
from vedette.sources.uav.ulog import read_ulog

BAROMETER = {"timestamp": "Q", "baro_alt_meter": "f"}
LOG = ulog(vehicle_gps_position=northward(200))
MESSAGE_BYTES = 59


@pytest.mark.parametrize("old", [True, False])
@pytest.mark.parametrize("topic", ["vehicle_gps_position", "sensor_gps"])
def test_old_and_new_releases_give_metres_from_the_first_fix(read, topic, old):
    columns = read(ulog(**{topic: northward(4, old=old)}))
    assert columns["time_s"].tolist() == [100, 101, 102, 103]
    assert columns["north_m"] == pytest.approx([0, 2, 4, 6], abs=0.02)
    assert columns["altitude_m"].tolist() == [0, 1, 2, 3]
    assert columns["speed_accuracy_m_s"][0] == 0.25


@pytest.mark.parametrize("topic", ["sensor_gnss", "vehicle_gnss"])
def test_the_gnss_topics_give_the_same_signals(read, topic):
    fields, rows = northward(4)
    names = "latitude longitude altitude_msl eph speed_accuracy noise vel_north vel_east"
    names = [*names.split(), "fix_type", "satellites_used"]
    names = ["timestamp", *("receiver." * (topic == "vehicle_gnss") + name for name in names)]
    log = ulog(**{topic: (dict(zip(names, fields.values(), strict=True)), rows)})
    np.testing.assert_equal(read(log), read(ulog(sensor_gps=(fields, rows))))


def test_a_signal_that_the_log_lacks_or_leaves_at_zero_is_missing(read):
    fields, rows = northward(3)
    columns = read(ulog(sensor_gps=(fields, [(*row[:6], 0, *row[7:]) for row in rows])))
    for name in ("noise", "hdop", "baro_altitude_m", "tilt_rad"):
        assert np.isnan(columns[name]).all()


def test_a_sample_takes_the_latest_earlier_reading_while_it_is_fresh(read):
    barometer = BAROMETER, [(100_500_000, 50), (101_000_001, 57)]
    columns = read(ulog(vehicle_gps_position=northward(5), vehicle_air_data=barometer))
    np.testing.assert_array_equal(columns["baro_altitude_m"], [np.nan, 0, 7, 7, np.nan])


def test_a_step_across_the_date_line_is_short(read):
    fields, (first, second) = northward(2)
    rows = [(*first[:1], 60, 179.9999, *first[3:]), (*second[:1], 60, -179.9999, *second[3:])]
    assert read(ulog(sensor_gps=(fields, rows)))["east_m"][1] == pytest.approx(11.12, abs=0.01)


def test_one_receiver_is_read_where_the_autopilot_switches_between_two(read):
    fields, rows = northward(4)
    mixed = (
        fields | {"device_id": "i"},
        [(*r[:-1], 30 - 18 * (n > 1), n > 1) for n, r in enumerate(rows)],
    )
    columns = read(ulog(vehicle_gps_position=mixed, sensor_gps=(fields, rows)))
    assert columns["satellites"].tolist() == [12] * 4


def test_a_log_without_gps_gets_a_message(read):
    with pytest.raises(VedetteError, match=r"flight\.log: has no GPS reports"):
        read(ulog(vehicle_air_data=(BAROMETER, [(1, 2)])))


@pytest.mark.parametrize("lost", [1, 3, MESSAGE_BYTES - 2])
def test_a_log_cut_short_yields_its_earlier_records_and_says_so(read, caplog, lost):
    assert len(read(LOG[: -50 * MESSAGE_BYTES - lost])["time_s"]) == 149
    assert "flight.log: is cut short" in caplog.text


def test_a_compressed_log_cut_short_yields_its_earlier_records(read, caplog):
    packed = gzip.compress(ulog(sensor_gps=northward(9000)))
    assert 4000 < len(read(packed[: len(packed) // 2])["time_s"]) < 5000
    assert "cut short" in caplog.text


def test_a_whole_log_gets_no_warning_for_messages_of_a_later_release(read, caplog):
    at = len(LOG) - 9 * MESSAGE_BYTES
    assert len(read(LOG[:at] + ulog_message("Z", b"new") + LOG[at:])["time_s"]) == 200
    assert not caplog.text


@pytest.mark.parametrize("junk", [bytes(300), b"\xff" * 300, b"\x01\x00D" * 100, b""], ids=len)
def test_damage_loses_only_the_messages_it_touches(read, caplog, junk):
    at = len(LOG) - 100 * MESSAGE_BYTES + 20
    times = read(LOG[:at] + junk + LOG[at + 300 :])["time_s"]
    assert sorted(set(range(100, 300)) - set(times)) == list(range(200, 206))
    assert "skipped 1 damaged part" in caplog.text


@settings(max_examples=150)
@given(st.integers(7, len(LOG)), st.binary(max_size=40), st.integers(0, 4000))
def test_any_damage_gives_samples_or_a_message(at, junk, lost):
    (log,) = find_logs([in_memory("log", LOG[:at] + junk + LOG[at + lost :])])
    try:
        assert sum(map(len, log.samples())) <= 200
    except VedetteError as error:
        assert str(error).startswith("log: ")


def with_formats(*formats):
    head = LOG[:16] + b"".join(ulog_message("F", text.encode()) for text in formats)
    return head + ulog_message("A", b"\0\0\0sensor_gps") + ulog_message("D", bytes(10))


def test_a_topic_of_billions_of_fields_is_refused_in_little_memory(tmp_path):
    log = with_formats("sensor_gps:uint64_t timestamp;a[60000] b;", "a:float[60000] c;")
    (tmp_path / "a.ulg").write_bytes(log)
    assert "sensor_gps has more fields than" in refusal("detect a.ulg", cwd=tmp_path)


def test_formats_without_end_or_in_a_circle_are_refused(read):
    with pytest.raises(VedetteError, match=r"over 4(\.0)? MB of ULog formats"):
        read(with_formats(*["a:" + "float b;" * 1000] * 600))
    with pytest.raises(VedetteError, match="header that is unusable"):
        read(with_formats("sensor_gps:uint64_t timestamp;sensor_gps again;"))


def test_an_encrypted_log_gets_a_message(read):
    with pytest.raises(VedetteError, match="is an encrypted ULog file; decrypt it"):
        read(b"ULogEnc" + bytes(99))


@pytest.mark.parametrize("name", ["sample_log_small", "motor_failure", "ekf_failure"])
def test_real_logs_read_as_pyulog_reads_them(shared, caplog, name):
    data = lzma.decompress((shared / f"uav/px4-ulog/{name}.ulg.xz").read_bytes())
    ours, theirs = read_ulog(in_memory(name, data), FIELDS), pyulog.ULog(io.BytesIO(data))
    assert set(ours) == {topic.name for topic in theirs.data_list} & set(FIELDS)
    for topic, columns in ours.items():
        np.testing.assert_equal(columns, theirs.get_dataset(topic).data)
    assert not caplog.text


def test_tables_of_several_logs_in_a_folder_are_separate_flights(tmp_path):
    for log, count in ("a", 3), ("b", 5):
        (tmp_path / f"{log}_vehicle_gps_position_0.csv").write_text(csv(northward(count, old=True)))
    (tmp_path / "b_vehicle_air_data_0.csv").write_text(csv((BAROMETER, [(10**8, 50)])))
    (tmp_path / "b_battery_status_0.csv").write_text("timestamp,voltage_v\n1,2\n")
    first, second = samples_of(tmp_path)
    assert (len(first), len(second)) == (3, 5)
    assert np.isnan(first.signal("baro_altitude_m")[0]) and second.signal("baro_altitude_m")[0] == 0
    assert second.signal("north_m") == pytest.approx([0, 2, 4, 6, 8], abs=0.02)


def test_a_log_beside_its_own_tables_is_read_once(tmp_path):
    (tmp_path / "a.ulg").write_bytes(LOG)
    (tmp_path / "a_vehicle_gps_position_0.csv").write_text(csv(northward(200)))
    assert len(columns_of(tmp_path)["time_s"]) == 200


@pytest.mark.parametrize("lost", [2, 3, 20])
def test_a_table_cut_short_loses_its_last_line(read, caplog, lost):
    columns = read(csv(northward(5)).encode()[:-lost], "a_sensor_gps_0.csv")
    assert columns["satellites"].tolist() == [12] * 4
    assert "is cut short" in caplog.text


def test_damage_in_a_table_loses_only_its_cell_or_its_line(read, caplog):
    text = csv(northward(9)).replace("1.5", "wide", 1).replace("104000000,", "\0\0")
    columns = read(text.encode(), "a_sensor_gps_0.csv")
    assert np.isnan(columns["horizontal_accuracy_m"]).tolist() == [True] + [False] * 7
    assert "line 2, column 'eph': 'wide' is not a number" in caplog.text
    assert "skipped 1 damaged part" in caplog.text


def test_an_unreadable_table_or_log_does_not_stop_the_others(tmp_path, caplog):
    (tmp_path / "a_sensor_gps_0.csv").write_text(csv(northward(3)))
    (tmp_path / "a_vehicle_air_data_0.csv").touch()
    (tmp_path / "0.bin").write_bytes(b"\xa3\x95\x80" + bytes(90))
    assert len(columns_of(tmp_path)["time_s"]) == 3
    assert "is empty" in caplog.text and "is an ArduPilot dataflash log" in caplog.text


def test_a_labelled_table_is_not_taken_for_a_log():
    header = csv(northward(0)).encode()
    assert is_flight_log("renamed.csv", header)
    for name in ("renamed.csv", "a_sensor_gps_0.csv"):
        assert not is_flight_log(name, b"label," + header)
    assert not is_flight_log("flows.csv", b"timestamp,bytes\n1,2\n")
