"""What a detection reports."""

from dataclasses import dataclass
from datetime import datetime

from vedette.detect.explain import Reason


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
