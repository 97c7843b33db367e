"""A small machine: little memory, or little room on its disk."""

import os
import resource
import shlex
import subprocess
import sys
from contextlib import contextmanager

# Each thread reserves memory, so their number must not depend on the machine.
_FEW_THREADS = {"POLARS_MAX_THREADS": "2", "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"}


def refusal(line, *, cwd=None, memory_mb=768):
    """The last thing that `vedette LINE` says as it fails, with only this much memory."""
    limit = f"--data={memory_mb * 2**20}"
    done = subprocess.run(
        ["prlimit", limit, sys.executable, "-m", "vedette", *shlex.split(line)],
        cwd=cwd,
        env=os.environ | _FEW_THREADS,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1, done.stderr
    assert "Traceback" not in done.stderr
    assert "out of memory" not in done.stderr
    return done.stderr.splitlines()[-1]


@contextmanager
def room_for(size_bytes):
    """Writes fail as on a full disk: the last one that fits is cut short."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
