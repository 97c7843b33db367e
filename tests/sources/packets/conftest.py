import pytest


@pytest.fixture(autouse=True)
def bounds_checked(monkeypatch):
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
