"""How detection falls when an attacker pads packets or slows down.

Only attack rows change, and only as their sender could change them: what it sends grows, time
stretches, and rates follow. The changes are blind, so an attacker who probes can do better.
"""

import re
from dataclasses import dataclass

import numpy as np

from vedette.compiler import Kernel
from vedette.graph import Array, Detector, Input
from vedette.sources import Dataset
from vedette.sources.tables.fields import name_words
from vedette.sources.thinning import thin

FACTORS = (1.0, 1.1, 1.5, 2.0, 4.0, 10.0)
_MOST_ROWS = 20_000
_FEWEST_ROWS = 20


def _words(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|_)(?:{alternatives})(?:_|$)")


_SIZE = _words(
    r"s?bytes?|byts|octets|len|length|totlen|size|smean(sz)?|sload|bps|throughput|(bulk|blk)_rate"
)
# The victim's replies, and sizes that padding a payload leaves alone.
_NOT_PADDED = _words(
    r"(?<!to_)dst|dest(ination)?|resp|response|res|bwd|backward|received|recv|rx|dst2src"
    r"|header|hdr|win|window|missed|ratio|seg_size_min|min_seg_size"
)
_TIME = _words(
    r"dur|duration|p?iat|[sd]int?pkt|[sd]?jit|jitter|idle|active_(mean|std|max|min)|elapsed"
    r"|interval|inter_?arrival|time_delta|(delta|flow)_time"
)
# NSL-KDD's columns that end in "rate" are shares of connections, which no delay changes.
_PER_SECOND = _words(
    r"^[sd]?rate$|[sd]load|[bp]ps|throughput|per_sec(ond)?|(bytes|byts|packets|pkts)_(s|sec)"
    r"|(bytes?|packets?|pkts?|flow|bulk|blk)_rate"
)
_SQUARED = _words("var|variance")
_UNMARKED_TIMES = {"BoT-IoT": ("mean", "stddev", "sum", "min", "max")}


@dataclass(frozen=True)
class Evasion:
    name: str
    columns: tuple[str, ...]
    changed_share: float  # of attack rows: a size or time of zero stays zero
    detection_rates: tuple[float, ...]  # at each of FACTORS


@dataclass(frozen=True)
class Robustness:
    rows: int
    evasions: tuple[Evasion, ...]  # empty if no input is a size or a timing


def powers(entry: Input, profile: str | None = None) -> tuple[int, int]:
    """The powers of the padding factor and of the delay factor by which a column is multiplied."""
    key = name_words(entry.name)
    if entry.vocabulary is not None:
        return 0, 0
    power = 2 if _SQUARED.search(key) else 1
    padding = power if _SIZE.search(key) and not _NOT_PADDED.search(key) else 0
    if _PER_SECOND.search(key):
        return padding, -power
    if _TIME.search(key) or key in _UNMARKED_TIMES.get(profile or "", ()):
        return 0, power
    return padding, 0


def measure_robustness(
    detector: Detector, verdicts: Kernel, data: Dataset, max_scored: int
) -> Robustness | None:
    """Scores about `max_scored` rows in all. None if there are no attack rows."""
    if not data.row_is_attack.any():
        return None
    padding, delay = np.array([powers(entry, detector.profile) for entry in detector.inputs]).T
    tactics = {name: p for name, p in (("padding", padding), ("delay", delay)) if p.any()}
    if len(tactics) > 1:
        tactics["both"] = padding + delay
    runs = max(1, len(tactics)) * len(FACTORS)
    rows = int(np.clip(max_scored // runs, _FEWEST_ROWS, _MOST_ROWS))
    attacks = thin(data.rows(data.row_is_attack), rows)
    # Exporters write a negative number for "does not apply".
    scalable = np.isfinite(attacks.features) & (attacks.features > 0)

    def share(chosen: Array) -> float:
        return float(np.average(chosen, weights=attacks.weights))

    def caught(multipliers: Array) -> float:
        scaled = np.minimum(attacks.features * multipliers, np.finfo(np.float32).max)
        predicted = verdicts(np.where(scalable, scaled, attacks.features))[2][:, 0]
        return share(detector.is_attack[predicted])

    evasions = tuple(
        Evasion(
            name,
            tuple(detector.inputs[column].name for column in np.flatnonzero(power)),
            share(scalable @ (power != 0)),
            tuple(caught(factor**power) for factor in FACTORS),
        )
        for name, power in tactics.items()
    )
    return Robustness(len(attacks.labels), evasions)
