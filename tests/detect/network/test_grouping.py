import numpy as np
import pytest

import vedette
from tests.packets import SYN
from tests.sources.flows import CLIENT, SERVER, START, capture, connection, out, scan
from vedette import Model, VedetteError, api
from vedette.cli import run
from vedette.detect.network import incidents
from vedette.graph import Detector, Input, ops, pipeline


def flags_the_stalled(attack="probe"):
    """Whatever did not progress is an attack, so these tests do not hang on a trained model."""
    graph = pipeline(1, ops.Dense(np.array([[20.0, 0]]), np.array([-10.0, 0])), ops.Softmax())
    classes, usual = ("benign", attack), np.ones((3, 1), np.float32)
    return Model(
        Detector(graph, (Input("progressed"),), classes, classes[:1], 0.5, usual, "network")
    )


@pytest.fixture
def found(tmp_path):
    def detect(frames, **settings):
        path = capture(tmp_path / "a.pcap", sorted(frames))
        return list(vedette.detect(path, model=flags_the_stalled(), **settings))

    return detect


def host(number):
    return f"11.{number >> 16}.{number >> 8 & 255}.{number & 255}"


def test_a_stray_flow_is_no_incident(found):
    retried = [(at, out(SYN)) for at in (0, 1, 3, 7)]
    hourly = [frame for hour in range(1, 20) for frame in scan(3600 * hour, [hour])]
    assert found([*retried, *connection(5, ports=(1, 2)), *hourly]) == []


def test_a_scan_of_every_port_is_one_incident_with_its_counts_and_reasons(found):
    (incident,) = found(scan(0, range(1, 65_536)))
    assert (incident.src_ip, incident.dst_ip, incident.protocol) == (CLIENT, SERVER, "tcp")
    assert (incident.count, incident.details["ports"]) == (65_535, ["65535"])
    assert incident.first_seen.timestamp() == START
    assert incident.last_seen.timestamp() == pytest.approx(START + 65.534)
    assert str(incident.reasons[0]) == "progressed = 0 (usually 1)"


def test_a_spoofed_flood_is_its_victims_and_a_sweep_its_attackers(found):
    flood = [(n / 1000, out(SYN, src=host(n))) for n in range(3000)]
    sweep = [(n / 100, out(SYN, src="10.0.0.66", dst=host(n << 8))) for n in range(300)]
    first, second = found(flood + sweep)
    assert {(i.sources, i.destinations, i.count) for i in (first, second)} == {
        (3000, 1, 3000),
        (1, 300, 300),
    }


def test_a_flood_on_a_whole_network_is_a_few_incidents(found):
    carpet = [(n / 10_000, out(SYN, src=host(n), dst=f"10.0.0.{n % 250}")) for n in range(10_000)]
    assert 1 <= len(found(carpet)) <= 3


def test_one_flow_that_pours_is_an_incident_however_brief(found):
    (incident,) = found([(n / 100_000, out(SYN)) for n in range(2000)])
    assert (incident.count, incident.details["packets"]) == (1, ["2000"])


def test_the_first_alert_comes_at_once_and_updates_grow_sparse(found):
    reports = found(scan(0, range(1, 7201), 1), updates=True)
    seconds = [round(report.alerted_at.timestamp() - START) for report in reports]
    assert seconds[:6] == [4, 64, 184, 544, 1624, 4864]
    assert [(r.number, r.update, r.ended) for r in reports] == [(1, n, n == 6) for n in range(7)]


def test_five_quiet_minutes_end_an_incident(found):
    bursts = [frame for at in (0, 200, 600) for frame in scan(at, range(at, at + 10))]
    assert [(i.number, i.count) for i in found(bursts)] == [(1, 20), (2, 10)]


def test_more_incidents_than_there_is_room_for_are_all_reported(found, monkeypatch):
    monkeypatch.setattr(incidents, "MOST_OPEN", 4)
    scans = [
        f for n in range(20) for f in scan(6 * n, range(9), src=host(n), dst=host(n + 99 << 8))
    ]
    assert [incident.count for incident in found(scans)] == [9] * 20


@pytest.mark.parametrize(
    ("allowed", "count"),
    [
        (f"{CLIENT}  # the monthly audit\n", 0),
        ("10.0.0.0/24", 0),
        (SERVER, 1),  # only as a source
        (f"src_ip,class\n{CLIENT},Probe", 0),
        (f"dst_ip,dst_port\n{SERVER},1-10", 1),
        (f"dst_ip,dst_port\n{SERVER},1-98", 0),
    ],
)
def test_the_allow_list_takes_flows_out_before_they_are_grouped(found, tmp_path, allowed, count):
    (path := tmp_path / "allow.txt").write_text(allowed)
    assert len(found(scan(0, range(1, 101)), allow=path)) == count


@pytest.mark.parametrize(
    ("allowed", "message"),
    [
        ("10.0.0.1\ngateway", "line 2, column src_ip: 'gateway' is not an address"),
        ("src_ip,class\n10.0.0.1,prob", "line 2: the model has no class 'prob'"),
        ("src_ip,dst_ip\n*,*", "line 2: would allow everything"),
    ],
)
def test_a_fault_in_the_allow_list_is_named(found, tmp_path, allowed, message):
    (path := tmp_path / "allow.txt").write_text(allowed)
    with pytest.raises(VedetteError, match=message):
        found(scan(0, [1]), allow=path)


def test_a_damaged_capture_still_gives_its_earlier_incidents(tmp_path):
    path = capture(tmp_path / "a.pcap", scan(0, range(100)))
    path.write_bytes(path.read_bytes() + b"\xff" * 100)
    reports = vedette.detect(path, model=flags_the_stalled())
    assert next(reports).count == 100
    with pytest.raises(VedetteError, match=r"a\.pcap"):
        next(reports)


def test_a_new_model_takes_over_while_the_sensor_runs(tmp_path):
    path = capture(tmp_path / "a.pcap", scan(0, range(10_000)))
    reading, watch = api.start_watch(path, flags_the_stalled())
    ended = []
    for report in api.watch_for(reading, watch):
        if report.number == 1 and not report.ended:
            watch.detector = flags_the_stalled("knock").detector
        ended += [report] * report.ended
    assert [incident.class_name for incident in ended] == ["probe", "knock"]
    assert sum(incident.count for incident in ended) == 10_000


def test_predict_gives_each_flow_its_highest_score(tmp_path):
    late = [(0, out(SYN, sequence=1000)), *connection(1)[1:]]
    path = capture(tmp_path / "a.pcap", [*late, *connection(5, ports=(1, 2))])
    assert flags_the_stalled().predict(path).tolist() == ["probe", "benign"]


def test_a_model_and_an_input_of_different_kinds_are_refused(tmp_path, model):
    path = capture(tmp_path / "a.pcap", connection(0))
    (table := tmp_path / "flows.csv").write_text("a,b\n1,2\n")
    with pytest.raises(VedetteError, match=r"a\.pcap: is network traffic, and a table is needed"):
        model.predict(path)
    with pytest.raises(
        VedetteError, match=r"flows\.csv: is a table, and network traffic is needed"
    ):
        flags_the_stalled().predict(table)
    with pytest.raises(VedetteError, match="name one kind of input at a time"):
        vedette.detect([path, table])
    with pytest.raises(VedetteError, match="is a table, which needs a model"):
        vedette.detect(table)


def test_a_later_attacker_of_the_same_victim_has_its_own_incident(found):
    scans = [f for n in range(3) for f in scan(100 * n, range(20), src=host(n))]
    assert [incident.src_ip for incident in found(scans)] == [host(0), host(1), host(2)]


def test_the_few_victims_of_one_attacker_are_named(found):
    victims = [f"10.0.0.{n}" for n in range(2, 7)]
    (incident,) = found([f for n, v in enumerate(victims) for f in scan(n, range(9), dst=v)])
    assert incident.details["dest_ips"] == victims


def test_a_busy_source_within_a_spoofed_crowd_is_named_in_an_update(found):
    flood = [(n / 100, out(SYN, src=host(n))) for n in range(3000)]
    reports = found(flood + scan(10, range(100), src="10.0.0.66"), updates=True)
    assert [(r.number, r.src_ip) for r in reports[1:-1]] == [(1, "10.0.0.66")]


def test_attacks_that_merely_start_together_stay_apart(found):
    scans = [f for n in range(6) for f in scan(0, range(9), src=host(n), dst=f"10.0.0.{n}")]
    assert len(found(scans)) == 6


def test_the_command_writes_what_it_found_before_the_damage_and_reads_on(tmp_path, capsys):
    first = capture(tmp_path / "day/1.pcap", scan(0, range(100)))
    first.write_bytes(first.read_bytes() + b"\xff" * 100)
    capture(tmp_path / "day/2.pcap", scan(1000, range(100)))
    (tmp_path / "day/3.pcap").touch()
    (tmp_path / "day/about.txt").write_text("The lab's uplink")
    flags_the_stalled().save(model := tmp_path / "m.vdt")
    assert run(["detect", str(first.parent), "-m", str(model), "-o", str(tmp_path / "eve")]) == 1
    assert (tmp_path / "eve").read_text().count('"ended"') == 2
    assert "about.txt" in capsys.readouterr().err
