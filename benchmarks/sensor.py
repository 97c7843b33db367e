"""Times `vedette detect` as a whole process, beside programs that only count flows.

    python benchmarks/sensor.py [ROW...] [--shared DIR] [--captures DIR] [--nfstream PYTHON]

The rows are 25, 100, flood, live and small: by default all, at up to two minutes each.
Captures that are not yet in their folder are made first (2.6 GB). The programs take turns, and
each is shown at its fastest run. All run in a new network namespace, where nothing is reachable.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from processes import VEDETTE, Cost, run

from vedette.atomic import atomic_write
from vedette.compiler.native import prepare
from vedette.simulate.pcap import write_frames, write_header
from vedette.sources.packets.ring import index_block

ROWS = ("25", "100", "flood", "live", "small")
HOUSEHOLDS = "data/captures/benign/iot-sentinel"
SMALL = f"{HOUSEHOLDS}/Aria.pcap"
FLOOD_SECONDS, FLOOD_PER_S = 5, 1_000_000
SYN_TO_PORT_80 = bytes.fromhex(
    "020000000001 020000000002 0800"
    "4500 0028 0000 0000 40 06 0000 00000000 0a000001"
    "0000 0050 00000000 00000000 5002 0400 0000 0000 000000000000"
)
SOURCE_ADDRESS, SOURCE_PORT = slice(26, 30), slice(34, 36)
# No application detection and no extra statistics: its fastest setting.
NFSTREAM = (
    "import os, sys, nfstream; sum(1 for _ in nfstream.NFStreamer("
    "sys.argv[1], n_dissections=0, statistical_analysis=False, n_meters=os.cpu_count()))"
)
REPLAY = "tcpreplay --topspeed --preload-pcap --no-flow-stats -i far"
SLOW_S = 6  # a program that takes longer is not run again
GIVE_UP_S = 30
ISOLATED = "VEDETTE_BENCHMARK_IS_ISOLATED"

Command = Sequence[object]


def write_flood(path: Path) -> None:
    random, count = np.random.default_rng(0), FLOOD_PER_S // 10
    frames = np.tile(np.frombuffer(SYN_TO_PORT_80, np.uint8), (count, 1))
    with atomic_write(path) as file:
        write_header(file)
        for first in range(0, FLOOD_SECONDS * FLOOD_PER_S, count):
            frames[:, SOURCE_ADDRESS] = random.integers(
                [11, 0, 0, 1], [127, 256, 256, 255], (count, 4)
            )
            frames[:, SOURCE_PORT] = random.integers([4, 0], 256, (count, 2))
            offsets_us = np.arange(first, first + count) * 10**6 // FLOOD_PER_S
            write_frames(file, 1_700_000_000 * 10**6 + offsets_us, frames)


def capture(row: str, options: argparse.Namespace) -> Path:
    path = options.captures / f"{row}.pcap"
    if not path.exists() and row == "flood":
        write_flood(path)
    elif not path.exists():
        households, part = (
            sorted((options.shared / HOUSEHOLDS).glob("*.pcap*")),
            path.with_suffix(".part"),
        )
        run([sys.executable, options.shared / "tools/big-capture", part, row, *households])
        part.rename(path)
    return path


def detect(*source: object) -> Command:
    return [*VEDETTE, "detect", *source, "-o", "incidents.json"]


def flow_meters(path: Path) -> dict[str, Command]:
    """The fastest settings found. None exports or listens."""
    softflowd = ["softflowd", "-r", path, "-d", "-6", "-c", "none", "-p", "softflowd.pid"]
    commands: dict[str, Command] = {
        "softflowd, a million flows": [*softflowd, "-m", 1_000_000],
        "softflowd, 8,192 flows": softflowd,  # it ends flows early, which pays in a flood
        "nfpcapd": ["nfpcapd", "-r", path, "-e", "60,10", "-w", "."],
        "Argus": ["argus", "-X", "-P", 0, "-S", 3600, "-r", path, "-w", os.devnull],
    }
    return {name: command for name, command in commands.items() if shutil.which(str(command[0]))}


def run_quietly(command: Command, limit_s: int) -> Cost:
    """A limit of 0 is none."""
    limited = f'timeout --foreground -s KILL {limit_s} "$@" > /dev/null || [ $? = 137 ]'
    return run(["sh", "-c", limited, "sh", *command])


def peak_private_bytes(command: Command) -> int:
    """Memory that no file backs, sampled, as the kernel keeps no peak of it."""
    peak_kb = 0
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            private = (line for line in lines if line.startswith(("RssAnon", "RssShmem")))
            peak_kb = max(peak_kb, sum(int(line.split()[1]) for line in private))
            time.sleep(0.002)
    return peak_kb * 1024


def compare(row: str, options: argparse.Namespace) -> None:
    path = capture(row, options)
    meters = flow_meters(path)
    commands = {"Vedette": detect(path), **meters}
    if options.nfstream and row == "25":
        commands["NFStream"] = [options.nfstream, "-c", NFSTREAM, path]
    private_bytes = peak_private_bytes(commands["Vedette"])  # this also brings the file to memory
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(options.runs):
        for name, command in commands.items():
            if name == "Vedette" or all(cost.wall_s < SLOW_S for cost in costs[name]):
                costs[name].append(run_quietly(command, GIVE_UP_S * (name in meters)))
    fastest = {name: min(each, key=lambda cost: cost.wall_s) for name, each in costs.items()}
    print(f"\n## {path.name}, {path.stat().st_size / 1e6:,.0f} MB\n")
    print("| Program | Wall, s | CPU, s | Vedette's lead |")
    print("|---|" + "--:|" * 3)
    for name, cost in fastest.items():
        lead = cost.wall_s / fastest["Vedette"].wall_s
        over = "over " if name in meters and cost.wall_s >= GIVE_UP_S else ""
        print(f"| {name} | {over}{cost.wall_s:.2f} | {cost.cpu_s:.2f} | {over}{lead:.1f}x |")
    print(f"\nVedette's peak of private memory: {private_bytes / 1e6:,.0f} MB", flush=True)


def live(options: argparse.Namespace) -> None:
    prepare(index_block)  # the first run has its own row
    Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")  # or the pair adds packets
    for step in ("add name near type veth peer name far", "set near up", "set far up"):
        run(["ip", "link", *step.split()])
    for row in ("25", "flood"):
        replay = [*REPLAY.split(), capture(row, options)]
        command = list(map(str, detect("-i", "near")))
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as sensor:
            try:
                while "promiscuity 0" in subprocess.getoutput("ip -d link show near"):
                    if sensor.poll() is not None:
                        sys.exit(sensor.communicate()[1])
                    time.sleep(0.1)
                time.sleep(1)
                sent = subprocess.run(replay, capture_output=True, text=True, check=True).stdout
            finally:
                sensor.send_signal(signal.SIGTERM)
            rates = [line for line in sent.splitlines() if line.startswith(("Actual", "Rated"))]
            print(
                f"\n## Live, {row}.pcap over a veth pair\n",
                *rates,
                sensor.communicate()[1],
                sep="\n",
            )


def small(options: argparse.Namespace) -> None:
    command = detect(options.shared / SMALL)
    with tempfile.TemporaryDirectory() as empty:
        first = run(["env", f"VEDETTE_CACHE={empty}", *command])
    warm_s = min(run(command).wall_s for _ in range(options.runs))
    print(f"\n## A small capture\n\nWarm cache: {warm_s:.2f} s.")
    print(f"First run: {first.wall_s:.1f} s, and {first.cpu_s:.1f} s of CPU.")


def main() -> None:
    def absolute(text: str) -> Path:
        return Path(text).absolute()

    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", default=ROWS)
    parser.add_argument("--shared", type=absolute, default="../shared", metavar="DIR")
    parser.add_argument(
        "--captures", type=absolute, default=f"{tempfile.gettempdir()}/big", metavar="DIR"
    )
    parser.add_argument("--nfstream", type=absolute, metavar="PYTHON", help="one that has NFStream")
    parser.add_argument("--runs", type=int, default=3, metavar="N")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(unknown)}")
    if not os.environ.get(ISOLATED):
        os.environ[ISOLATED] = "1"
        os.execvp("unshare", ["unshare", "--net", "--map-root-user", sys.executable, *sys.argv])

    print(f"# vedette detect, whole process, {os.cpu_count()} cores")
    options.captures.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        # From cached bytecode, as installed packages run.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = folder
        run(detect(options.shared / SMALL))
        for row in options.rows:
            if row == "live":
                live(options)
            elif row == "small":
                small(options)
            else:
                compare(row, options)


if __name__ == "__main__":
    main()
