"""The command as a real process, and what it leaves in the test's network namespace."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.documented import arguments

PATIENCE_S = 900  # only a broken run waits this long


def documented(start):
    return arguments("federation.md", f"vedette federate {start}")


def until(holds):
    deadline = time.monotonic() + PATIENCE_S
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.2)


class Command:
    def __init__(self, process, log):
        self.process, self.log = process, log

    @property
    def said(self):
        return self.log.read_text()

    def wait_for(self, text):
        until(lambda: text in self.said or self.process.poll() is not None)
        assert text in self.said

    def status(self):
        return self.process.wait(PATIENCE_S)


@contextmanager
def started(log, *line, prelude=""):
    program = f"{prelude}\nfrom vedette.__main__ import main; main()"
    command = [sys.executable, "-c", program, *map(str, line)]
    with log.open("w") as file, subprocess.Popen(command, stderr=file) as process:
        try:
            yield Command(process, log)
        finally:
            process.kill()


def neighbours():
    """The other processes in this namespace."""
    own, found = Path("/proc/thread-self/ns/net").readlink(), []
    for link in Path("/proc").glob("[0-9]*/ns/net"):
        with suppress(OSError):
            if link.readlink() == own and int(link.parts[2]) != os.getpid():
                found.append(int(link.parts[2]))
    return found


def listeners():
    lines = subprocess.check_output(["ss", "-Hlntu"], text=True).splitlines()
    return [line.split()[4].rpartition(":")[::2] for line in lines]


def is_loopback(host):
    return host in ("127.0.0.1", "[::1]", "[::ffff:127.0.0.1]")
