import logging

import pytest


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes to a file. The default name says nothing about the format."""

    def write(content, name="table"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def notes(caplog):
    caplog.set_level(logging.INFO, "vedette")
    return caplog


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("vedette.sources.tables.formats.text.BLOCK_BYTES", 512)
