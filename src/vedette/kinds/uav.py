"""Flight logs and telemetry."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from vedette.console import silenced
from vedette.detect import Incident
from vedette.detect.uav import FlightSensor, judge
from vedette.detect.verdicts import Verdicts
from vedette.detect.watch import Watch
from vedette.errors import UsageError
from vedette.graph import Detector
from vedette.sources.reading import Reading
from vedette.sources.uav.features import FEATURES, feature_graph
from vedette.sources.uav.flights import find_logs, read_logs
from vedette.sources.uav.labelled import read_labelled
from vedette.sources.uav.link import read_link
from vedette.sources.uav.running import PerFlight
from vedette.sources.uav.samples import SIGNALS, Samples

if TYPE_CHECKING:
    import polars as pl

    from vedette.learn.results import Training
    from vedette.learn.task import Task


# What was last heard on each link, for its report: an hour at five reports a second.
_HEARD = WeakKeyDictionary[Reading, deque[Samples]]()
_MOST_HEARD = 18_000


def _samples(reading: Reading) -> Iterator[Samples]:
    return (samples for _, samples in read_logs(find_logs(reading.streams)))


def _context(samples: Samples) -> pl.DataFrame:
    import polars as pl

    return pl.DataFrame({"log_time_s": samples.time_s})


def features(reading: Reading) -> Iterator[pl.DataFrame]:
    """The raw signals that a detector takes, and the features that it works out from them."""
    import polars as pl

    features_of, names = PerFlight(feature_graph()), [*SIGNALS, *FEATURES]
    for samples in _samples(reading):
        values = np.hstack([samples.signals, *features_of(samples)])
        yield _context(samples).hstack(pl.from_numpy(values, names, orient="row").fill_nan(None))


def verdicts(reading: Reading, detector: Detector) -> Iterator[Verdicts]:
    import polars as pl

    verdicts_of = judge(detector)

    def judged(samples: Samples, labels: pl.Series | None = None) -> Verdicts:
        _, scores, classes = verdicts_of(samples)
        found = samples.flight.origin, samples.signals, scores[:, 0], classes[:, 0]
        return Verdicts(*found, labels, _context(samples))

    if not reading.labelled:
        return map(judged, _samples(reading))
    return (
        judged(samples, pl.Series(labels.names).gather(indices))
        for samples, labels, indices in read_labelled(reading)
    )


def incidents(reading: Reading, watch: Watch) -> Iterator[Incident]:
    if reading.bpf or reading.follow:
        raise UsageError(
            f"{reading.name}: flight data takes neither a filter nor --follow; "
            "to watch a flight, listen with -i udp:PORT"
        )
    sensor = FlightSensor(watch)
    if reading.interface:
        heard = _HEARD[reading] = deque(maxlen=_MOST_HEARD)
        for batch in read_link(reading.interface, watch.stop):
            heard += batch
            for samples in batch:
                yield from sensor.feed(samples)
            yield from sensor.expire()
    else:
        for samples in _samples(reading):
            yield from sensor.feed(samples)
            if watch.stop.is_set():
                break
    yield from sensor.finish()


def report(reading: Reading, found: Sequence[Incident], title: str) -> str:
    from vedette.report.flight import flight_page

    if reading.interface:
        return flight_page(_HEARD.get(reading, ()), found, title)
    with silenced():  # any damage was reported on the first pass
        return flight_page(_samples(reading), found, title)


def train(reading: Reading, task: Task) -> Training:
    from vedette.learn.uav.run import train

    return train(reading, task)
