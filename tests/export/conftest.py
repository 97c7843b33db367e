from importlib import import_module

import pytest


@pytest.fixture(autouse=True)
def strict_self_check(monkeypatch):
    """The self-check leaves room for badly scaled models. Those of these tests get none."""
    monkeypatch.setattr(import_module("vedette.export.verify"), "_ROUNDING_TRIALS", 0)
