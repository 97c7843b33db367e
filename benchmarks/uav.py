"""The built-in drone detector against its targets, and its speed beside pyulog and pymavlink.

    python benchmarks/uav.py [--data DIR] [--model FILE] [--records N]

The real flights are development data: the detector never trained on them, but its features and
its generator were designed with them in view. The generated flights have a seed of their own.
"""

import argparse
import lzma
import struct
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from processes import VEDETTE, run

import vedette
from vedette.console import print_table
from vedette.detect.uav import judge
from vedette.simulate.uav import simulate_flights
from vedette.simulate.uav.logs import telemetry_bytes, ulog_bytes
from vedette.sources.reading import Reading
from vedette.sources.uav.flights import find_logs, read_logs
from vedette.sources.uav.px4 import FIELDS, reports_of
from vedette.sources.uav.ulog import FILE_HEADER_BYTES, MESSAGE_HEADER

ONSETS_S = {"jamming": 504.844877, "spoofing": 375.744085}
BENIGN = ("attack-dataset/benign", "px4-ulog/*.xz", "mavlink-tlog/*.xz")
ACCURACIES = ("horizontal_accuracy_m", "vertical_accuracy_m", "speed_accuracy_m_s")
SEED = 2026
HOUR_S = 3600
PYULOG = "import sys, pyulog; pyulog.ULog(sys.argv[1])"
PYMAVLINK = (
    "import sys; from pymavlink import mavutil; log = mavutil.mavlink_connection(sys.argv[1])\n"
    "while log.recv_msg(): pass"
)


def spans(path, model):
    return [
        (found, *(float(found.details[name][0]) for name in ("log_time_s", "log_end_s")))
        for found in vedette.detect(path, model=model)
    ]


def real_row(name, path, model, onset_s=np.inf):
    verdicts = judge(model.detector)
    parts = [samples for _, samples in read_logs(find_logs(Reading.of(path).streams))]
    scores = np.concatenate([verdicts(samples)[1][:, 0] for samples in parts])
    is_attack = np.concatenate([samples.time_s for samples in parts]) >= onset_s
    flagged, found = scores[is_attack] > model.detector.threshold, spans(path, model)
    return (
        name,
        ", ".join(incident.class_name for incident, _, _ in found) or "none",
        f"{found[0][1] - onset_s:.2f}" if found and is_attack.any() else "",
        f"{flagged.sum()} of {len(flagged)}" if is_attack.any() else "",
        f"{scores[~is_attack].max():.3f}",
    )


def real_rows(data, model, folder):
    for name, onset_s in ONSETS_S.items():
        path = data / "attack-dataset" / name
        yield real_row(name, path, model, onset_s)
        (log,) = find_logs(Reading.of(path).streams)
        reports = dict(reports_of(log.topics(FIELDS)))
        reports["utc_s"] = 1.6e9 + reports["time_s"]
        for version, lacks in (2, ()), (1, ACCURACIES):
            reports |= {column: reports[column] * np.nan for column in lacks}
            (path := folder / "reduced.tlog").write_bytes(b"".join(telemetry_bytes([reports])))
            yield real_row(f"{name}, MAVLink {version}'s fields", path, model, onset_s)
    for path in (path for pattern in BENIGN for path in sorted(data.glob(pattern))):
        yield real_row(path.name, path, model)


def generated_rows(model, records, folder):
    flights = list(simulate_flights(records, SEED))
    (path := folder / "generated.ulg").write_bytes(b"".join(ulog_bytes(f.reports for f in flights)))
    found, results, explained = spans(path, model), defaultdict(list), set()
    for attack in filter(None, (flight.attack for flight in flights)):
        own = [entry for entry in found if entry[1] <= attack.end_s and entry[2] >= attack.start_s]
        explained |= {incident.number for incident, _, _ in own}
        if not own:
            results[attack.label].append((np.nan, np.nan))
            continue
        last, start_s, _ = own[-1]
        closed_s = start_s + (last.alerted_at - last.first_seen).total_seconds()
        results[attack.label].append((own[0][1] - attack.start_s, closed_s - attack.end_s))
    hours = sum(np.ptp(flight.reports["time_s"]) for flight in flights) / HOUR_S
    print(f"Generated: {len(flights)} flights, {hours:.0f} hours,", end=" ")
    print(f"{len(found) - len(explained)} false incidents")
    for label, pairs in results.items():
        delays, closings = np.array(pairs).T
        figures = (np.isfinite(delays).sum(), (closings <= 10).sum())
        yield label, len(pairs), *figures, *np.nanpercentile(delays, [50, 90]).round(1)


def hour_of_ulog(log):
    """The data messages again and again, with their timestamps moved on."""
    at, starts = FILE_HEADER_BYTES, []
    while at + MESSAGE_HEADER.size <= len(log):
        size, kind = MESSAGE_HEADER.unpack_from(log, at)
        starts += [at] * (kind == ord("D"))
        at += MESSAGE_HEADER.size + size
    messages = [log[at : at + 3 + struct.unpack_from("<H", log, at)[0]] for at in starts]
    data = np.frombuffer(b"".join(messages), np.uint8).copy()
    stamps = np.cumsum([0, *map(len, messages[:-1])])[:, np.newaxis] + np.arange(5, 13)
    times = data[stamps].view("<u8")
    length_us = int(times.max() - np.percentile(times, 1))
    yield log
    for _ in range(HOUR_S * 10**6 // length_us):
        times += np.uint64(length_us)
        data[stamps] = times.view(np.uint8)
        yield data.tobytes()


def speed_rows(data, model_path, folder):
    """CPU seconds, less those that the same command takes on a very short log."""
    ulog = lzma.decompress((data / "px4-ulog/ekf_failure.ulg.xz").read_bytes())
    tlog = lzma.decompress((data / "mavlink-tlog/flight.tlog.xz").read_bytes())
    for name, peer, code, hour, short in (
        ("ULog", "pyulog", PYULOG, b"".join(hour_of_ulog(ulog)), ulog[:400_000]),
        ("Telemetry log", "pymavlink", PYMAVLINK, tlog * 4, tlog[:30_000]),  # 18 minutes each
    ):
        paths = [folder / f"{length}.{'ulg' if peer == 'pyulog' else 'tlog'}" for length in "ab"]
        for path, content in zip(paths, (hour, short), strict=True):
            path.write_bytes(content)
        detect = [*VEDETTE, "detect", "-m", model_path, "-o", folder / "eve.json"]
        commands = [
            [*start, path] for start in (detect, [sys.executable, "-c", code]) for path in paths
        ]
        ours, our_start, theirs, their_start = np.min(
            [[run(command).cpu_s for command in commands] for _ in range(3)], axis=0
        )
        times = (ours - our_start, our_start, theirs - their_start)
        yield name, f"{len(hour) / 1e6:.0f}", *(f"{seconds:.2f}" for seconds in times), peer


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data/uav")
    parser.add_argument("--model", default="builtin:uav")
    parser.add_argument("--records", type=int, default=500_000, help="generated GPS samples")
    options = parser.parse_args()
    model = vedette.load(options.model)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print("Real flights (development data)")
        header = "Flight", "Incidents", "Delay (s)", "Attack samples", "Highest benign score"
        print_table(header, list(real_rows(options.data, model, folder)), text_columns=(0, 1))
        header = "Attack", "Flights", "Found", "Closed in 10 s", "Median delay (s)", "90% (s)"
        print_table(header, list(generated_rows(model, options.records, folder)))
        print("An hour-long log, in CPU seconds")
        header = "Log", "MB", "vedette detect", "Its start-up", "Peer loads it", "Peer"
        print_table(header, list(speed_rows(options.data, options.model, folder)))


if __name__ == "__main__":
    main()
