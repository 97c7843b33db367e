from dataclasses import replace

from vedette.detect import Incident, Reason
from vedette.detect.incident import moment

START_US = 1_700_000_000 * 10**6  # 2023-11-14T22:13:20Z


def at(seconds):
    return moment(START_US + seconds * 10**6)


def incident(**changes):
    """The first report of a stream's incident."""
    scan = Incident(
        *("port scan", 0.99, 40, "eth0", 7, (Reason("pair_ports_10s", "40", "1 to 2"),)),
        *(at(0), at(1), "10.0.0.1", 40_000, "10.0.0.2", 22, "tcp", 1, 1),
        number=1,
        ended=False,
        alerted_at=at(1.5),
    )
    return replace(scan, **changes)
