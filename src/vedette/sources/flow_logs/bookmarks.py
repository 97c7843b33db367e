"""How far followed logs have been judged, so that a restart repeats no alert and misses none."""

import json
import time
from math import inf
from pathlib import Path
from typing import NamedTuple

from vedette.atomic import atomic_write
from vedette.console import log
from vedette.errors import VedetteError

_BETWEEN_SAVES_S = 5  # a gateway's flash wears out


class Bookmark(NamedTuple):
    position: int
    crc: int  # of the bytes just before it, which tell one file from the next of that name


class Bookmarks:
    def __init__(self, path: Path) -> None:
        self.path, self._marks = path, dict[str, Bookmark]()
        try:
            marks = {name: Bookmark(*mark) for name, mark in json.loads(path.read_bytes()).items()}
            if not all(type(n) is int and 0 <= n < 2**63 for mark in marks.values() for n in mark):
                raise ValueError(marks)
            self._marks = marks
        except FileNotFoundError:
            pass
        except OSError, ValueError, TypeError, AttributeError:
            log.warning("%s: cannot be read, so the logs are read from their start", path)
        self._saved, self._saved_s, self._is_failing = dict(self._marks), -inf, False

    def of(self, followed: Path) -> Bookmark | None:
        return self._marks.get(str(followed.absolute()))

    def move(self, followed: Path, to: Bookmark, is_last: bool) -> None:
        self._marks[str(followed.absolute())] = to
        is_due = is_last or time.monotonic() - self._saved_s > _BETWEEN_SAVES_S
        if is_due and self._marks != self._saved:
            self._save()

    def _save(self) -> None:
        self._saved_s = time.monotonic()
        try:
            with atomic_write(self.path) as file:
                file.write(json.dumps(self._marks).encode())
            self._saved, self._is_failing = dict(self._marks), False
        except VedetteError as error:
            if not self._is_failing:
                log.warning("%s; a restart would repeat alerts", error)
            self._is_failing = True
