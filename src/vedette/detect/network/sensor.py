"""Runs a detector over traffic. It judges flows while other threads prepare the next."""

from collections.abc import Iterator

from vedette.compiler.native import prepare
from vedette.detect.incident import Incident
from vedette.detect.network.grouping import group_looks
from vedette.detect.network.incidents import OpenIncidents
from vedette.detect.network.other_frames import OtherFrames
from vedette.detect.watch import Watch
from vedette.errors import VedetteError
from vedette.sources.network.traffic import native_code, read_looks, with_features
from vedette.sources.reading import Reading


def watch_network(
    reading: Reading, watch: Watch, others: OtherFrames | None = None
) -> Iterator[Incident]:
    prepare(*native_code(reading), group_looks)
    batches = read_looks(reading, watch.stop, watch.counts, (), others.feed if others else None)
    incidents, damage = OpenIncidents(watch.detector, reading, watch.numbers), None
    try:
        for looks, rows in with_features(batches):
            if (detector := watch.detector) is not incidents.judge.detector:
                yield from incidents.end_quiet()
                incidents = OpenIncidents(detector, reading, watch.numbers)
            yield from incidents.add(looks, rows, watch.allow)
            yield from others.reports() if others else ()
    except VedetteError as error:
        damage = error  # what came before it is still reported
    yield from incidents.end_quiet()
    yield from others.reports(finish=True) if others else ()
    if damage:
        raise damage
