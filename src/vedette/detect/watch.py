"""What a running detection shares with whoever started it."""

import itertools
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from vedette.detect.allow import AllowList
from vedette.graph import Detector


@dataclass
class Watch:
    detector: Detector  # may be replaced at any time, by one for the same kind of input
    allow: AllowList | None = None  # may be replaced too
    is_built_in: bool = False  # no model was named, so other built-in detectors may join in
    bookmarks: Path | None = None  # where followed logs keep their place between runs
    stop: threading.Event = field(default_factory=threading.Event)  # flush what is held, and end
    counts: Counter[str] = field(default_factory=Counter)
    numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))  # for incidents
