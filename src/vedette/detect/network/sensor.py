"""Runs a detector over traffic. It judges flows while other threads prepare the next."""

from collections.abc import Iterator

from vedette.compiler.native import prepare
from vedette.detect.incident import Incident
from vedette.detect.network.grouping import group_looks
from vedette.detect.network.incidents import OpenIncidents
from vedette.detect.network.other_frames import OtherFrames
from vedette.detect.watch import Watch
from vedette.sources.damage import Damage
from vedette.sources.network.traffic import native_code, read_looks, with_features
from vedette.sources.reading import Reading


def watch_network(
    reading: Reading, watch: Watch, others: OtherFrames | None = None
) -> Iterator[Incident]:
    prepare(*native_code(reading), group_looks)
    on_frames = others.feed if others else None
    batches = read_looks(reading, watch.stop, watch.counts, (), on_frames, watch.bookmarks)
    incidents, damage = OpenIncidents(watch.detector, reading, watch.numbers), Damage()
    with damage:
        for looks, rows in with_features(batches):
            if (detector := watch.detector) is not incidents.judge.detector:
                yield from incidents.end_all()
                incidents = OpenIncidents(detector, reading, watch.numbers)
            yield from incidents.add(looks, rows, watch.allow)
            yield from others.reports() if others else ()
    yield from incidents.end_all()
    yield from others.reports(finish=True) if others else ()
    damage.raise_if_any()
