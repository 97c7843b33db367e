"""Automotive frames among the traffic go to their own detector, which starts at the first one."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from vedette.detect.incident import Incident
from vedette.detect.watch import Watch
from vedette.graph import Detector
from vedette.sources.packets import Frames

if TYPE_CHECKING:
    from vedette.detect.avtp import AvtpSensor


class OtherFrames:
    """`feed` runs on the thread that reads packets, and `reports` on the one that judges flows."""

    def __init__(self, watch: Watch, load: Callable[[], Detector], model_name: str) -> None:
        self._watch, self._load, self._model_name = watch, load, model_name
        self._sensor: AvtpSensor | None = None
        self._due = deque[Incident]()

    def feed(self, origin: str, frames: Frames) -> None:
        if self._sensor and self._sensor.origin != origin:
            self._due += self._sensor.finish()
            self._sensor = None
        if not self._sensor and self._watch.counts["avtp"]:
            from vedette.detect.avtp import AvtpSensor

            self._sensor = AvtpSensor(replace(self._watch, detector=self._load()), origin)
        if self._sensor:
            self._sensor.watch.allow = self._watch.allow
            self._due += self._sensor.feed(frames)

    def reports(self, *, finish: bool = False) -> Iterator[Incident]:
        if finish and self._sensor:
            self._due += self._sensor.finish()
        while self._due:
            report = self._due.popleft()
            yield replace(report, details={**report.details, "model": [self._model_name]})
