"""Generated flights, with and without attacks on their GPS.

motion -> reception -> attacks -> instruments -> flights -> logs
"""

from collections.abc import Iterator
from pathlib import Path

from vedette.atomic import atomic_write
from vedette.simulate.uav.flights import simulate_flights
from vedette.simulate.uav.logs import telemetry_bytes, ulog_bytes
from vedette.sources.inputs import LABELS_SUFFIX
from vedette.sources.uav.samples import Reports

__all__ = ["simulate_flights", "write"]


def write(path: Path, records: int | None, seed: int) -> None:
    """A telemetry log if the name ends in .tlog, and otherwise a ULog file."""
    rules = ["start,end,label\n"]

    def reports() -> Iterator[Reports]:
        for flight in simulate_flights(records, seed):
            if attack := flight.attack:
                rules.append(f"{attack.start_s:.2f},{attack.end_s:.2f},{attack.label}\n")
            yield flight.reports

    encode = telemetry_bytes if path.suffix.lower() == ".tlog" else ulog_bytes
    with atomic_write(path) as log, atomic_write(Path(f"{path}{LABELS_SUFFIX}")) as labels:
        log.writelines(encode(reports()))
        labels.write("".join(rules).encode())
