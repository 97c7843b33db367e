"""Child processes that end with this one, and write only to a private folder."""

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from vedette.errors import VedetteError

LOOPBACK = "127.0.0.1"
_PR_SET_PDEATHSIG = 1
_GRACE_S = 8
_LAST_LINES = 3
# Ray puts sockets about 70 characters below the folder, and a socket's path has room for 103.
_LONGEST_TEMP_PATH = 16


@dataclass(frozen=True)
class Child:
    name: str
    process: subprocess.Popen[bytes]
    log_file: Path

    @property
    def has_ended(self) -> bool:
        return self.process.poll() is not None

    @property
    def output(self) -> str:
        return self.log_file.read_text(errors="replace")

    def failure(self) -> VedetteError:
        last = [line.strip() for line in self.output.splitlines() if line.strip()][-_LAST_LINES:]
        return VedetteError(f"{self.name} stopped: {' '.join(last) or 'it gave no reason'}")


@contextmanager
def private_folder() -> Iterator[Path]:
    parent = None if len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH else "/tmp"
    with tempfile.TemporaryDirectory(prefix="vdt", dir=parent, ignore_cleanup_errors=True) as name:
        yield Path(name)


def python(module: str, *arguments: object) -> list[object]:
    """-P keeps the working folder's files from being imported."""
    return [sys.executable, "-P", "-m", module, *arguments]


@contextmanager
def child(
    name: str,
    command: Sequence[object],
    folder: Path,
    variables: Mapping[str, str] = {},
    *,
    piped: bool = False,
) -> Iterator[Child]:
    """Its output goes to a log file; or only its standard error, if it is `piped`."""
    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
    log_file = folder / f"{name}.log"
    with log_file.open("wb") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE if piped else output,
            stderr=output,
            env={**os.environ, "FLWR_HOME": str(folder), **variables},
            start_new_session=True,
            # For when this process is killed outright.
            preexec_fn=(lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)) if prctl else None,
        )
    with process:
        try:
            yield Child(name, process, log_file)
        finally:
            try:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_GRACE_S)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
