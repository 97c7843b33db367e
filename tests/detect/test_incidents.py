import json
from datetime import UTC, datetime

import jsonschema
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier

import vedette
from vedette.detect import to_eve

NOON = 1_767_355_200  # 2026-01-02T12:00:00Z


@pytest.fixture(scope="module")
def by_size():
    sizes = pl.DataFrame({"size": [0, 10, 20]})
    return vedette.convert(DecisionTreeClassifier().fit(sizes, ["normal", "scan", "flood"]))


def incidents(model, *rows):
    table = pl.DataFrame(list(rows), ["ts", "src_ip", "dst_ip", "size"], orient="row")
    return list(vedette.detect(table.with_columns(pl.col("ts") + NOON), model=model))


def test_a_sweep_from_one_host_is_one_incident(by_size):
    (found,) = incidents(by_size, *((i, "10.0.0.1", f"10.0.1.{i}", 10) for i in range(200)))
    assert (found.class_name, found.count, found.src_ip) == ("scan", 200, "10.0.0.1")
    assert (found.sources, found.destinations) == (1, 200)
    assert found.first_seen == datetime(2026, 1, 2, 12, tzinfo=UTC)
    assert (found.last_seen - found.first_seen).seconds == 199


def test_a_spoofed_flood_is_one_incident(by_size):
    (found,) = incidents(by_size, *((0, f"10.0.1.{i}", "10.0.0.1", 20) for i in range(200)))
    assert (found.class_name, found.dst_ip, found.sources) == ("flood", "10.0.0.1", 200)


def test_a_flood_from_a_crowd_is_one_incident_and_hides_no_other(by_size):
    flood = [
        (i % 900, f"11.{i >> 16}.{i >> 8 & 255}.{i & 255}", "10.0.0.1", 20) for i in range(90_000)
    ]
    found, other = incidents(by_size, *flood, (5, "11.0.0.0", "10.0.0.2", 20))
    assert (found.count, found.dst_ip, other.count, other.dst_ip) == (
        90_000,
        "10.0.0.1",
        1,
        "10.0.0.2",
    )
    assert 1000 < found.sources <= 90_000


def test_many_hosts_sweeping_at_once_are_an_incident_each(by_size):
    pairs = [(a, b) for a in range(30) for b in range(30) if (a * a + 3 * b * b + a * b) % 7]
    found = incidents(by_size, *((0, f"10.0.0.{a}", f"10.0.1.{b}", 10) for a, b in pairs))
    assert [incident.sources for incident in found] == [1] * 30


def test_quiet_time_other_hosts_and_other_classes_part_incidents(by_size):
    pair = "10.0.0.1", "10.0.0.2"
    found = incidents(
        by_size,
        *((second, *pair, 10) for second in (2000, 0, 290, 580)),
        (1, "10.0.0.3", "10.0.0.4", 10),
        (2, *pair, 20),
        (3, *pair, 0),
    )
    assert [(i.class_name, i.count, i.row) for i in found[1:]] == [
        ("scan", 1, 5),
        ("flood", 1, 6),
        ("scan", 1, 1),
    ]
    assert found[0].count == 3


def test_without_addresses_the_protocol_parts_incidents(by_size):
    table = pl.DataFrame({"proto": ["tcp", "udp", "tcp"], "size": 20})
    found = vedette.detect(table, model=by_size)
    assert [(i.protocol, i.count) for i in found] == [("tcp", 2), ("udp", 1)]


def test_benign_rows_give_no_incident(by_size):
    assert incidents(by_size, (0, "10.0.0.1", "10.0.0.2", 0)) == []


def test_an_alert_names_the_feature_that_drove_it(flows):
    calm = flows.filter(pl.col("label") == "benign").with_columns(retries=pl.col("src_port") % 3)
    noisy = calm.head(300).with_columns(pl.col("retries") + 50, label=pl.lit("guessing"))
    model = vedette.train(pl.concat([calm, noisy]), family="logistic")
    (found,) = vedette.detect(noisy.head(1).with_columns(retries=51), model=model)
    assert str(found.reasons[0]) == "retries = 51 (usually 0 to 2)"


def test_an_alert_is_in_the_form_that_eve_tools_read(by_size):
    (found,) = incidents(by_size, (0, "10.0.0.1", "2001:DB8::1", 10))
    event = to_eve(found, "m.vdt")
    assert event["timestamp"] == "2026-01-02T12:00:00.000000+0000"
    assert (event["src_ip"], event["dest_ip"]) == ("10.0.0.1", "2001:db8::1")
    assert event["flow_id"] < 2**51
    metadata = event["alert"]["metadata"]
    assert (metadata["class"], metadata["mitre_technique_id"]) == (["scan"], ["T1046"])


@pytest.mark.parametrize("without", [[], ["timestamp", "src_ip", "dst_ip", "src_port"]])
def test_alerts_pass_the_schema_of_suricata(shared, model, new_flows, without):
    schema = json.loads((shared / "eve" / "schema.json").read_text())
    validator = jsonschema.validators.validator_for(schema)(schema)
    events = [to_eve(i, "m.vdt") for i in vedette.detect(new_flows.drop(without), model=model)]
    assert len(events) >= 4
    for event in events:
        validator.validate(json.loads(json.dumps(event)))
