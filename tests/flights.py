"""Flight logs built by hand, and ways to read them."""

import struct

import numpy as np
from pymavlink.dialects.v10 import ardupilotmega as mavlink_1
from pymavlink.dialects.v20 import ardupilotmega as mavlink_2

from vedette.sources.reading import Reading
from vedette.sources.uav.flights import find_logs, read_logs
from vedette.sources.uav.samples import SIGNALS

METRES_PER_DEGREE = 111_194.93
DATE_US = 1_700_000_000_000_000
C_TYPES = {"Q": "uint64_t", "i": "int32_t", "f": "float", "d": "double", "B": "uint8_t"}
OLD_GPS = {"timestamp": "Q", "lat": "i", "lon": "i", "alt": "i"}
NEW_GPS = {"timestamp": "Q", "latitude_deg": "d", "longitude_deg": "d", "altitude_msl_m": "d"}
REST_OF_GPS = {"eph": "f", "s_variance_m_s": "f", "noise_per_ms": "i", "vel_n_m_s": "f"} | {
    "vel_e_m_s": "f",
    "fix_type": "B",
    "satellites_used": "B",
}


def northward(count, *, old=False):
    """A GPS topic: a fix each second from 100 s, going north at 2 m/s and up at 1 m/s."""
    rows = []
    for n in range(count):
        place = 47 + 2 * n / METRES_PER_DEGREE, 8, 400 + n
        if old:
            place = round(place[0] * 1e7), round(place[1] * 1e7), place[2] * 1000
        rows.append((10**6 * (100 + n), *place, 1.5, 0.25, 100, 2, 0, 3, 12))
    return (OLD_GPS if old else NEW_GPS) | REST_OF_GPS, rows


def ulog_message(kind, body):
    return struct.pack("<HB", len(body), ord(kind)) + body


def ulog(**topics):
    """Each topic is its fields, with their `struct` codes, and its rows."""
    parts, data = [b"ULog\x01\x12\x35\x01" + bytes(8)], []
    for name, (fields, _) in topics.items():
        declared = "".join(f"{C_TYPES[code]} {field};" for field, code in fields.items())
        parts.append(ulog_message("F", f"{name}:{declared}".encode()))
    for id_, (name, (fields, rows)) in enumerate(topics.items()):
        parts.append(ulog_message("A", struct.pack("<BH", 0, id_) + name.encode()))
        layout = "<H" + "".join(fields.values())
        data += [(row[0], ulog_message("D", struct.pack(layout, id_, *row))) for row in rows]
    return b"".join(parts + [message for _, message in sorted(data)])


def csv(topic):
    fields, rows = topic
    return "".join(",".join(map(str, row)) + "\n" for row in [fields, *rows])


def link(system=1, version=2):
    return (mavlink_2 if version == 2 else mavlink_1).MAVLink(None, system, 1)


def gps_frame(sender, time_s, *, fix=3, satellites=12, hdop=90, **more):
    """Going east at 3 m/s."""
    time_us = round(time_s * 1e6)
    place = 470_000_000, 80_000_000, 400_000
    report = sender.gps_raw_int_encode(
        time_us, fix, *place, hdop, 65535, 300, 9000, satellites, **more
    )
    return report.pack(sender)


def tlog(frames):
    return b"".join((DATE_US + 1000 * n).to_bytes(8) + frame for n, frame in enumerate(frames))


def frames_of(data):
    """Each frame of an undamaged telemetry log, without its stamp."""
    at = 8
    while at < len(data):
        size = data[at + 1] + (8 if data[at] == 0xFE else 12)
        yield data[at : at + size]
        at += size + 8


def samples_of(*paths):
    return [samples for _, samples in read_logs(find_logs(Reading.of(paths).streams))]


def columns_of(*paths):
    parts = samples_of(*paths)
    signals = np.concatenate([part.signals for part in parts])
    time_s = np.concatenate([part.time_s for part in parts])
    return dict(zip(SIGNALS, signals.T, strict=True)) | {"time_s": time_s}


def span_s(incident):
    return tuple(float(incident.details[name][0]) for name in ("log_time_s", "log_end_s"))


def essence(incidents):
    return [(i.class_name, span_s(i), i.count, i.row, i.reasons) for i in incidents]
