"""What a detection reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from vedette.detect.explain import Reason
from vedette.sources.places import EARLIEST_US, LATEST_US

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Incident:
    """Addresses, ports, the score and the reasons are those of its most suspicious record."""

    class_name: str
    score: float
    count: int
    origin: str
    row: int  # of that record in `origin`, counting data rows from 1
    reasons: tuple[Reason, ...]
    first_seen: datetime | None
    last_seen: datetime | None
    src_ip: str | None
    src_port: int | None
    dst_ip: str | None
    dst_port: int | None
    protocol: str | None
    sources: int  # how many distinct addresses
    destinations: int
    # A stream reports an incident at once, again now and then while it lasts, and at its end.
    number: int = 0  # the same in each report of one incident; 0 for a table's
    update: int = 0  # how many reports of it came before
    ended: bool = True
    alerted_at: datetime | None = None  # when this report was due, on the input's clock
    details: Mapping[str, Sequence[str]] = field(default_factory=dict, compare=False)

    @property
    def state(self) -> str:
        return "ended" if self.ended else "ongoing" if self.update else "new"


def moment(microseconds: int) -> datetime:
    """Clamped, since a damaged capture may hold any time."""
    return _EPOCH + timedelta(microseconds=min(max(int(microseconds), EARLIEST_US), LATEST_US))
