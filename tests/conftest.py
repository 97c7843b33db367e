import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import vedette
from vedette.simulate import simulate_flows

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_collection_finish():
    """Searching the libraries' objects for garbage would take a twentieth of the run."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory, worker_id):
    """Workers share it, so that the packet kernels are compiled once."""
    own = tmp_path_factory.getbasetemp()
    run = own if worker_id == "master" else own.parent
    os.environ.setdefault("VEDETTE_CACHE", str(run / "cache"))


@pytest.fixture(scope="session")
def shared():
    """Real public data, which is kept outside the project."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are not beside the project")
    return SHARED_DATA


@pytest.fixture(scope="session")
def flows():
    return simulate_flows(4_000, seed=1)


@pytest.fixture(scope="session")
def new_flows():
    return simulate_flows(8_000, seed=2)


@pytest.fixture(scope="session")
def model(flows):
    return vedette.train(flows, family="boosted", epochs=20)
