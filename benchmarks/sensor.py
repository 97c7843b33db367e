"""The whole of `vedette detect` on captures, beside programs that only count flows."""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.harness.bench import Bench
from benchmarks.harness.results import GOAL, Row
from benchmarks.harness.timing import Cost, Turn, command, running
from benchmarks.materials.recordings import RECORDS, flood, simulated

DETECT = "`vedette detect`"
# No application detection and no extra statistics: its fastest setting.
_NFSTREAM = (
    "import os, sys, nfstream; sum(1 for _ in nfstream.NFStreamer("
    "sys.argv[1], n_dissections=0, statistical_analysis=False, n_meters=os.cpu_count()))"
)
_HOUSEHOLD_PACKETS = 193_421  # in one copy of all the devices
_GIVE_UP_S, _MOST_BYTES = 30, 300e6
_ROUNDS = 4  # on a shared machine, the best of two varies by half


def _detect(path: Path) -> Turn:
    return command("detect", path, "-o", f"incidents{path.suffix}.json")


def _flow_meters(bench: Bench, path: Path) -> Iterator[tuple[str, Turn]]:
    """The fastest settings found. None exports or listens."""
    softflowd = ["softflowd", "-r", path, "-d", "-6", "-c", "none", "-p", "softflowd.pid"]
    for name, words in (
        ("softflowd", [*softflowd, "-m", 1_000_000]),
        ("softflowd", softflowd),  # it ends flows early, which pays in a flood
        ("nfpcapd", ["nfpcapd", "-r", path, "-e", "60,10", "-w", "."]),
        ("Argus", ["argus", "-X", "-P", 0, "-S", 3600, "-r", path, "-w", os.devnull]),
    ):
        if bench.has(name, programs=words[0]):
            yield name, running(*words, give_up_s=_GIVE_UP_S)


def _contest(bench: Bench, work: str, packets: int, path: Path, **options: object) -> Row:
    ours, peers = _detect(path), _flow_meters(bench, path)
    options = {"least_lead": GOAL, "most_memory_bytes": _MOST_BYTES, "rounds": _ROUNDS} | options
    return bench.contest(work, DETECT, (packets, "packets"), ours, peers, **options)


def _small(bench: Bench) -> Iterator[Row]:
    def first_run() -> Cost:
        empty = f"VEDETTE_CACHE={mkdtemp(dir='.')}"
        return running("env", empty, sys.executable, "-m", "vedette", "detect", path)()

    for packets in bench.sizes(RECORDS["network"][0], None, None):
        path = simulated(bench, "network", packets)
        yield _contest(bench, "Small capture", packets, path, least_lead=None, at_most=1)
        size = packets, "packets"
        yield bench.contest(
            "Small capture, first run", DETECT, size, first_run, rounds=1, at_most=20
        )


def _generated(bench: Bench) -> Iterator[Row]:
    def same_incidents() -> None:
        first, second = (Path(f"incidents.{form}.json").read_text() for form in ("pcap", "pcapng"))
        assert first.count("\n") == second.count("\n") > 0, "pcap and pcapng give other incidents"

    for packets in bench.sizes(None, *RECORDS["network"][1:]):
        path = simulated(bench, "network", packets)
        yield _contest(bench, "Generated pcap", packets, path)
        if bench.has("pcapng", programs="editcap"):
            convert = "editcap", "-F", "pcapng", path
            path = bench.kept(f"{path.name}ng", lambda to, words=convert: running(*words, to)())
            yield _contest(bench, "Generated pcapng", packets, path, check=same_incidents)


def _flood(bench: Bench) -> Iterator[Row]:
    for packets in bench.sizes(None, 500_000, 5_000_000):
        yield _contest(bench, "Flood of one-packet flows", packets, flood(bench, packets))


def _households_capture(bench: Bench, copies: int) -> Path | None:
    """Real devices' traffic, copied into many homes by a tool that comes with the data sets."""
    devices = bench.public("captures/benign/iot-sentinel/*.pcap*")
    if devices and (tool := bench.public("../tools/big-capture")):
        return bench.kept(
            f"households-{copies}.pcap",
            lambda path: running(sys.executable, *tool, path, copies, *devices)(),
        )
    return None


def _households(bench: Bench) -> Iterator[Row]:
    for copies, lead in bench.sizes(None, (25, GOAL), (100, 3)):
        if path := _households_capture(bench, copies):
            work, packets = "IoT households", copies * _HOUSEHOLD_PACKETS
            yield _contest(bench, work, packets, path, least_lead=lead)
            if lead == GOAL and bench.needs("NFStream", bench.nfstream, "--nfstream"):
                peers = [("NFStream", running(bench.nfstream, "-c", _NFSTREAM, path))]
                size, work = (packets, "packets"), f"{work}, beside NFStream"
                yield bench.contest(
                    work, DETECT, size, _detect(path), peers, rounds=_ROUNDS, least_lead=25
                )


def _replayed(work: str, path: Path) -> Row:
    words = [sys.executable, "-m", "vedette", "detect", "-i", "near", "-o", "live.json"]
    replay = ["tcpreplay", "--topspeed", "--preload-pcap", "--no-flow-stats", "-i", "far", path]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as sensor:
        try:
            while "promiscuity 0" in subprocess.getoutput("ip -d link show near"):
                assert sensor.poll() is None, sensor.communicate()[1]
                time.sleep(0.1)
            time.sleep(1)
            told = subprocess.run(replay, capture_output=True, text=True, check=True).stdout
        finally:
            sensor.send_signal(signal.SIGTERM)
        seen = int(re.search(r"([\d,]+) packets", sensor.communicate()[1])[1].replace(",", ""))
    sent, per_s = int(re.search(r"Actual: (\d+)", told)[1]), float(re.search(r"(\S+) pps", told)[1])
    work = f"Live, {work} at {round(per_s, -4):,.0f} packets a second"
    return Row(work, "`vedette detect -i`", sent, "packets", sent - seen, unit="lost", at_most=0)


def _live(bench: Bench) -> Iterator[Row]:
    can_run = bench.needs("live traffic", bench.is_confined, "a network namespace")
    if bench.prepare or not (can_run and bench.has("live traffic", programs="tcpreplay")):
        return
    Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")  # or the pair adds packets
    for step in "add name near type veth peer name far", "set near up", "set far up":
        running("ip", "link", *step.split())()
    for packets in bench.sizes(None, None, 5_000_000):
        yield _replayed("a flood", flood(bench, packets))
        if path := _households_capture(bench, 25):
            yield _replayed("IoT households", path)


def run(bench: Bench) -> Iterator[Row]:
    parts = {"small": _small, "generated": _generated, "flood": _flood}
    for _, part in bench.wanted(parts | {"households": _households, "live": _live}):
        yield from part(bench)
