"""The suites, each of which runs in a process, a folder and a network of its own."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness.bench import Bench
from benchmarks.harness.results import Results, Row

ROOT = Path(__file__).parents[2]
GROUPS = {
    "speed": [
        *("sensor", "sources", "families", "classical", "networks", "streaming"),
        *("exports", "commands", "training", "fleet"),
    ],
    "quality": ["network_detection", "automotive", "drones", "detection", "devices", "federation"],
    "long": ["endurance"],
}
SUITES = [suite for group in GROUPS.values() for suite in group]
# Ray and replayed traffic must reach nothing.
_CONFINE = ["unshare", "--net", "--map-root-user", "sh", "-ec", 'ip link set lo up; exec "$@"', "-"]


def run_apart(bench: Bench, results: Results, folder: Path) -> bool:
    """Whether the suite came to its end, and so left its results in `folder`."""
    (folder / f"{results.suite}.json").unlink(missing_ok=True)
    can_confine = not subprocess.run(["env", *_CONFINE, "true"], capture_output=True).returncode
    child = [*_CONFINE * can_confine, sys.executable, "-m", __name__]
    # From cached bytecode, as installed packages run.
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": ""}
    order = pickle.dumps((replace(bench, is_confined=can_confine), results, folder))
    with TemporaryDirectory(dir=bench.work) as scratch:
        # Some peers log to standard output.
        done = subprocess.run(
            child, input=order, cwd=scratch, env=environment, stdout=sys.__stderr__
        )
    return not done.returncode


def _run_here(bench: Bench, results: Results, folder: Path) -> None:
    for found in import_module(f"benchmarks.{results.suite}").run(bench):
        is_row = isinstance(found, Row)
        (results.rows if is_row else results.tables).append(found)
        print(f"{results.suite}: {found.work if is_row else found.header[0]}", flush=True)
    results.skipped = bench.skipped
    results.save(folder)


if __name__ == "__main__":
    _run_here(*pickle.load(sys.stdin.buffer))
