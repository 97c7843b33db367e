"""Every kind of input but network captures: tables, flow logs, AVTP and flight logs."""

import gzip
import lzma
import os
import struct
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import vedette
from benchmarks.harness.bench import Bench, require_agreement, yardstick
from benchmarks.harness.results import Row
from benchmarks.harness.timing import calling, command, python, running
from benchmarks.materials import recordings, tables
from benchmarks.materials.recordings import RECORDS, simulated

PREDICT, DETECT = "`vedette predict`", "`vedette detect`"


def _write_gzip(frame: pl.DataFrame, path: Path) -> None:
    path.write_bytes(gzip.compress(frame.write_csv().encode(), compresslevel=1))


# Its suffix, its writer, Polars' reader, and its numbers of rows.
FORMATS = {
    "CSV": ("csv", pl.DataFrame.write_csv, "csv", tables.FILE_ROWS),
    "CSV, gzip": ("csv.gz", _write_gzip, "csv", tables.FILE_ROWS),
    "Parquet": ("parquet", pl.DataFrame.write_parquet, "parquet", tables.FILE_ROWS),
    "JSON Lines": ("jsonl", pl.DataFrame.write_ndjson, "ndjson", tables.FILE_ROWS),
    "xlsx": ("xlsx", pl.DataFrame.write_excel, "excel", (1_000, 4_000, 40_000)),
}
# Its writer, and how Polars reads it.
FLOW_LOGS = {
    "Zeek": (recordings.write_zeek, "csv", "separator='\\t', skip_lines=3, has_header=False"),
    "Suricata": (recordings.write_suricata, "ndjson", ""),
}
# Its suffix, and the peer with the code by which it loads a whole log.
FLIGHT_LOGS = {
    "ULog": ("ulg", "pyulog", "import pyulog; pyulog.ULog(argv[1])"),
    "Telemetry log": (
        "tlog",
        "pymavlink",
        "from pymavlink import mavutil; log = mavutil.mavlink_connection(argv[1])\n"
        "while log.recv_msg(): pass",
    ),
}
_ULOG_HEADER_BYTES, _ULOG_MESSAGE, _ULOG_TIMESTAMP = 16, struct.Struct("<HB"), np.arange(5, 13)
_HOUR_US = 3600 * 10**6


def _predicted(
    bench: Bench, work: str, rows: int, path: Path, model: Path, *how: str, **more: object
) -> Row:
    """`how` is the way in which Polars reads the file."""
    ours = command("predict", path, "-m", model, "-o", "verdicts.csv")
    more |= {"at_most": 0.6} if rows == tables.FILE_ROWS[0] else {"most_memory_bytes": 500e6}
    more |= {"least_lead": 1 / 1.3} if path.suffix == ".csv" and rows >= 1_000_000 else {}
    return bench.contest(
        work, PREDICT, (rows, "rows"), ours, tables.polars_reads(path, *how), **more
    )


def _formatted(bench: Bench, work: str, rows: int) -> Row:
    def check() -> None:
        expected = vedette.load(model).predict(tables.csv_file(bench, rows))
        require_agreement(work, pl.read_csv("verdicts.csv")["class"].to_numpy(), expected)

    (suffix, write, how, _), model = FORMATS[work], tables.usual_model(bench)
    path = bench.kept(
        f"table-{rows}.{suffix}", lambda to: write(tables.generated(bench.seed, rows), to)
    )
    return _predicted(bench, work, rows, path, model, how, check=check)


def _nsl_kdd(bench: Bench, train: Path) -> Iterator[Row]:
    model = tables.trained(bench, "nsl-kdd", train)
    lines = lzma.decompress(train.read_bytes()).splitlines(keepends=True)
    for rows in [] if bench.prepare else bench.sizes(1_000, 1_000_000, 5_000_000):
        with (path := Path("nsl-kdd.csv")).open("wb") as file:
            file.writelines(b"".join(lines[: rows - done]) for done in range(0, rows, len(lines)))
            file.flush()
            os.fsync(file.fileno())  # or the first run would pay for writing it
        how = "csv", "has_header=False, infer_schema_length=10_000"
        yield _predicted(bench, "CSV, NSL-KDD", rows, path, model, *how)


def _detected(
    bench: Bench, work: str, size: tuple[int, str], path: Path, peers: list, **targets: object
) -> Row:
    ours = command("detect", path, "-o", "incidents.json")
    return bench.contest(work, DETECT, size, ours, peers, **targets)


def _hour_of_ulog(log: bytes) -> bytes:
    """The data messages again and again, with their timestamps moved on."""
    at, messages, parts = _ULOG_HEADER_BYTES, [], [log]
    while at + _ULOG_MESSAGE.size <= len(log):
        size, kind = _ULOG_MESSAGE.unpack_from(log, at)
        messages += [log[at : (at := at + _ULOG_MESSAGE.size + size)]] * (kind == ord("D"))
    data = np.frombuffer(b"".join(messages), np.uint8).copy()
    stamps = np.cumsum([0, *map(len, messages[:-1])])[:, np.newaxis] + _ULOG_TIMESTAMP
    times = data[stamps].view("<u8")
    length_us = int(times.max() - np.percentile(times, 1))
    for _ in range(_HOUR_US // length_us):
        times += np.uint64(length_us)
        data[stamps] = times.view(np.uint8)
        parts.append(data.tobytes())
    return b"".join(parts)


def _flights(bench: Bench, work: str) -> Iterator[Row]:
    def write_hour(path: Path) -> None:
        log = lzma.decompress(real[0].read_bytes())
        path.write_bytes(_hour_of_ulog(log) if suffix == "ulg" else log * 4)  # 18 minutes each

    suffix, peer, code = FLIGHT_LOGS[work]
    for samples in bench.sizes(*RECORDS["uav"]):
        path = simulated(bench, "uav", samples, suffix)
        yield _detected(bench, work, (samples, "samples"), path, [(peer, python(code, path))])
    real = bench.public("uav/*/ekf_failure.ulg.xz" if suffix == "ulg" else "uav/*/flight.tlog.xz")
    if real and bench.sizes(None, "an hour", None):
        # Within this process, as the target leaves start-up aside.
        path = str(bench.kept(f"hour.{suffix}", write_hour))
        ours = calling(lambda path: list(vedette.detect(path)), path)
        peers = [(peer, calling(lambda path: exec(code, {"argv": ["", path]}), path))]
        yield bench.contest(
            f"{work}, real", "`detect` in Python", (1, "hour"), ours, peers, least_lead=1
        )


def run(bench: Bench) -> Iterator[Row]:
    for work, (*_, counts) in bench.wanted(FORMATS):
        if work != "xlsx" or bench.has(work, modules="xlsxwriter"):
            yield from (_formatted(bench, work, rows) for rows in bench.sizes(*counts))
    if bench.wants("CSV, NSL-KDD") and (files := tables.nsl_kdd(bench)):
        yield from _nsl_kdd(bench, files[0])
    for work, (write, *how) in bench.wanted(FLOW_LOGS):
        for flows in bench.sizes(1_000, 50_000, 500_000):
            path = bench.kept(f"{work}-{flows}.log", partial(write, flows=flows, seed=bench.seed))
            yield _detected(bench, work, (flows, "flows"), path, tables.polars_reads(path, *how))
    for frames in bench.sizes(*RECORDS["avtp"]) if bench.wants("AVTP") else ():
        path, at_most = simulated(bench, "avtp", frames), 2 if frames == 2_000_000 else None
        peers = yardstick("cat", running("cat", path))
        yield _detected(bench, "AVTP", (frames, "frames"), path, peers, at_most=at_most)
    for work, _ in bench.wanted(FLIGHT_LOGS):
        yield from _flights(bench, work)
