"""Runs a detector over traffic. It judges flows while other threads prepare the next."""

from collections.abc import Iterator

import numpy as np

from vedette.compiler.native import prepare
from vedette.detect.incident import Incident
from vedette.detect.network.grouping import group_looks
from vedette.detect.network.incidents import OpenIncidents
from vedette.detect.network.judge import Judge
from vedette.detect.network.other_frames import OtherFrames
from vedette.detect.watch import Watch
from vedette.errors import VedetteError
from vedette.graph import Detector
from vedette.sources.network.traffic import are_captures, native_code, read_looks, with_features
from vedette.sources.reading import Reading


def watch_network(
    reading: Reading, watch: Watch, others: OtherFrames | None = None
) -> Iterator[Incident]:
    of_logs = not are_captures(reading)
    origins = [stream.name for stream in reading.streams] or [reading.name]

    def start(detector: Detector) -> OpenIncidents:
        return OpenIncidents(Judge(detector, of_logs=of_logs), origins, watch.numbers)

    prepare(*native_code(reading), group_looks)
    batches = read_looks(reading, watch.stop, watch.counts, (), others.feed if others else None)
    incidents, damage = start(watch.detector), None
    try:
        for looks, rows in with_features(batches):
            if (detector := watch.detector) is not incidents.judge.detector:
                yield from incidents.end_quiet()
                incidents = start(detector)
            scores, verdicts = incidents.judge.verdicts(looks.flows, rows)
            flagged = np.flatnonzero(detector.is_attack[verdicts])
            if (allow := watch.allow) and len(flagged):
                is_allowed = allow.covers(looks.flows[flagged], verdicts[flagged], detector.classes)
                flagged = flagged[~is_allowed]
            yield from incidents.add(looks, rows, scores, verdicts, flagged)
            yield from others.reports() if others else ()
    except VedetteError as error:
        damage = error  # what came before it is still reported
    yield from incidents.end_quiet()
    yield from others.reports(finish=True) if others else ()
    if damage:
        raise damage
