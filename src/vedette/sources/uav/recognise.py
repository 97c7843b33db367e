"""Tells flight logs from other inputs, without importing anything heavy."""

import re

HEAD_BYTES = 4096
ULOG_MAGIC = b"ULog\x01\x12\x35"
# By their magic: logs that are known only to say why they are not read.
UNREAD = {
    b"\xa3\x95\x80": "an ArduPilot dataflash log, which is not read; use the flight's .tlog",
    b"ULogEnc": "an encrypted ULog file; decrypt it with PX4's tools first",
}
MAVLINK_1, MAVLINK_2 = 0xFE, 0xFD
STAMP_BYTES = 8  # a telemetry log puts big-endian microseconds since 1970 before each frame
GPS_TOPICS = ("vehicle_gps_position", "sensor_gps", "vehicle_gnss", "sensor_gnss")
OTHER_TOPICS = (
    "estimator_status",
    "sensor_baro",
    "vehicle_air_data",
    "vehicle_attitude",
    "vehicle_global_position",
    "vehicle_local_position",
)
_TOPIC_FILE = re.compile(
    rf"(.*?)_?({'|'.join(GPS_TOPICS + OTHER_TOPICS)})_(\d+)\.csv(\.\w+)?", re.IGNORECASE | re.DOTALL
)
_GPS_COLUMNS = (b"timestamp", b"fix_type", b"satellites_used", b"s_variance_m_s")
# A table that someone has labelled, or merged with other topics, is no longer a log.
_TABLE_COLUMNS = re.compile(rb"label|class|attack|q\[0\]")
_STAMPED_FRAME = re.compile(rb"(?=\x00[\x00-\x0f].{6}[\xfd\xfe])", re.DOTALL)
_FRAMES_TO_BE_SURE = 3
SIGNED, _SIGNATURE_BYTES = 1, 13


def is_flight_log(name: str, head: bytes) -> bool:
    """`head` is the first HEAD_BYTES of the file, decompressed."""
    is_known = head.startswith((ULOG_MAGIC, *UNREAD)) or is_telemetry(name, head)
    return is_known or bool(topic_file(name, head))


def is_link(interface: str) -> bool:
    return bool(re.match(r"udp(in)?:|/|COM\d", interface))


def topic_file(name: str, head: bytes) -> tuple[str, str, int] | None:
    """The log's name, the topic and its instance, for a table that `ulog2csv` wrote."""
    if head.startswith(ULOG_MAGIC):  # whose definitions name the same fields
        return None
    text = head.replace(b"\0", b"").lower()
    header = next((line for line in text.splitlines() if b"timestamp" in line), b"")
    if named := _TOPIC_FILE.fullmatch(name):
        is_log = not re.search(rb"\blabel\b", header)
        return (named[1], named[2].lower(), int(named[3])) if is_log else None
    if all(column in header for column in _GPS_COLUMNS) and not _TABLE_COLUMNS.search(header):
        return name, GPS_TOPICS[0], 0
    return None


def frame_bytes(data: bytes, at: int) -> int:
    """The length of the MAVLink frame whose first three bytes are at `at`."""
    if data[at] == MAVLINK_1:
        return 8 + data[at + 1]
    return 12 + data[at + 1] + _SIGNATURE_BYTES * (data[at + 2] & SIGNED)


def is_telemetry(name: str, head: bytes) -> bool:
    """The name speaks for a log whose start is damaged."""
    is_named = bool(re.search(r"(?i)\.tlog(\.(gz|bz2|xz|zst))?$", name)) and b"\0" in head
    return is_named or _is_stamped(head) or _frames_follow(head, 0, 0)


def stamp_bytes(head: bytes) -> int:
    return 0 if _frames_follow(head, 0, 0) and not _is_stamped(head) else STAMP_BYTES


def _is_stamped(head: bytes) -> bool:
    """A ground station's log, as opposed to the bare bytes of a link."""
    starts = (found.start() for found in _STAMPED_FRAME.finditer(head))
    return any(_frames_follow(head, start, STAMP_BYTES) for start in starts)


def _frames_follow(head: bytes, start: int, gap: int) -> bool:
    at = start
    era = head[start : start + gap // 4]  # the top bytes of a stamp, which stay the same for years
    for _ in range(_FRAMES_TO_BE_SURE):
        frame = at + gap
        if frame + 3 > len(head):
            return start == 0 and at == len(head) > 0
        if head[frame] not in (MAVLINK_1, MAVLINK_2) or not head.startswith(era, at):
            return False
        at = frame + frame_bytes(head, frame)
    return True
