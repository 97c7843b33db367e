"""`vedette detect` on streams, as a process."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.packets import ACK, PSH, SYN, ethernet, ip, pcap, tcp
from tests.sources.flow_logs.samples import START_S, conn, header, rows
from vedette.cli import run
from vedette.kinds import model_path

COMMAND = [sys.executable, "-m", "vedette", "detect"]
SECRET = b"correct horse battery"
PCAP_HEADER_BYTES = 24


def scan(attacker="10.0.0.66", victim="10.0.0.2", start_s=START_S):
    talk = ethernet(ip(attacker, victim, tcp(50_000, 80, PSH | ACK, SECRET)))
    probes = (ethernet(ip(attacker, victim, tcp(40_000, port, SYN))) for port in range(1, 1001))
    return pcap([(start_s + at / 500, frame) for at, frame in enumerate([talk, *probes])])


def logged_scan():
    refused = {"conn_state": "REJ", "history": "Sr", "duration": 0.001, "orig_bytes": 0}
    refused |= {"resp_bytes": 0, "orig_pkts": 1, "orig_ip_bytes": 44}
    refused |= {"resp_pkts": 1, "resp_ip_bytes": 40}
    ports = range(1, 1001)
    return rows(*(conn(ports=(40_000, port), ts=START_S + port / 500, **refused) for port in ports))


def reports(name):
    lines = Path(name).read_text().splitlines() if Path(name).exists() else []
    events = [json.loads(line) for line in lines]
    return [(event["src_ip"], *event["alert"]["metadata"]["state"]) for event in events]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start():
    """Starts a sensor, and gives it with a function that waits for a condition."""
    started = []

    def sensor(line, **options):
        with Path("notes").open("w") as notes:
            options = {"stdin": subprocess.PIPE, "stderr": notes, "bufsize": 0} | options
            started.append(process := subprocess.Popen([*COMMAND, *line.split()], **options))

        def wait(until):
            deadline = time.monotonic() + 240  # the first run compiles
            while not until():
                assert process.poll() is None and time.monotonic() < deadline, noted()
                time.sleep(0.05)

        return process, wait

    yield sensor
    for process in started:
        with process:
            process.kill()


def noted():
    return Path("notes").read_text()


def test_a_service_appends_rotates_reloads_and_flushes_when_it_is_stopped(start, model):
    shutil.copy(model_path("builtin:network"), "m.vdt")
    Path("allow.csv").write_text("192.0.2.1\n")
    earlier = {"src_ip": "earlier", "alert": {"metadata": {"state": ["ended"]}}}
    Path("eve.json").write_text(json.dumps(earlier) + "\n")
    sensor, wait = start("- -m m.vdt -o eve.json --allow allow.csv --report r.html")
    sensor.stdin.write(scan())
    wait(lambda: len(reports("eve.json")) == 2)

    Path("eve.json").rename("eve.json.1")
    Path("allow.csv").write_text("10.0.0.77\n")
    sensor.send_signal(signal.SIGHUP)
    wait(lambda: "Reloaded m.vdt and allow.csv" in noted())
    assert Path("eve.json").exists()
    model.save("m.vdt")
    sensor.send_signal(signal.SIGHUP)
    wait(lambda: "m.vdt: is a model for a table, and the input is network traffic" in noted())
    for later_s, host in ((10, 77), (20, 88)):
        more = scan(f"10.0.0.{host}", f"10.0.1.{host}", START_S + later_s)
        sensor.stdin.write(more[PCAP_HEADER_BYTES:])
    wait(lambda: reports("eve.json"))

    sensor.terminate()
    assert sensor.wait(60) == 0
    assert reports("eve.json.1") == [("earlier", "ended"), ("10.0.0.66", "new")]
    assert reports("eve.json") == [
        ("10.0.0.88", "new"),
        ("10.0.0.66", "ended"),
        ("10.0.0.88", "ended"),
    ]
    assert noted().splitlines()[-1] == "3,003 packets, 3,003 flows, 2 incidents"
    assert "<h1>2 incidents" in Path("r.html").read_text()
    assert not any(SECRET in path.read_bytes() for path in Path().iterdir())


def test_a_followed_log_gives_a_line_on_a_terminal_at_once_and_ctrl_c_ends_it(start):
    Path("conn.log").write_text(header())
    screen, terminal = pty.openpty()
    sensor, _ = start("conn.log --follow", stdout=terminal)
    os.close(terminal)
    with Path("conn.log").open("a") as log:
        log.write(logged_scan())
    with os.fdopen(screen) as lines:
        assert "#1 new: port scan from 10.0.0.1 to 10.0.0.2" in lines.readline()
        sensor.send_signal(signal.SIGINT)
        assert "#1 ended: port scan" in lines.readline()
    assert sensor.wait(60) == 0


def test_a_restarted_follower_repeats_no_alert_and_misses_none(start):
    Path("conn.log").write_text(header())
    for attacker in ("10.0.0.1", "10.0.0.7"):
        with Path("conn.log").open("a") as log:
            log.write(logged_scan().replace("10.0.0.1", attacker))
        sensor, wait = start("conn.log --follow -o eve.json")
        wait(lambda: "Watching conn.log" in noted())
        sensor.terminate()
        assert sensor.wait(60) == 0
    assert "going on from line 1,005" in noted()
    assert reports("eve.json") == [
        (attacker, state) for attacker in ("10.0.0.1", "10.0.0.7") for state in ("new", "ended")
    ]


def test_a_closed_pipe_ends_the_sensor_without_a_traceback(start):
    sensor, _ = start("-", stdout=subprocess.PIPE)
    sensor.stdout.close()
    sensor.stdin.write(scan())
    assert sensor.wait(240) == 1
    assert "Traceback" not in noted()


@pytest.mark.parametrize("is_log", [False, True])
def test_a_file_replaces_its_output_and_needs_no_heavy_library(is_log):
    logged = header() + logged_scan().replace("10.0.0.1", "10.0.0.66")
    Path("scan").write_bytes(logged.encode() if is_log else scan())
    Path("eve.json").write_text("earlier\n")
    heavy = ["polars", "rich", "jinja2", "prometheus_client", "numba"]
    script = f"import sys; sys.modules.update(dict.fromkeys({heavy}))"
    script += "; from vedette.__main__ import main; main()"
    subprocess.run([sys.executable, "-c", script, "detect", "scan", "-oeve.json"], check=True)
    assert reports("eve.json") == [("10.0.0.66", "new"), ("10.0.0.66", "ended")]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "name inputs or an interface"),
        ("scan.pcap -o x --report ./x", 2, "both the output and the report"),
        ("scan.pcap --report scan.pcap", 1, "is also an input"),
        ("scan.pcap --allow allow.csv -o allow.csv", 1, "is also an input"),
        ("scan.pcap --metrics everywhere", 2, "write it like 9464"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_read(capfd, line, status, message):
    Path("scan.pcap").write_bytes(scan())
    Path("allow.csv").write_text("192.0.2.1\n")
    assert run(["detect", *line.split()]) == status
    assert message in capfd.readouterr().err
