"""What a run found and counted, in memory that does not grow with its length."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping
from operator import attrgetter

from vedette.console import counted
from vedette.detect.incident import Incident

MALFORMED = "malformed_"
KEPT_PER_CLASS = 100
_FIRST = ("packets", "flows")
_TOO_ORDINARY = ("decoded", "tunnelled")
# Other counters are named in the plural, and read well as they are.
_WORDING = {
    "not_ip": "neither IP nor ARP",
    "avtp": "of automotive Ethernet",
    "encrypted_wifi": "on encrypted Wi-Fi",
    "unknown_link_type": "of an unknown link type",
    "headers_cut": "with headers cut off",
}


def largest(incidents: Iterable[Incident], most: int) -> list[Incident]:
    return heapq.nlargest(most, incidents, key=attrgetter("count"))


class Tally:
    """Keeps the largest ended incidents of each class, so that floods do not crowd out the rest."""

    def __init__(self) -> None:
        self.begun: Counter[str] = Counter()
        self.ended: Counter[str] = Counter()  # an incident's class may change on the way
        self.open: set[int] = set()
        self._kept: dict[str, list[Incident]] = {}

    def add(self, incident: Incident) -> None:
        if incident.number not in self.open:
            self.begun[incident.class_name] += 1
            self.open.add(incident.number)
        if incident.ended:
            self.open.remove(incident.number)
            self.ended[incident.class_name] += 1
            kept = self._kept.setdefault(incident.class_name, [])
            kept.append(incident)
            if len(kept) == 2 * KEPT_PER_CLASS:
                kept[:] = largest(kept, KEPT_PER_CLASS)

    @property
    def kept(self) -> list[Incident]:
        return [found for some in self._kept.values() for found in largest(some, KEPT_PER_CLASS)]


def split_malformed(counts: Mapping[str, int]) -> tuple[dict[str, int], dict[str, int]]:
    """The plain counters, and those of malformed input by cause."""
    counts = dict(counts)  # another thread may be adding to it
    return (
        {name: n for name, n in counts.items() if not name.startswith(MALFORMED)},
        {name[len(MALFORMED) :]: n for name, n in counts.items() if name.startswith(MALFORMED)},
    )


def _phrase(name: str, count: int) -> str:
    if name.endswith("s") and name not in _WORDING:
        return counted(count, name.removesuffix("s").replace("_", " "))
    return f"{count:,} {_WORDING.get(name) or name.replace('_', ' ')}"


def summary(counts: Mapping[str, int], tally: Tally) -> str:
    plain, causes = split_malformed(counts)
    parts = [_phrase(name, plain.pop(name)) for name in _FIRST if name in plain]
    parts += [
        _phrase(name, count)
        for name, count in plain.items()
        if name not in _TOO_ORDINARY and (count or name == "kernel_drops")
    ]
    if causes := {cause.replace("_", " "): count for cause, count in causes.items() if count}:
        each = ", ".join(f"{cause}: {count:,}" for cause, count in causes.items())
        parts.append(f"{sum(causes.values()):,} malformed ({each})")
    return ", ".join([*parts, counted(tally.begun.total(), "incident")])
