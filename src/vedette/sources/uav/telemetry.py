"""MAVLink messages to samples. A file and a live link go through the same code, and are timed by
the vehicle's own clock, so they give the same samples."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from vedette.graph import Array
from vedette.sources.uav.clock import Clock
from vedette.sources.uav.mavlink import Message
from vedette.sources.uav.px4 import tilt_of
from vedette.sources.uav.samples import STALE_S, Sampler, Samples

GPS = "GPS_RAW_INT"
# For each message, its fields, the columns they become, and the factor to those columns' units.
_OTHER_FIELDS: dict[str, dict[str, tuple[str, float]]] = {
    "GLOBAL_POSITION_INT": {
        "vx": ("estimator_north_m_s", 0.01),
        "vy": ("estimator_east_m_s", 0.01),
    },
    "LOCAL_POSITION_NED": {"vx": ("estimator_north_m_s", 1), "vy": ("estimator_east_m_s", 1)},
    "SCALED_PRESSURE": {"press_abs": ("pressure", 1)},
    "HIGHRES_IMU": {"abs_pressure": ("pressure", 1)},
    "ATTITUDE": {"roll": ("roll_rad", 1), "pitch": ("pitch_rad", 1)},
    "ATTITUDE_QUATERNION": {"q2": ("quaternion_x", 1), "q3": ("quaternion_y", 1)},
    "ESTIMATOR_STATUS": {
        "vel_ratio": ("velocity_test_ratio", 1),
        "pos_horiz_ratio": ("position_test_ratio", 1),
    },
    # ArduPilot's, whose "variances" are test ratios.
    "EKF_STATUS_REPORT": {
        "velocity_variance": ("velocity_test_ratio", 1),
        "pos_horiz_variance": ("position_test_ratio", 1),
    },
    "SYSTEM_TIME": {},
}
MESSAGES = frozenset([GPS, *_OTHER_FIELDS])
_OTHER_COLUMNS = {column for fields in _OTHER_FIELDS.values() for column, _ in fields.values()}
UNKNOWN_8, UNKNOWN_16 = 0xFF, 0xFFFF
_HIGHEST_HPA = 2000


class Vehicles:
    """Every sender's samples, kept apart."""

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._vehicles: dict[tuple[int, int], _Vehicle] = {}
        self.rows = 0

    def samples(self, messages: Iterable[Message], now_s: float = math.nan) -> Iterator[Samples]:
        """`now_s` dates the messages that come without a stamp."""
        reporting = {}
        for message in messages:
            if (vehicle := self._vehicles.get(message.sender)) is None:
                sampler = Sampler(self._origin, "{}/{}".format(*message.sender))
                vehicle = self._vehicles[message.sender] = _Vehicle(sampler)
            vehicle.hear(message, message.stamp_us / 1e6 or now_s)
            if vehicle.reports:
                reporting[message.sender] = vehicle
        for vehicle in reporting.values():
            for samples in vehicle.samples(self.rows):
                self.rows += len(samples)
                yield samples


class _Vehicle:
    def __init__(self, sampler: Sampler) -> None:
        self.reports: list[dict[str, float]] = []
        self._sampler = sampler
        self._readings: dict[str, tuple[float, float]] = {}  # a column's value, and when it came
        self._clock = Clock()

    def hear(self, message: Message, heard_s: float) -> None:
        fields = message.fields
        if message.name == GPS:
            if (time_s := self._clock.time_of(fields, heard_s)) is not None:
                self._report(fields, time_s, heard_s)
            return
        self._clock.note(fields)
        for field, (column, factor) in _OTHER_FIELDS[message.name].items():
            self._readings[column] = fields[field] * factor, math.nan

    def _report(self, gps: dict[str, Any], time_s: float, heard_s: float) -> None:
        def known(field: str, unknown: int) -> float:
            return math.nan if gps[field] == unknown else gps[field]

        speed, course = known("vel", UNKNOWN_16) / 100, math.radians(known("cog", UNKNOWN_16) / 100)
        report = {
            "time_s": time_s,
            "utc_s": heard_s,
            "latitude_deg": gps["lat"] * 1e-7,
            "longitude_deg": gps["lon"] * 1e-7,
            "altitude_m": gps["alt"] * 1e-3,
            "fix_type": gps["fix_type"],
            "satellites": known("satellites_visible", UNKNOWN_8),
            "hdop": known("eph", UNKNOWN_16) / 100,
            "horizontal_accuracy_m": gps["h_acc"] / 1e3,
            "vertical_accuracy_m": gps["v_acc"] / 1e3,
            "speed_accuracy_m_s": gps["vel_acc"] / 1e3,
            "velocity_north_m_s": speed * math.cos(course),
            "velocity_east_m_s": speed * math.sin(course),
        }
        # Some messages have no time, so a reading is dated by the first report that follows it.
        for column in _OTHER_COLUMNS:
            value, since_s = self._readings.get(column, (math.nan, math.nan))
            if math.isnan(since_s):
                self._readings[column] = value, (since_s := time_s)
            report[column] = value if 0 <= time_s - since_s < STALE_S else math.nan
        self.reports.append(report)

    def samples(self, first_row: int) -> Iterator[Samples]:
        table = np.array([list(report.values()) for report in self.reports])
        columns = dict(zip(self.reports[0], table.T, strict=True))
        self.reports = []
        with np.errstate(invalid="ignore"):
            tilt = np.arccos(np.cos(columns["roll_rad"]) * np.cos(columns["pitch_rad"]))
        columns["tilt_rad"] = np.where(
            np.isnan(tilt), tilt_of(columns["quaternion_x"], columns["quaternion_y"]), tilt
        )
        columns["baro_altitude_m"] = _pressure_altitude_m(columns["pressure"])
        return self._sampler.samples(columns, first_row)


def _pressure_altitude_m(pressure: Array) -> Array:
    """In the standard atmosphere. MAVLink asks for hectopascals; some PX4 releases send pascals."""
    hectopascals = np.where(pressure > _HIGHEST_HPA, pressure / 100, pressure)
    return 44_330 * (1 - (np.where(hectopascals > 0, hectopascals, np.nan) / 1013.25) ** 0.190263)
