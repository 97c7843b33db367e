import subprocess

import pytest

from tests.namespaces import own_network
from vedette.federate.partition import partition
from vedette.federate.site_data import read_site
from vedette.sources.options import TableOptions
from vedette.sources.reading import Reading


@pytest.fixture
def loopback_only():
    """This thread, and all that it starts, gets a network namespace with no way out."""
    with own_network():
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        yield


@pytest.fixture(scope="session")
def whole(flows):
    return read_site("all", Reading.of(flows), "table", TableOptions(), 0)


@pytest.fixture(scope="session")
def sites(whole):
    return partition(whole, 5, None, 0)
