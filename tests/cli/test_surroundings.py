"""Full disks, closed pipes, signals and folders that cannot be written."""

import os
import pty
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest

from tests.capped import room_for
from tests.documented import ROOT
from vedette import load
from vedette.simulate import network

VEDETTE = [sys.executable, "-m", "vedette"]


def files():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    "line",
    [
        "predict flows.csv -m m.vdt -o out.csv",
        "predict flows.csv -m m.vdt -o out.csv.zst",
        "predict flows.csv -m m.vdt -o out.parquet",
        "detect flows.csv -m m.vdt -o out.json",
        "evaluate flows.csv -m m.vdt --report out.html",
        "train flows.csv --benign-only -o out.vdt",
        "features c.pcap -o out.csv",
        "export m.vdt --to onnx -o out.onnx",
        "simulate network --records 1000 -o out.pcap",
        "simulate avtp --records 1000 -o out.pcap",
        "simulate uav --records 100 -o out.ulg",
    ],
)
def test_a_full_disk_is_named_and_leaves_the_earlier_output(vedette, line):
    network.write(Path("c.pcap"), 1000, 0)
    vedette(line)
    before = files()
    with room_for(1000):
        said = vedette(line, status=1).err
    assert f"vedette: {line.split()[-1]}" in said
    assert "cannot be written: File too large" in said
    assert files() == before


def test_a_report_that_cannot_be_written_does_not_cost_the_model(vedette):
    said = vedette("train flows.csv --benign-only -o b.vdt --report /dev/full", status=1).err
    assert "No space left" in said
    assert load("b.vdt").classes == ("benign", "anomaly")


def test_a_folder_that_cannot_be_written_is_refused_before_training(vedette, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # root may write anywhere
    said = vedette("train flows.csv -o t.vdt", status=1).err
    assert said == f"vedette: t.vdt: the folder {Path.cwd()} cannot be written; choose another\n"


@pytest.mark.parametrize("line", ["predict flows.csv -m m.vdt -o -", "inspect m.vdt"])
def test_a_closed_pipe_ends_a_command_quietly(vedette, line):
    out, into = os.pipe()
    os.close(out)
    done = subprocess.run([*VEDETTE, *line.split()], stdout=into, stderr=subprocess.PIPE)
    os.close(into)
    assert (done.returncode, done.stderr) == (1, b"")


def test_a_command_runs_with_its_standard_streams_closed(vedette):
    line = [*VEDETTE, "detect", "flows.csv", "-m", "m.vdt", "-o", "eve.json"]
    subprocess.run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *line], check=True)
    assert Path("eve.json").read_text() == vedette("detect flows.csv -m m.vdt").out


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_half_written_file(vedette, number):
    before = files()
    line = ["simulate", "avtp", "-o", "car.pcap", "--records", str(10**9)]
    with subprocess.Popen(["env", "--default-signal", *VEDETTE, *line]) as process:
        while not list(Path().glob(".*.partial")) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
    assert process.returncode in (1, 130)  # by the release of Typer
    assert files() == before


def test_long_work_shows_progress_on_a_terminal(vedette, flows):
    pl.concat([flows] * 8).write_csv("flows.csv")
    screen, terminal = pty.openpty()
    os.mkfifo("slow.csv")
    line = [*VEDETTE, "predict", "flows.csv", "-m", "m.vdt", "-o", "slow.csv"]
    with subprocess.Popen(line, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        shown = b""
        with Path("slow.csv").open("rb") as verdicts, suppress(OSError):
            # The verdicts are more than a buffer and a pipe hold, so the command waits for us.
            while b"100%" not in shown and select.select([screen], [], [], 60)[0]:
                shown += os.read(screen, 4096)
            verdicts.read()
    os.close(screen)
    assert b"Reading flows.csv" in shown
    assert b"100%" in shown
    assert process.returncode == 0


def test_the_wheel_is_whole_and_runs_with_no_home_to_write_in(vedette, tmp_path):
    def shipped(folder):
        found = (path for path in (folder / "vedette").rglob("*.*") if path.suffix != ".pyc")
        return {path.relative_to(folder) for path in found}

    project, site = tmp_path / "project", tmp_path / "site"
    shutil.copytree(ROOT / "src/vedette", project / "src/vedette")
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, project)
    offline = ["-q", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "-t", site, project], check=True
    )
    assert shipped(site) == shipped(ROOT / "src")

    nowhere = {"HOME": "/proc", "PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
    line = [site / "bin/vedette", "predict", "flows.csv", "-m", "m.vdt", "-o", "-"]
    done = subprocess.run(line, env=nowhere, capture_output=True, text=True, check=True)
    assert done.stdout == vedette("predict flows.csv -m m.vdt -o -").out


def test_an_interrupt_during_the_imports_is_quiet():
    script = """
import sys
def interrupt(event, arguments):
    if event == "import" and arguments[0] == "numpy":
        raise KeyboardInterrupt
sys.addaudithook(interrupt)
from vedette.__main__ import main
main()"""
    done = subprocess.run([sys.executable, "-c", script, "demo"], capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")


def test_the_function_detect_is_not_hidden_by_its_package():
    script = "import vedette.detect.eve; assert callable(vedette.detect); vedette.graph.join"
    subprocess.run([sys.executable, "-c", script], check=True)
