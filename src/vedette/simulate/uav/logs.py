"""Reports as the bytes of a ULog file or of a telemetry log."""

import math
import struct
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from vedette.graph import Array
from vedette.sources.uav.mavlink import dialect
from vedette.sources.uav.recognise import STAMP_BYTES, ULOG_MAGIC
from vedette.sources.uav.samples import Reports
from vedette.sources.uav.telemetry import UNKNOWN_8, UNKNOWN_16
from vedette.sources.uav.ulog import MESSAGE_HEADER

_C_TYPES = {"u8": "uint64_t", "i4": "int32_t", "u1": "uint8_t", "f4": "float", "f8": "double"}
_FLAG_BITS_BYTES = 40
_EARLIER_US = 1000  # the other sensors are read just before each GPS report

Fields = dict[str, tuple[str, Array]]  # each field's type and values


def ulog_bytes(flights: Iterable[Reports]) -> Iterator[bytes]:
    """With the topics and fields of PX4 1.15."""
    for number, reports in enumerate(flights):
        topics = _topics(reports)
        if number == 0:
            yield _ulog_definitions(topics)
        parts = [_data_messages(id_, fields) for id_, fields in enumerate(topics.values())]
        yield np.hstack(parts).tobytes()


def _topics(reports: Reports) -> dict[str, Fields]:
    def gps(dtype: str, column: str, unknown: int = 0) -> tuple[str, Array]:
        return dtype, np.nan_to_num(reports[column], nan=unknown)

    def floats(**columns: str) -> Fields:
        fields = {field: ("f4", reports[column]) for field, column in columns.items()}
        return {"timestamp": ("u8", time_us - _EARLIER_US), **fields}

    time_us, half_tilt = np.rint(reports["time_s"] * 1e6), reports["tilt_rad"] / 2
    quaternion = np.stack([np.cos(half_tilt), np.sin(half_tilt), 0 * half_tilt, 0 * half_tilt], 1)
    return {
        "vehicle_air_data": floats(baro_alt_meter="baro_altitude_m"),
        "vehicle_attitude": floats() | {"q": ("f4", quaternion)},
        "vehicle_local_position": floats(vx="estimator_north_m_s", vy="estimator_east_m_s"),
        "estimator_status": floats(
            vel_test_ratio="velocity_test_ratio", pos_test_ratio="position_test_ratio"
        ),
        "vehicle_gps_position": {
            "timestamp": ("u8", time_us),
            "time_utc_usec": ("u8", np.rint(reports["utc_s"] * 1e6)),
            "latitude_deg": gps("f8", "latitude_deg"),
            "longitude_deg": gps("f8", "longitude_deg"),
            "altitude_msl_m": gps("f8", "altitude_m"),
            "s_variance_m_s": gps("f4", "speed_accuracy_m_s"),
            "eph": gps("f4", "horizontal_accuracy_m"),
            "epv": gps("f4", "vertical_accuracy_m"),
            "hdop": gps("f4", "hdop"),
            "noise_per_ms": gps("i4", "noise"),
            "jamming_indicator": gps("i4", "jamming_indicator"),
            "vel_n_m_s": gps("f4", "velocity_north_m_s"),
            "vel_e_m_s": gps("f4", "velocity_east_m_s"),
            "fix_type": gps("u1", "fix_type"),
            "satellites_used": gps("u1", "satellites", UNKNOWN_8),
        },
    }


def _message(kind: str, body: bytes) -> bytes:
    return MESSAGE_HEADER.pack(len(body), ord(kind)) + body


def _ulog_definitions(topics: dict[str, Fields]) -> bytes:
    formats, subscriptions = b"", b""
    for id_, (topic, fields) in enumerate(topics.items()):
        declared = "".join(
            f"{_C_TYPES[dtype]}{list(values.shape[1:]) or ''} {name};"
            for name, (dtype, values) in fields.items()
        )
        formats += _message("F", f"{topic}:{declared}".encode())
        subscriptions += _message("A", struct.pack("<BH", 0, id_) + topic.encode())
    header = ULOG_MAGIC + struct.pack("<BQ", 1, 0)
    return header + _message("B", bytes(_FLAG_BITS_BYTES)) + formats + subscriptions


def _data_messages(id_: int, fields: Fields) -> Array:
    """A row of bytes for each report."""
    columns = [
        values.astype(f"<{dtype}").reshape(len(values), -1) for dtype, values in fields.values()
    ]
    body = np.hstack([column.view(np.uint8) for column in columns])
    header = MESSAGE_HEADER.pack(2 + body.shape[1], ord("D")) + struct.pack("<H", id_)
    return np.hstack([np.tile(np.frombuffer(header, np.uint8), (len(body), 1)), body])


def telemetry_bytes(flights: Iterable[Reports]) -> Iterator[bytes]:
    """In standard MAVLink 2 messages, which have no place for the receiver's noise."""
    link = dialect().MAVLink(None, srcSystem=1, srcComponent=1)
    for reports in flights:
        for row in np.stack(list(reports.values()), axis=1).tolist():
            report = dict(zip(reports, row, strict=True))
            stamp = round(report["utc_s"] * 1e6).to_bytes(STAMP_BYTES)
            for message in _mavlink_messages(link, report):
                yield stamp + message.pack(link)
                link.seq = (link.seq + 1) % 256


def _mavlink_messages(link: Any, report: dict[str, float]) -> Iterator[Any]:
    def whole(value: float, unknown: int = 0) -> int:
        return unknown if math.isnan(value) else round(value)

    time_us, time_ms = round(report["time_s"] * 1e6), round(report["time_s"] * 1e3) % 2**32
    if not math.isnan(height_m := report["baro_altitude_m"]):
        yield link.scaled_pressure_encode(
            time_ms, 1013.25 * (1 - height_m / 44_330) ** 5.25588, 0, 0
        )
    if not math.isnan(report["tilt_rad"]):
        yield link.attitude_encode(time_ms, report["tilt_rad"], 0, 0, 0, 0, 0)
    if not math.isnan(north := report["estimator_north_m_s"]):
        yield link.local_position_ned_encode(
            time_ms, 0, 0, 0, north, report["estimator_east_m_s"], 0
        )
    if not math.isnan(ratio := report["velocity_test_ratio"]):
        yield link.estimator_status_encode(
            time_us, 0, ratio, report["position_test_ratio"], *[0] * 6
        )
    north, east = report["velocity_north_m_s"], report["velocity_east_m_s"]
    yield link.gps_raw_int_encode(
        time_usec=time_us,
        fix_type=whole(report["fix_type"]),
        lat=whole(report["latitude_deg"] * 1e7),
        lon=whole(report["longitude_deg"] * 1e7),
        alt=whole(report["altitude_m"] * 1e3),
        eph=min(whole(report["hdop"] * 100, UNKNOWN_16), UNKNOWN_16),
        epv=UNKNOWN_16,
        vel=whole(math.hypot(north, east) * 100, UNKNOWN_16),
        cog=whole(math.degrees(math.atan2(east, north)) % 360 * 100, UNKNOWN_16),
        satellites_visible=whole(report["satellites"], UNKNOWN_8),
        h_acc=whole(report["horizontal_accuracy_m"] * 1e3),
        v_acc=whole(report["vertical_accuracy_m"] * 1e3),
        vel_acc=whole(report["speed_accuracy_m_s"] * 1e3),
    )
