import sys

import pytest

from vedette.cli import run


@pytest.fixture
def vedette(tmp_path, monkeypatch, capfd, flows, model):
    """Runs a command in a folder that holds flows.csv and m.vdt."""
    monkeypatch.chdir(tmp_path)
    flows.write_csv("flows.csv")
    model.save("m.vdt")

    def command(line, status=0):
        got = run(line.split())
        sys.stdout.flush()
        printed = capfd.readouterr()
        assert got == status, printed.err
        return printed

    return command
