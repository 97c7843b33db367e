"""PX4's topics to reports, under the field names and units of its old and new releases."""

from collections.abc import Mapping
from itertools import chain

import numpy as np

from vedette.graph import Array
from vedette.sources.uav.recognise import GPS_TOPICS
from vedette.sources.uav.samples import FIX_3D, STALE_S, Reports

Topic = Mapping[str, Array]  # columns by field name

# For each column, the fields that may hold it, with the factor to its unit. The position was
# renamed and rescaled in 1.15, and the _gnss topics have shorter names again.
_GPS_FIELDS: dict[str, dict[str, float]] = {
    "utc_s": {"time_utc_usec": 1e-6},
    "latitude_deg": {"latitude_deg": 1, "lat": 1e-7, "latitude": 1},
    "longitude_deg": {"longitude_deg": 1, "lon": 1e-7, "longitude": 1},
    "altitude_m": {"altitude_msl_m": 1, "alt": 1e-3, "altitude_msl": 1},
    "fix_type": {"fix_type": 1},
    "satellites": {"satellites_used": 1},
    "hdop": {"hdop": 1},
    "horizontal_accuracy_m": {"eph": 1},
    "vertical_accuracy_m": {"epv": 1},
    "speed_accuracy_m_s": {"s_variance_m_s": 1, "speed_accuracy": 1},  # the first is misnamed
    "noise": {"noise_per_ms": 1, "noise": 1},
    "jamming_indicator": {"jamming_indicator": 1},
    "velocity_north_m_s": {"vel_n_m_s": 1, "vel_north": 1},
    "velocity_east_m_s": {"vel_e_m_s": 1, "vel_east": 1},
}
# For each topic, its fields and the columns they become. The first topic to give a column wins.
_OTHER_FIELDS = {
    "vehicle_air_data": {"baro_alt_meter": "baro_altitude_m"},
    "sensor_baro": {"altitude": "baro_altitude_m"},
    "vehicle_local_position": {"vx": "estimator_north_m_s", "vy": "estimator_east_m_s"},
    "estimator_status": {
        "vel_test_ratio": "velocity_test_ratio",
        "pos_test_ratio": "position_test_ratio",
    },
    "vehicle_attitude": {"q[1]": "quaternion_x", "q[2]": "quaternion_y"},
}
_OF_A_RECEIVER = ("vel_ned_valid", "device_id", *chain(*_GPS_FIELDS.values()))
_NESTED = "receiver."  # vehicle_gnss holds a whole sensor_gnss
# The fields that are read from each topic.
FIELDS = {
    **dict.fromkeys(GPS_TOPICS, ("timestamp", *_OF_A_RECEIVER)),
    "vehicle_gnss": ("timestamp", *(_NESTED + field for field in _OF_A_RECEIVER)),
    **{topic: ("timestamp", "v_xy_valid", *fields) for topic, fields in _OTHER_FIELDS.items()},
}


def reports_of(topics: Mapping[str, Topic]) -> Reports | None:
    """Each GPS report, with the latest reading of the other sensors. None if there is no GPS."""
    receivers = [_in_order(topics, name) for name in GPS_TOPICS if name in topics]
    receivers = [receiver for receiver in receivers if len(receiver["timestamp"])]
    if not receivers:
        return None
    gps = min(receivers, key=_mixes_receivers)
    reports = {"time_s": gps["timestamp"] / 1e6}
    for column, fields in _GPS_FIELDS.items():
        if field := next((field for field in fields if field in gps), None):
            reports[column] = gps[field] * fields[field]
    for column in {"velocity_north_m_s", "velocity_east_m_s"} & set(reports):
        reports[column][gps.get("vel_ned_valid", 1) == 0] = np.nan
    if "utc_s" in reports:
        reports["utc_s"][reports["utc_s"] == 0] = np.nan
    for name, columns in _OTHER_FIELDS.items():
        if name in topics:
            reports = _latest(_in_order(topics, name), columns, gps["timestamp"]) | reports
    if {"quaternion_x", "quaternion_y"} <= set(reports):
        reports["tilt_rad"] = tilt_of(reports["quaternion_x"], reports["quaternion_y"])
    return reports


def tilt_of(quaternion_x: Array, quaternion_y: Array) -> Array:
    """The angle between the vehicle's vertical axis and the earth's."""
    return 2 * np.arcsin(np.minimum(np.hypot(quaternion_x, quaternion_y), 1))


def _in_order(topics: Mapping[str, Topic], name: str) -> Topic:
    """The fields that are read, by time and without repeats, in double precision."""
    topic = topics[name]
    times, rows = np.unique(topic["timestamp"], return_index=True)
    with np.errstate(invalid="ignore"):  # damaged bytes may spell a signalling NaN
        return {
            field.removeprefix(_NESTED): topic[field][rows[times > 0]].astype(np.float64)
            for field in FIELDS[name]
            if field in topic
        }


def _mixes_receivers(gps: Topic) -> bool:
    """A switch between two receivers would look like a sudden change in one."""
    if "device_id" not in gps or "fix_type" not in gps:
        return False
    return len(np.unique(gps["device_id"][gps["fix_type"] >= FIX_3D])) > 1


def _latest(topic: Topic, columns: Mapping[str, str], times_us: Array) -> dict[str, Array]:
    if not len(topic["timestamp"]):
        return {}
    rows = np.searchsorted(topic["timestamp"], times_us, side="right") - 1
    is_fresh = (rows >= 0) & (times_us - topic["timestamp"][rows] <= STALE_S * 1e6)
    if "v_xy_valid" in topic:
        is_fresh &= topic["v_xy_valid"][rows] != 0
    return {
        column: np.where(is_fresh, topic[field][rows], np.nan)
        for field, column in columns.items()
        if field in topic
    }
