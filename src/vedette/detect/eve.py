"""Incidents as Suricata EVE alerts."""

import hashlib
import ipaddress
import re
import zlib
from datetime import UTC, datetime
from typing import Any

from vedette.detect.incident import Incident
from vedette.sources.labels import class_key

# EveBox groups alerts by both addresses and reads them as text, so an alert must have them.
NO_ADDRESS = "0.0.0.0"
_FIRST_SIGNATURE_ID = 1_000_000_000  # far above the ranges that rule sets use
_FLOW_ID_BITS = 51
_TECHNIQUES = {
    r"\bd?dos\b|flood": "T1498",
    r"scan|probe|reconnaissance|sweep": "T1046",
    r"brute|patator|guess": "T1110",
    r"exploit|injection|heartbleed": "T1190",
    r"u2r": "T1068",
    r"c&c|\bbot": "T1071",
    r"theft|exfiltration": "T1041",
    r"arp|mitm": "T1557",
}


def _timestamp(moment: datetime) -> str:
    return f"{moment.year:04}" + moment.strftime("-%m-%dT%H:%M:%S.%f%z")


def _address(text: str | None) -> str:
    try:
        return str(ipaddress.ip_address(text or NO_ADDRESS))
    except ValueError:
        return NO_ADDRESS


def to_eve(incident: Incident, model_name: str) -> dict[str, Any]:
    """A table with no times gets the time of detection."""
    key = class_key(incident.class_name)
    technique = next((t for pattern, t in _TECHNIQUES.items() if re.search(pattern, key)), None)
    metadata = {
        "class": [incident.class_name],
        "score": [f"{incident.score:.6g}"],
        "model": [model_name],
        "count": [str(incident.count)],
        "reasons": [str(reason) for reason in incident.reasons],
        "input": [incident.origin],
        "row": [str(incident.row)],
        "sources": [str(incident.sources)] * bool(incident.sources),
        "destinations": [str(incident.destinations)] * bool(incident.destinations),
        "mitre_technique_id": [technique] if technique else [],
    }
    identity = hashlib.sha256(ascii((key, incident.origin, incident.row)).encode()).digest()
    first, last = incident.first_seen, incident.last_seen
    event = {
        "timestamp": _timestamp(first or datetime.now(UTC)),
        "flow_id": int.from_bytes(identity) % (1 << _FLOW_ID_BITS),
        "event_type": "alert",
        "src_ip": _address(incident.src_ip),
        "src_port": incident.src_port,
        "dest_ip": _address(incident.dst_ip),
        "dest_port": incident.dst_port,
        "proto": incident.protocol.upper() if incident.protocol else None,
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": _FIRST_SIGNATURE_ID + zlib.crc32(key.encode()) % _FIRST_SIGNATURE_ID,
            "rev": 1,
            "signature": f"Vedette: {incident.class_name}",
            "category": "Potentially Bad Traffic",
            "severity": 2,
            "metadata": {name: values for name, values in metadata.items() if values},
        },
        "flow": {"start": _timestamp(first), "end": _timestamp(last)} if first and last else None,
    }
    return {name: value for name, value in event.items() if value is not None}
