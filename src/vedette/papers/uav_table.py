"""The merged table of the UAV Attack Dataset: as published, or built again from the flight logs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from vedette.errors import VedetteError
from vedette.sources.inputs import find_files, open_streams
from vedette.sources.tables import Table
from vedette.sources.tables.formats import frame_table
from vedette.sources.tables.table import name_columns
from vedette.sources.uav.flights import Log, find_logs
from vedette.sources.uav.recognise import HEAD_BYTES, is_flight_log

# By a word in the flight's name. Each attack runs from this timestamp to the end of its log.
ONSETS_US = {"jam": 504_844_877, "spoof": 375_744_085}
_TOPICS = (
    "vehicle_attitude",
    "vehicle_global_position",
    "vehicle_gps_position",
    "vehicle_local_position",
)
_LEFT_OUT = ("timestamp", "ref_timestamp")


def attack_flights(folder: Path, tables: Sequence[Table]) -> list[Table]:
    """The jamming and the spoofing flight, or nothing."""
    merged = [t for t in tables if t.find("jamming_indicator") and t.find("q[0]")]
    published = [next((t for t in merged if _is_named(t.name, w)), None) for w in ONSETS_US]
    if all(published):
        return list(filter(None, published))
    logs = _logs(folder)
    rebuilt = [
        next(filter(None, (_merged(log, onset) for log in logs if _is_named(log.name, word))), None)
        for word, onset in ONSETS_US.items()
    ]
    return list(filter(None, rebuilt)) if all(rebuilt) else []


def _is_named(name: str, word: str) -> bool:
    return word in Path(name).name.lower()


def _logs(folder: Path) -> list[Log]:
    streams = []
    for path in find_files([folder]):
        with suppress(VedetteError):
            streams += [
                s for s in open_streams([path]) if is_flight_log(s.name, s.head(HEAD_BYTES))
            ]
    return find_logs(streams) if streams else []


def _merged(log: Log, onset_us: int) -> Table | None:
    """The topics joined on time. Gaps are filled in by row, which looks into the future.

    None for another flight: the data set has simulated ones under much the same names.
    """
    topics = log.topics(dict.fromkeys(_TOPICS)) if log.topics else {}
    if set(topics) != set(_TOPICS):
        return None
    times = np.unique(np.concatenate([topic["timestamp"] for topic in topics.values()]))
    if onset_us not in times:
        return None
    columns = {"timestamp": times}
    for topic in (topics[name] for name in _TOPICS):
        rows = times.searchsorted(topic["timestamp"])
        for field in topic:
            if field in _LEFT_OUT or "_padding" in field:
                continue
            name = field
            if field in columns:  # as pandas names the two
                columns[f"{field}_x"], name = columns.pop(field), f"{field}_y"
            columns[name] = np.interp(np.arange(len(times)), rows, topic[field])
    frame = pl.DataFrame({name: v for name, v in columns.items() if np.isfinite(v).all()})
    frame = frame.with_columns(label=np.where(times >= onset_us, "malicious", "benign"))
    return name_columns(replace(frame_table(frame), name=log.name))
