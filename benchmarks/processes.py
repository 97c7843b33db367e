"""The time and memory that a whole process takes."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass

VEDETTE = (sys.executable, "-m", "vedette")
RSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_bytes: int


def run(command: Sequence[object]) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE) as process:
        assert process.stderr
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(messages.decode(errors="replace"))
    cpu_s = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - start, cpu_s, usage.ru_maxrss * RSS_UNIT_BYTES)
