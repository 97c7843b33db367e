import os
import signal
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection

import pytest

from tests.capped import room_for
from tests.detect.samples import incident
from vedette.detect import alert_log
from vedette.detect.alert_log import AlertLog
from vedette.detect.allow import AllowList
from vedette.detect.metrics import parse_address, serve_metrics
from vedette.detect.service import reload, serving
from vedette.detect.tally import Tally, summary
from vedette.detect.terminal import report_line
from vedette.detect.watch import Watch
from vedette.errors import UsageError, VedetteError
from vedette.graph import file


@pytest.fixture
def path(tmp_path):
    return tmp_path / "eve.json"


@pytest.fixture
def watch(model):
    return Watch(model.detector)


def wait(until):
    deadline = time.monotonic() + 20
    while not until():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_lines_are_appended_at_once_even_after_one_that_was_cut_short(path):
    path.write_bytes(b"whole\ncut sh")
    with closing(AlertLog(path, Counter())) as alerts:
        alerts.write(b"new\n")
        assert path.read_bytes() == b"whole\ncut sh\nnew\n"


def test_lines_wait_while_the_disk_is_full_and_those_beyond_the_limit_are_counted(
    path, monkeypatch, caplog
):
    monkeypatch.setattr(alert_log, "MOST_HELD_LINES", 2)
    counts = Counter()
    with closing(AlertLog(path, counts)) as alerts, room_for(6):
        for line in (b"one\n", b"two\n", b"three\n", b"four\n"):
            alerts.write(line)
    assert (path.read_bytes(), counts) == (b"one\ntwo\nthree\n", {"lost_alerts": 1})
    assert caplog.text.count("eve.json: cannot be written") == 1


def test_ending_with_lines_unwritten_is_a_failure(path):
    alerts = AlertLog(path, Counter())
    with room_for(0), pytest.raises(VedetteError, match="1 alert could not be written"):
        alerts.write(b"one\n")
        alerts.close()


def test_a_log_that_cannot_be_reopened_goes_on_in_the_old_file(path, caplog):
    with closing(AlertLog(path, Counter())) as alerts:
        old = path.rename(path.with_suffix(".1"))
        path.mkdir()
        alerts.write(b"one\n")
        path.rmdir()
        alerts.write(b"two\n")
    assert (old.read_bytes(), path.read_bytes()) == (b"one\n", b"two\n")
    assert "cannot be reopened" in caplog.text


def test_a_pipe_that_loses_its_reader_stops_the_watch(path, watch):
    os.mkfifo(path)
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    alerts = AlertLog(path, watch.counts)
    os.close(reader)
    with serving(watch, alerts, print):
        alerts.write(b"one\n")
        assert watch.stop.wait(20)
    with pytest.raises(VedetteError, match="1 alert could not be written"):
        alerts.close()


def test_drops_are_reported_while_running_and_handlers_are_put_back(path, watch, caplog):
    before = signal.getsignal(signal.SIGINT)
    with closing(AlertLog(path, watch.counts)) as alerts, serving(watch, alerts, print):
        watch.counts["kernel_drops"] = 1200
        wait(lambda: "the kernel dropped 1,200 packets" in caplog.text)
        signal.raise_signal(signal.SIGINT)
        assert watch.stop.wait(20)
    assert signal.getsignal(signal.SIGINT) is before


def test_reloading_takes_both_files_or_neither(tmp_path, watch, caplog):
    model, allowed, first = tmp_path / "m.vdt", tmp_path / "allow.csv", watch.detector
    file.save(first, model)
    allowed.write_text("10.0.0.1\n")
    watch.allow = AllowList(allowed)
    allowed.write_text("10.0.0.1\n10.0.0.2\n")
    reload(watch, model, print)
    assert (watch.detector is first, len(watch.allow.rules)) == (True, 2)

    file.save(replace(first, threshold=0.25), model)
    allowed.write_text("10.0.0.300\n")
    reload(watch, model, print)
    assert (watch.detector is first, len(watch.allow.rules)) == (True, 2)
    assert "allow.csv, line 1" in caplog.text

    allowed.write_text("10.0.0.3\n")
    reload(watch, model, print)
    assert (watch.detector.threshold, len(watch.allow.rules)) == (0.25, 1)


def test_a_tally_counts_every_incident_and_keeps_the_largest_of_each_class():
    tally = Tally()
    tally.add(incident(class_name="ARP sweep", count=1, ended=True))
    for number in range(2, 1002):
        tally.add(incident(number=number))
        tally.add(incident(number=number, update=1, ended=True, count=number * 7 % 1000))
    assert tally.begun == tally.ended == {"ARP sweep": 1, "port scan": 1000}
    assert [found.count for found in tally.kept] == [1, *range(999, 899, -1)]
    assert not tally.open


def test_the_summary_names_what_was_lost_or_malformed():
    counts = {"decoded": 9, "flows": 1, "evicted_flows": 0, "kernel_drops": 0, "packets": 2000}
    counts |= {"malformed_arp": 2, "malformed_ip_header": 1, "not_ip": 4}
    assert summary(counts, Tally()) == (
        "2,000 packets, 1 flow, 0 kernel drops, 4 neither IP nor ARP, "
        "3 malformed (arp: 2, ip header: 1), 0 incidents"
    )


def test_a_line_for_people_cannot_drive_the_terminal():
    assert report_line(incident(class_name="\x1b[2J", sources=30)).decode() == (
        "2023-11-14 22:13:21Z #1 new: \\x1b[2J from 30 hosts to 10.0.0.2; 40 records; "
        "score 0.99; pair_ports_10s = 40 (usually 1 to 2)\n"
    )


def test_metrics_are_on_loopback_unless_a_host_is_named():
    addresses = [parse_address(text) for text in ("9464", ":9464", "[::1]:1", "0.0.0.0:1")]
    assert addresses == [("127.0.0.1", 9464), ("127.0.0.1", 9464), ("::1", 1), ("0.0.0.0", 1)]
    for text in ("", "host", "70000", "::1:9464"):
        with pytest.raises(UsageError, match="write it like"):
            parse_address(text)


def test_metrics_show_the_counters_as_they_are_now(watch):
    tally = Tally()
    with (
        serve_metrics("0", watch, tally) as port,
        closing(HTTPConnection("127.0.0.1", port)) as web,
    ):
        watch.counts.update(packets=12, malformed_arp=2)
        tally.add(incident())
        tally.add(incident(class_name='\x1b"\n', number=2, ended=True))
        web.request("GET", "/metrics")
        lines = web.getresponse().read().decode().splitlines()
        taken = pytest.raises(VedetteError, match="cannot listen there")
        with taken, serve_metrics(str(port), watch, tally):
            pass
    assert set(lines) >= {
        "vedette_packets_total 12.0",
        "vedette_kernel_drops_total 0.0",
        'vedette_malformed_total{cause="arp"} 2.0',
        'vedette_incidents_total{class="port scan"} 1.0',
        'vedette_incidents_total{class="SYN flood"} 0.0',
        r'vedette_incidents_total{class="\\x1b\"\\n"} 1.0',
        "vedette_open_incidents 1.0",
    }
