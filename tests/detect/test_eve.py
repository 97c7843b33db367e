import json

import jsonschema
import pytest

from tests.detect.samples import at, incident
from vedette.detect import to_eve
from vedette.detect.community_id import community_id
from vedette.detect.eve import EveLines

NEAR, FAR = "3ffe:507:0:1:260:97ff:fe07:69ea", "3ffe:507:0:1:200:86ff:fe05:80da"
PING = incident(
    protocol="icmp", src_ip="192.168.0.89", dst_ip="192.168.0.1", src_port=8, dst_port=0
)
SPOOF = incident(
    class_name="ARP spoofing", protocol="arp", details={"src_mac": ["02:00:00:00:00:0a"]}
)


# The vectors that Corelight publishes with the specification.
@pytest.mark.parametrize(
    ("flow", "expected"),
    [
        ((6, "128.232.110.120", 34855, "66.35.250.204", 80), "LQU9qZlK+B5F3KDmev6m5PMibrg="),
        ((6, "66.35.250.204", 80, "128.232.110.120", 34855), "LQU9qZlK+B5F3KDmev6m5PMibrg="),
        ((17, "192.168.1.52", 54585, "8.8.8.8", 53), "d/FP5EW3wiY1vCndhwleRRKHowQ="),
        ((132, "192.168.170.56", 80, "192.168.170.8", 7), "jQgCxbku+pNGw8WPbEc/TS/uTpQ="),
        ((1, "192.168.0.1", 0, "192.168.0.89", 20), "X0snYXpgwiv9TZtqg64sgzUn6Dk="),
        ((1, "192.168.0.89", 20, "192.168.0.1", 1), "tz/fHIDUHs19NkixVVoOZywde+I="),
        ((58, NEAR, 3, FAR, 0), "NdobDX8PQNJbAyfkWxhtL2Pqp5w="),
        ((58, FAR, 3, NEAR, 0), "/OGBt9BN1ofenrmSPWYicpij2Vc="),
        ((46, "10.1.24.4", 0, "10.1.12.1", 0), "/nQI4Rh/TtY3mf0R2gJFBkVlgS4="),
    ],
)
def test_community_id_is_the_published_one(flow, expected):
    assert community_id(*flow) == "1:" + expected


def test_icmp_has_a_type_and_a_code_and_arp_has_no_ports_and_no_community_id():
    ping, spoof = to_eve(PING, "m"), to_eve(SPOOF, "m")
    assert (ping["icmp_type"], ping["icmp_code"]) == (8, 0)
    assert ping["community_id"] == "1:X0snYXpgwiv9TZtqg64sgzUn6Dk="
    assert not {"src_port", "dest_port"} & {*ping, *spoof}
    assert "community_id" not in spoof
    assert spoof["alert"]["metadata"]["src_mac"] == ["02:00:00:00:00:0a"]
    assert spoof["alert"]["metadata"]["mitre_technique_id"] == ["T1557.002"]


def test_an_incident_keeps_its_flow_id_as_it_changes():
    later = {"row": 90, "dst_port": 443, "class_name": "SYN flood", "alerted_at": at(61)}
    reports = [
        incident(),
        incident(number=2),
        incident(update=1, **later),
        incident(update=2, ended=True, **later),
    ]
    events = [json.loads(line) for line in map(EveLines("m").line, reports)]
    assert [e["flow_id"] == events[0]["flow_id"] for e in events] == [True, False, True, True]
    assert [e["alert"]["metadata"]["state"] for e in events] == [
        ["new"],
        ["new"],
        ["ongoing"],
        ["ended"],
    ]
    assert events[0]["timestamp"] == "2023-11-14T22:13:21.500000+0000"
    assert events[2]["flow"]["start"] == "2023-11-14T22:13:20.000000+0000"


def test_odd_text_comes_back_as_it_was_and_names_that_are_not_utf_8_are_spelled_out():
    odd = '"}\n\x1b[2J<b>=1+1\\é'
    line = EveLines("m\udcfe").line(incident(class_name=odd, origin="a\udcff.pcap"))
    metadata = json.loads(line)["alert"]["metadata"]
    assert line[:-1].decode("ascii").isprintable()
    assert [*metadata["class"], *metadata["input"], *metadata["model"]] == [
        odd,
        r"a\udcff.pcap",
        r"m\udcfe",
    ]


def test_a_restarted_sensor_does_not_repeat_a_flow_id():
    assert to_eve(incident(), "m")["flow_id"] != to_eve(incident(first_seen=at(9)), "m")["flow_id"]


def test_the_reports_of_streams_fit_suricata_s_schema(shared):
    schema = jsonschema.Draft202012Validator(json.loads((shared / "eve/schema.json").read_text()))
    nowhere = incident(**dict.fromkeys(("src_ip", "src_port", "dst_ip", "dst_port", "protocol")))
    six = incident(protocol="ipv6-icmp", src_ip=NEAR, dst_ip=FAR, src_port=128, dst_port=0)
    for report in (incident(), PING, SPOOF, nowhere, six):
        schema.validate(json.loads(EveLines("m").line(report)))
