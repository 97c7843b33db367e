"""Incidents as Suricata EVE alerts."""

import hashlib
import ipaddress
import json
import re
import zlib
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from vedette.detect.community_id import community_id
from vedette.detect.incident import Incident
from vedette.sources.labels import class_key
from vedette.sources.packets.layout import ICMP, ICMPV6
from vedette.sources.places import PORT_PROTOCOLS, protocol_number

# EveBox groups alerts by both addresses and reads them as text, so an alert must have them.
NO_ADDRESS = "0.0.0.0"
_FIRST_SIGNATURE_ID = 1_000_000_000  # far above the ranges that rule sets use
_FLOW_ID_BITS = 51
_BUILT_IN_TECHNIQUES = {
    "port scan": "T1046",  # Network Service Discovery
    "host sweep": "T1018",  # Remote System Discovery
    "arp sweep": "T1018",
    "syn flood": "T1499.001",  # OS Exhaustion Flood
    "udp flood": "T1498.001",  # Direct Network Flood
    "icmp flood": "T1498.001",
    "reflection flood": "T1498.002",
    "connection exhaustion": "T1499.002",  # Service Exhaustion Flood
    "password guessing": "T1110.001",
    "arp spoofing": "T1557.002",  # ARP Cache Poisoning
}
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
    to_the_zones_hour, _, minutes = moment.isoformat(timespec="microseconds").rpartition(":")
    return to_the_zones_hour + minutes


def _unicode(text: str) -> str:
    """A file name that is not UTF-8 has lone surrogates, for which JSON readers drop the line."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


@lru_cache(4096)
def _address(text: str | None) -> str:
    try:
        return str(ipaddress.ip_address(text or NO_ADDRESS))
    except ValueError:
        return NO_ADDRESS


def _technique(incident: Incident) -> list[str]:
    key = class_key(incident.class_name)
    if incident.number and key in _BUILT_IN_TECHNIQUES:
        return [_BUILT_IN_TECHNIQUES[key]]
    return [technique for pattern, technique in _TECHNIQUES.items() if re.search(pattern, key)][:1]


def _flow_id(incident: Incident) -> int:
    facts: tuple[object, ...] = class_key(incident.class_name), incident.origin, incident.row
    if incident.number:  # numbers and rows start again with each run of a sensor
        facts += incident.number, incident.first_seen, incident.alerted_at
    return int.from_bytes(hashlib.sha256(ascii(facts).encode()).digest()) % (1 << _FLOW_ID_BITS)


def _endpoints(incident: Incident) -> dict[str, Any]:
    source, destination = _address(incident.src_ip), _address(incident.dst_ip)
    src_port, dst_port, protocol = incident.src_port, incident.dst_port, None
    with suppress(ValueError):
        protocol = protocol_number(incident.protocol or "")
    fields: dict[str, Any] = {
        "src_ip": source,
        "src_port": src_port,
        "dest_ip": destination,
        "dest_port": dst_port,
        "proto": incident.protocol.upper() if incident.protocol else None,
    }
    if protocol is None or not (incident.number or protocol in PORT_PROTOCOLS):
        return fields  # each table has its own idea of an ICMP flow's ports
    if protocol not in PORT_PROTOCOLS:
        del fields["src_port"], fields["dest_port"]
    if protocol in (ICMP, ICMPV6):
        name = "ICMP" if protocol == ICMP else "IPv6-ICMP"
        fields |= {"proto": name, "icmp_type": src_port, "icmp_code": dst_port}
    with suppress(ValueError):  # an address is unknown
        ends = incident.src_ip or "", src_port, incident.dst_ip or "", dst_port
        fields["community_id"] = community_id(protocol, *ends)
    return fields


def _metadata(incident: Incident, model_name: str) -> dict[str, list[str]]:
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
        "mitre_technique_id": _technique(incident),
    }
    if incident.number:
        metadata |= {"state": [incident.state], "update": [str(incident.update)]}
    metadata |= {name: list(map(str, texts)) for name, texts in incident.details.items()}
    return {name: [*map(_unicode, values)] for name, values in metadata.items() if values}


def to_eve(incident: Incident, model_name: str) -> dict[str, Any]:
    """A table with no times gets the time of detection."""
    name = _unicode(incident.class_name)
    digest = zlib.crc32(class_key(name).encode())
    first, last = incident.first_seen, incident.last_seen
    event = {
        "timestamp": _timestamp(incident.alerted_at or first or datetime.now(UTC)),
        "flow_id": _flow_id(incident),
        "event_type": "alert",
        **_endpoints(incident),
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": _FIRST_SIGNATURE_ID + digest % _FIRST_SIGNATURE_ID,
            "rev": 1,
            "signature": f"Vedette: {name}",
            "category": "Potentially Bad Traffic",
            "severity": 2,
            "metadata": _metadata(incident, model_name),
        },
        "flow": {"start": _timestamp(first), "end": _timestamp(last)} if first and last else None,
    }
    return {key: value for key, value in event.items() if value is not None}


class EveLines:
    """Every report of an incident gets the `flow_id` of its first, however it has changed."""

    def __init__(self, model_name: str) -> None:
        self._model_name = model_name
        self._open_ids: dict[int, int] = {}

    def line(self, incident: Incident) -> bytes:
        event = to_eve(incident, self._model_name)
        event["flow_id"] = self._open_ids.setdefault(incident.number, event["flow_id"])
        if incident.ended:
            del self._open_ids[incident.number]
        return json.dumps(event, separators=(",", ":")).encode() + b"\n"
