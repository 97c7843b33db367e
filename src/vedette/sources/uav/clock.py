"""The time of each GPS report on a link. Frames may come late or twice, and a report may be
stamped with a date, which a spoofer controls."""

import math
from collections import deque
from typing import Any

from vedette.sources.uav.samples import EARLIEST_DATE_S, FIX_3D, LONGEST_SILENCE_S

_AGREEMENT_S = 5
_REPORTS_REMEMBERED = 64
_IDENTITY = ("time_usec", "lat", "lon", "alt", "vel", "eph", "satellites_visible")


class Clock:
    def __init__(self) -> None:
        self._boot_s = math.nan  # the latest time since boot in any other message
        self._last_s = self._last_heard_s = self._last_stated_s = self._behind_s = math.nan
        self._date_offset_s = 0.0
        self._recent: deque[tuple[int, ...]] = deque(maxlen=_REPORTS_REMEMBERED)

    def note(self, fields: dict[str, Any]) -> None:
        boot_s = fields.get("time_boot_ms", 0) / 1e3 or fields.get("time_usec", 0) / 1e6
        if 0 < boot_s < EARLIEST_DATE_S:
            self._boot_s = boot_s

    def time_of(self, gps: dict[str, Any], heard_s: float) -> float | None:
        """None for a report that is late, or was heard before."""
        if gps["time_usec"] and gps["fix_type"] >= FIX_3D:
            if (identity := tuple(gps[field] for field in _IDENTITY)) in self._recent:
                return None
            self._recent.append(identity)
        time_s = self._stated(gps["time_usec"] / 1e6, self._otherwise(heard_s))
        # One report from the past is late. A second that follows on from it shows a reboot.
        has_rebooted = self._behind_s < time_s < self._last_s - _AGREEMENT_S
        if time_s <= self._last_s and not has_rebooted:
            self._behind_s = time_s
            return None
        self._last_s, self._last_heard_s, self._behind_s = time_s, heard_s, math.nan
        return time_s

    def _otherwise(self, heard_s: float) -> float:
        """By the vehicle's other messages, or failing that by when the report came."""
        guesses = self._boot_s, self._last_s + heard_s - self._last_heard_s, heard_s
        return next((guess for guess in guesses if not math.isnan(guess)), math.nan)

    def _stated(self, stated_s: float, otherwise_s: float) -> float:
        # ArduPilot states the time of the last fix, which stands still while there is none.
        stands_still = stated_s in (0, self._last_stated_s)
        self._last_stated_s = stated_s
        if stands_still:
            return stated_s if math.isnan(otherwise_s) else otherwise_s
        if stated_s < EARLIEST_DATE_S:
            return stated_s
        # A date keeps its fine steps, until a spoofer or a first fix moves it.
        time_s = stated_s + self._date_offset_s
        limit_s = LONGEST_SILENCE_S if math.isnan(self._boot_s) else _AGREEMENT_S
        has_moved = time_s <= self._last_s or abs(time_s - otherwise_s) > limit_s
        if has_moved and not math.isnan(otherwise_s):
            self._date_offset_s, time_s = otherwise_s - stated_s, otherwise_s
        return time_s
