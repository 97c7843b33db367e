"""The built-in drone detector on real and generated flights.

The real flights are development data: the detector never trained on them, but its features and
its generator were designed with them in view.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import vedette
from benchmarks.harness.bench import Bench
from benchmarks.harness.results import Table
from vedette.detect.uav import judge
from vedette.simulate.uav import simulate_flights
from vedette.simulate.uav.logs import telemetry_bytes, ulog_bytes
from vedette.sources.reading import Reading
from vedette.sources.uav.flights import find_logs, read_logs
from vedette.sources.uav.px4 import FIELDS, reports_of

ONSETS_S = {"jamming": 504.844877, "spoofing": 375.744085}
BENIGN = ("attack-dataset/benign", "px4-ulog/*.xz", "mavlink-tlog/*.xz")
ACCURACIES = ("horizontal_accuracy_m", "vertical_accuracy_m", "speed_accuracy_m_s")
HOUR_S = 3600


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


def real_rows(data, model):
    for name, onset_s in ONSETS_S.items():
        path = data / "attack-dataset" / name
        yield real_row(name, path, model, onset_s)
        (log,) = find_logs(Reading.of(path).streams)
        reports = dict(reports_of(log.topics(FIELDS)))
        reports["utc_s"] = 1.6e9 + reports["time_s"]
        for version, lacks in (2, ()), (1, ACCURACIES):
            reports |= {column: reports[column] * np.nan for column in lacks}
            (path := Path("reduced.tlog")).write_bytes(b"".join(telemetry_bytes([reports])))
            yield real_row(f"{name}, MAVLink {version}'s fields", path, model, onset_s)
    for path in (path for pattern in BENIGN for path in sorted(data.glob(pattern))):
        yield real_row(path.name, path, model)


def generated(model, records, seed):
    flights = list(simulate_flights(records, seed))
    (path := Path("generated.ulg")).write_bytes(b"".join(ulog_bytes(f.reports for f in flights)))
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
    false, lines = len(found) - len(explained), []
    for label, pairs in results.items():
        delays, closings = np.array(pairs).T
        figures = (np.isfinite(delays).sum(), (closings <= 10).sum())
        lines.append((label, len(pairs), *figures, *np.nanpercentile(delays, [50, 90]).round(1)))
    title = f"{len(flights)} generated flights of {hours:.0f} hours, with {false} false incidents:"
    header = "Attack", "Flights", "Found", "Closed in 10 s", "Median delay, s", "90%, s"
    return Table(title, header, lines)


def run(bench: Bench) -> Iterator[Table]:
    model = vedette.load("builtin:uav")
    for data in bench.public("uav"):
        header = "Flight", "Incidents", "Delay, s", "Attack samples flagged", "Highest benign score"
        yield Table("Real flights:", header, list(real_rows(data, model)))
    yield generated(model, bench.sizes(5_000, 50_000, 500_000)[-1], bench.seed)
