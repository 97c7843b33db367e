import ctypes
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from vedette.federate.partition import partition
from vedette.federate.site_data import read_site
from vedette.sources.options import TableOptions
from vedette.sources.reading import Reading

NEW_NETWORK = 0x40000000


@pytest.fixture
def loopback_only():
    """This thread, and all that it starts, gets a network namespace with no way out."""
    if sys.platform != "linux" or not shutil.which("ip"):
        pytest.skip("needs Linux and iproute2")
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as home:
        if libc.unshare(NEW_NETWORK):
            pytest.skip("not allowed to make a network namespace")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(home.fileno(), NEW_NETWORK) == 0


@pytest.fixture(scope="session")
def whole(flows):
    return read_site("all", Reading.of(flows), "table", TableOptions(), 0)


@pytest.fixture(scope="session")
def sites(whole):
    return partition(whole, 5, None, 0)
