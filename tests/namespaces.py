"""A network of a test's own, with no way out."""

import ctypes
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

NEW_NETWORK = 0x40000000


@contextmanager
def own_network():
    """For this thread, and all that it starts."""
    if sys.platform != "linux" or not shutil.which("ip"):
        pytest.skip("needs Linux and iproute2")
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as home:
        if libc.unshare(NEW_NETWORK):
            pytest.skip("not allowed to make a network namespace")
        try:
            yield
        finally:
            assert libc.setns(home.fileno(), NEW_NETWORK) == 0
