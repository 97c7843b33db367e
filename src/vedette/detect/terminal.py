"""Incidents for people: a table once they have ended, or a line for each report as it comes."""

from collections.abc import Iterable
from datetime import date, datetime

from vedette.console import counted, log, print_table, printable
from vedette.detect.incident import Incident
from vedette.detect.tally import largest

_MOST_SHOWN = 50


def _end(address: str | None, count: int) -> str:
    return f"{count:,} hosts" if count > 1 else address or ""


def _date(seen: datetime | None) -> str:
    """A clock that was never set counts from 1970, and tells only the time since it started."""
    if seen and seen.date() == date(1970, 1, 1):
        return f"{seen:%H:%M:%S} after start"
    return f"{seen:%Y-%m-%d %H:%M}" if seen else ""


def _ends(incident: Incident) -> tuple[str, str]:
    """Whom it is from, and whom to. Either may be empty."""
    return _end(incident.src_ip, incident.sources), _end(incident.dst_ip, incident.destinations)


def parties(incident: Incident) -> str:
    named = zip(("from", "to"), _ends(incident), strict=True)
    return " ".join(f"{word} {party}" for word, party in named if party)


def _evidence(incident: Incident) -> list[str]:
    details = [
        f"{name.replace('_', ' ')}: {', '.join(texts)}"
        for name, texts in incident.details.items()
        if texts
    ]
    return [f"score {incident.score:.2f}", *details, *map(str, incident.reasons)]


def report_line(incident: Incident) -> bytes:
    when = incident.alerted_at or incident.last_seen
    words = [
        f"{when:%Y-%m-%d %H:%M:%S}Z" if when else "",
        f"#{incident.number} {incident.state}: {incident.class_name}",
        parties(incident),
    ]
    facts = [counted(incident.count, "record"), *(() if incident.update else _evidence(incident))]
    return printable("; ".join([" ".join(filter(None, words)), *facts])).encode() + b"\n"


def _is_of_a_vehicle(incident: Incident) -> bool:
    """Only its input says which."""
    return bool(incident.number and not incident.src_ip)


def show_incidents(incidents: Iterable[Incident]) -> None:
    """The largest first."""
    shown = largest(incidents, _MOST_SHOWN + 1)
    shown, more = shown[:_MOST_SHOWN], shown[_MOST_SHOWN:]
    has_many_origins = len({incident.origin for incident in shown}) > 1
    rows = [
        {
            "Class": incident.class_name,
            "Records": f"{incident.count:,}",
            "First seen (UTC)": _date(incident.first_seen),
            **dict(zip(("From", "To"), _ends(incident), strict=True)),
            "Protocol": "" if incident.src_ip or incident.dst_ip else incident.protocol or "",
            "Input": incident.origin if has_many_origins or _is_of_a_vehicle(incident) else "",
        }
        for incident in shown
    ]
    if rows:
        header = [name for name in rows[0] if any(row[name] for row in rows)]
        print_table(
            header,
            ([row[name] for name in header] for row in rows),
            text_columns=(0, *range(2, len(header))),
            details=["; ".join(_evidence(incident)) for incident in shown],
        )
    if more:
        log.info("These are the %d largest; -o FILE or a pipe gets them all", _MOST_SHOWN)
