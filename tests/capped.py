"""Input past a limit must be refused before it can use up a small machine."""

import os
import shlex
import subprocess
import sys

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
