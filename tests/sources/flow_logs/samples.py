"""Lines of Zeek's and Suricata's logs, and a way to read them."""

import json
from collections import Counter
from threading import Event

import numpy as np

from vedette.sources.flow_logs.reader import Reader
from vedette.sources.inputs import in_memory

START_S = 1_700_000_000  # 2023-11-14T22:13:20Z
START_US = START_S * 10**6
CONN = {
    "ts": START_S + 0.25,
    "uid": "C1",
    "id.orig_h": "10.0.0.1",
    "id.orig_p": 40_000,
    "id.resp_h": "10.0.0.2",
    "id.resp_p": 80,
    "proto": "tcp",
    "duration": 0.125,
    "orig_bytes": 100,
    "resp_bytes": 900,
    "conn_state": "SF",
    "history": "ShADadFf",
    "orig_pkts": 5,
    "orig_ip_bytes": 368,
    "resp_pkts": 4,
    "resp_ip_bytes": 1116,
}


def conn(src="10.0.0.1", dst="10.0.0.2", ports=(40_000, 80), **changes):
    ends = {"id.orig_h": src, "id.resp_h": dst, "id.orig_p": ports[0], "id.resp_p": ports[1]}
    return CONN | ends | changes


def header(names=CONN):
    return "#separator \\x09\n#path\tconn\n#fields\t" + "\t".join(names) + "\n#types\ttime\n"


def rows(*records):
    cells = (["-" if value is None else str(value) for value in r.values()] for r in records)
    return "".join("\t".join(row) + "\n" for row in cells)


def tsv(*records):
    return header(records[0]) + rows(*records)


def objects(*records):
    unset_left_out = ({k: v for k, v in record.items() if v is not None} for record in records)
    return "".join(json.dumps(record) + "\n" for record in unset_left_out)


def event(flags=("1b", "1b"), packets=(5, 4), sizes=(438, 1172), **changes):
    flow = {
        "start": "2023-11-14T23:13:20.250000+0100",
        "end": "2023-11-14T23:13:20.375000+0100",
        **dict(zip(("pkts_toserver", "pkts_toclient"), packets, strict=True)),
        **dict(zip(("bytes_toserver", "bytes_toclient"), sizes, strict=True)),
    }
    return {
        "timestamp": "2023-11-14T23:20:00.000000+0100",
        "event_type": "flow",
        "src_ip": "10.0.0.1",
        "src_port": 40_000,
        "dest_ip": "10.0.0.2",
        "dest_port": 80,
        "proto": "TCP",
        "flow": flow,
        "tcp": flags and {"tcp_flags_ts": flags[0], "tcp_flags_tc": flags[1]},
    } | changes


def read(*logs, counts=None):
    """The looks of texts, bytes or streams, which are named log1, log2 and so on."""
    logs = [log.encode() if isinstance(log, str) else log for log in logs]
    streams = [
        in_memory(f"log{at}", log) if isinstance(log, bytes) else log
        for at, log in enumerate(logs, 1)
    ]
    batches = Reader(Event(), Counter() if counts is None else counts).read(streams, follow=False)
    return np.concatenate([looks.flows for looks in batches])
