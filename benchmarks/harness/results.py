"""What suites yield, and how it is kept between runs."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

GOAL = 2  # times the fastest peer, where no other target is set
SECONDS = "s"


@dataclass(frozen=True)
class Row:
    """One piece of work, by Vedette and by others. Less is better."""

    work: str
    interface: str
    count: int
    noun: str  # of what is counted
    ours: float
    peers: dict[str, float] = field(default_factory=dict)
    unit: str = SECONDS
    memory_bytes: int = 0
    least_lead: float | None = None
    at_most: float | None = None
    most_memory_bytes: float | None = None

    @property
    def best_peer(self) -> str | None:
        finished = [name for name, cost in self.peers.items() if cost < math.inf]
        return min(finished, key=self.peers.__getitem__, default=None)

    @property
    def lead(self) -> float | None:
        return self.peers[self.best_peer] / self.ours if self.best_peer else None

    @property
    def margin(self) -> float | None:
        """By how many times the nearest target is met: under 1 is a miss."""
        pairs = (
            (self.lead, self.least_lead),
            (self.at_most, self.ours),
            (self.most_memory_bytes, self.memory_bytes),
        )
        return min((a / b if b else math.inf for a, b in pairs if None not in (a, b)), default=None)


@dataclass(frozen=True)
class Table:
    """Figures that are no contest, such as accuracy."""

    title: str
    header: Sequence[str]
    lines: Sequence[Sequence[object]]


@dataclass
class Results:
    suite: str
    origin: str  # the command and the date
    machine: str
    rows: list[Row] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def save(self, folder: Path) -> None:
        (folder / f"{self.suite}.json").write_text(json.dumps(asdict(self), indent=1, default=str))

    @classmethod
    def load(cls, path: Path) -> Results:
        results = cls(**json.loads(path.read_text()))
        results.rows = [Row(**row) for row in results.rows]
        results.tables = [Table(**table) for table in results.tables]
        return results
