import pytest

from tests.flights import columns_of


@pytest.fixture
def read(tmp_path):
    def read(data, name="flight.log"):
        (tmp_path / name).write_bytes(data)
        return columns_of(tmp_path / name)

    return read
