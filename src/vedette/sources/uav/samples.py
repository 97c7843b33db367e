"""What every kind of flight log becomes: a sample for each report of the GPS receiver."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from vedette.graph import Array, Input

# The raw inputs of every flight detector. NaN is a signal that the log lacks.
SIGNALS = (
    "interval_s",  # since the report before; missing at the first report of a flight
    "fix_type",
    "satellites",
    "hdop",
    "horizontal_accuracy_m",
    "vertical_accuracy_m",
    "speed_accuracy_m_s",
    "noise",
    "jamming_indicator",
    "north_m",  # these four count from any fixed origin
    "east_m",
    "altitude_m",
    "baro_altitude_m",
    "velocity_north_m_s",
    "velocity_east_m_s",
    "estimator_north_m_s",
    "estimator_east_m_s",
    "velocity_test_ratio",
    "position_test_ratio",
    "tilt_rad",
)
INPUTS = tuple(map(Input, SIGNALS))
JAMMING, SPOOFING = "GPS jamming", "GPS spoofing"
INTERFERENCE = "GPS interference"  # the class of an attack that may be either
FIX_3D = 3
EARLIEST_DATE_S = 1e8  # as in MAVLink, a date and a time since boot are told apart by size
EARTH_RADIUS_M = 6_371_000
# After a longer silence, or when the clock goes back, another flight begins.
LONGEST_SILENCE_S = 60
# Another sensor's reading is missing once it is this much older than the GPS report.
STALE_S = 2.5
ACCURACIES = ("horizontal_accuracy_m", "vertical_accuracy_m", "speed_accuracy_m_s")
_NEED_A_FIX = ("hdop", *ACCURACIES, "altitude_m", "velocity_north_m_s", "velocity_east_m_s")
_ZERO_IF_UNKNOWN = ("hdop", *ACCURACIES, "noise")
# No signal is this large, unless it is marked unknown or its bytes are damaged.
_LARGEST = 1e7
_LIMITS = {"satellites": 100, "noise": 1e5, "jamming_indicator": 256, "tilt_rad": 4} | {
    name: 600 for name in SIGNALS if name.endswith(("_north_m_s", "_east_m_s"))
}

# Columns as a reader has them: time_s, utc_s, latitude_deg, longitude_deg, and any of SIGNALS.
Reports = Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class Flight:
    """The samples of one flight share this object."""

    origin: str
    vehicle: str = ""  # the system and component of a MAVLink sender


@dataclass(frozen=True)
class Samples:
    """Consecutive samples of one flight."""

    flight: Flight
    first_row: int  # how many samples of the input came before
    time_s: Array  # on the log's own clock
    utc_s: Array  # NaN where unknown
    signals: Array  # float32, a column for each of SIGNALS

    def __len__(self) -> int:
        return len(self.time_s)

    @property
    def places(self) -> Array:
        """As rules of labels and allow-lists take them."""
        return np.rec.fromarrays([np.rint(self.time_s * 1e6).clip(0, 2**62)], [("time_us", "i8")])

    @property
    def has_a_fix(self) -> bool:
        return not np.isnan(self.signal("north_m")).all()

    def signal(self, name: str) -> Array:
        return self.signals[:, SIGNALS.index(name)]


class Sampler:
    """Turns one vehicle's reports into samples, which hold no absolute position or time."""

    def __init__(self, origin: str, vehicle: str = "") -> None:
        self._flight, self._time_s = Flight(origin, vehicle), np.nan
        self._forget_place()

    def _forget_place(self) -> None:
        self._last_fix_rad = np.empty((0, 2))
        self._travelled_m = np.zeros(2)
        self._ground_m: dict[str, float] = {}

    def samples(self, reports: Reports, first_row: int = 0) -> Iterator[Samples]:
        time_s = reports["time_s"]
        interval_s = np.diff(time_s, prepend=self._time_s)
        interval_s[(interval_s < 0) | (interval_s > LONGEST_SILENCE_S)] = np.nan
        columns = _cleaned(reports) | {"interval_s": interval_s}
        begins = np.isnan(interval_s)
        for start, stop in pairwise(sorted({0, *np.flatnonzero(begins), len(time_s)})):
            if begins[start]:
                self._flight = Flight(self._flight.origin, self._flight.vehicle)
                self._forget_place()
            part = {name: values[start:stop] for name, values in columns.items()}
            part["north_m"], part["east_m"] = self._track(part).T
            for name in ("altitude_m", "baro_altitude_m"):
                part[name] = self._above_first(name, part[name])
            signals = np.stack([part[name] for name in SIGNALS], axis=1, dtype=np.float32)
            self._time_s = time_s[stop - 1]
            yield Samples(
                self._flight, first_row + int(start), time_s[start:stop], part["utc_s"], signals
            )

    def _track(self, part: Reports) -> Array:
        """The sum of the steps between fixes, so that each step is right however far from home."""
        places = np.radians(np.stack([part["latitude_deg"], part["longitude_deg"]], axis=1))
        known = ~np.isnan(places[:, 0])
        if len(fixes := places[known]):
            before = self._last_fix_rad if len(self._last_fix_rad) else fixes[:1]
            steps = np.diff(fixes, axis=0, prepend=before)
            midway = fixes[:, 0] - steps[:, 0] / 2
            steps[:, 1] = ((steps[:, 1] + np.pi) % (2 * np.pi) - np.pi) * np.cos(midway)
            track = np.vstack([self._travelled_m, EARTH_RADIUS_M * steps]).cumsum(axis=0)[1:]
            places[known], self._last_fix_rad, self._travelled_m = track, fixes[-1:], track[-1]
        return places

    def _above_first(self, name: str, heights: Array) -> Array:
        known = heights[~np.isnan(heights)]
        return heights - self._ground_m.setdefault(name, known[0]) if len(known) else heights


def _cleaned(reports: Reports) -> dict[str, Array]:
    """With NaN for what is absent, unknown or impossible."""
    absent = np.full(len(reports["time_s"]), np.nan)
    columns = {"utc_s": reports.get("utc_s", absent)}
    for name in (*SIGNALS, "latitude_deg", "longitude_deg"):
        values = reports.get(name, absent)
        is_valid = np.abs(values) < _LIMITS.get(name, _LARGEST)
        is_valid &= (values > 0) | (name not in _ZERO_IF_UNKNOWN)
        columns[name] = np.where(is_valid, values, np.nan)
    # Drivers that know nothing of the radio leave both of its fields at zero.
    columns["jamming_indicator"][np.isnan(columns["noise"])] = np.nan
    # Some leave the velocity at zero too, which shows once the vehicle moves.
    velocity = columns["velocity_north_m_s"], columns["velocity_east_m_s"]
    is_moving = np.hypot(columns["estimator_north_m_s"], columns["estimator_east_m_s"]) > 0.5
    is_unset = is_moving & (np.hypot(*velocity) == 0)
    for component in velocity:
        component[is_unset] = np.nan
    latitude, longitude = np.abs(columns["latitude_deg"]), np.abs(columns["longitude_deg"])
    is_on_earth = (latitude <= 90) & (longitude <= 180) & (latitude + longitude > 0)
    has_fix = is_on_earth & ~(columns["fix_type"] < FIX_3D)
    for name in (*_NEED_A_FIX, "latitude_deg", "longitude_deg"):
        columns[name][~has_fix] = np.nan
    return columns
