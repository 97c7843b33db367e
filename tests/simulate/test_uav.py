import io

import numpy as np
import pytest
import pyulog
from pymavlink import mavutil

from tests.flights import columns_of
from vedette.simulate.uav import write


def written(path, records=None, seed=0):
    write(path, records, seed)
    return path.read_bytes(), path.with_name(path.name + ".labels.csv").read_text()


def test_a_seed_fixes_the_flights_and_every_kind_of_attack_is_there(tmp_path):
    first, again, other = (written(tmp_path / "a.ulg", seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    labels = {line.split(",")[2] for line in first[1].splitlines()[1:]}
    assert labels == {"GPS jamming", "GPS spoofing", "GPS interference"}


@pytest.mark.parametrize("records", [1, 300, 2500])
def test_pyulog_finds_as_many_reports_as_were_asked_for(tmp_path, records):
    log = pyulog.ULog(io.BytesIO(written(tmp_path / "a.ulg", records)[0]))
    assert len(log.get_dataset("vehicle_gps_position").data["timestamp"]) == records
    assert not log.file_corruption


def test_a_telemetry_log_holds_the_same_flights_less_the_noise(tmp_path):
    for name in ("a.ulg", "a.tlog"):
        written(tmp_path / name, 1500)
    log = mavutil.mavlink_connection(str(tmp_path / "a.tlog"))
    kinds = [message.get_type() for message in iter(log.recv_msg, None)]
    log.close()
    assert kinds.count("GPS_RAW_INT") == 1500 and "BAD_DATA" not in kinds
    full, reduced = columns_of(tmp_path / "a.ulg"), columns_of(tmp_path / "a.tlog")
    assert np.isnan(reduced["noise"]).all()
    for name in ("time_s", "satellites", "north_m", "velocity_east_m_s", "speed_accuracy_m_s"):
        np.testing.assert_allclose(reduced[name], full[name], atol=0.05)
