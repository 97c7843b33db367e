import json

import pytest

from tests import avtp
from tests.documented import arguments
from tests.learn.avtp.test_training import one_thread  # noqa: F401
from tests.sources.avtp.test_frames import GPTP
from vedette.cli import run
from vedette.learn.avtp import cnn_training, shapes
from vedette.papers import automotive, automotive_data


@pytest.fixture
def published(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    avtp.save(folder / "single-MPEG-frame.pcap", avtp.recording())
    avtp.save(folder / "indoors_01_original.pcap", avtp.talk(200))
    for name in ("indoors_01", "indoors_02", "driving_01"):
        frames, _ = avtp.replayed(avtp.talk(200), at={100})
        avtp.save(folder / f"{name}_injected.pcap", [GPTP, *frames])
    return folder


def test_without_the_whole_data_set_traffic_is_generated_and_says_so(published, monkeypatch):
    monkeypatch.setattr(automotive_data, "_TRAINING_TALKERS", 2)
    (published / "driving_01_injected.pcap").unlink()
    data = automotive_data.find(published, 0)
    assert data.is_generated and "GENERATED" in data.notes[0]
    assert [int(sample.injected.sum()) for sample in data.samples] == [36, 36, 0]


def test_the_published_files_give_every_table(published, tmp_path, monkeypatch, capsys):
    for name in shapes.SHAPES:
        monkeypatch.setitem(shapes.SHAPES, name, shapes.Shape((2,), 3, 4))
    monkeypatch.setattr(automotive, "QUICK", cnn_training.Schedule(1, 32, epoch_windows=64))
    monkeypatch.setattr(automotive, "best_seconds", lambda call, budget: 200 * 4e-6)
    report = tmp_path / "r.html"
    more = f"--data {published} --quick --watts 5 --json --report {report}"
    assert run([*arguments("papers.md", "vedette reproduce automotive"), *more.split()]) == 0
    folds, tested, models, roc, times, energy = json.loads(capsys.readouterr().out)
    assert folds["notes"][0].startswith("indoors: 400 benign and 72 injected frames")
    assert folds["notes"][1].startswith("NOT COMPARABLE")
    assert [len(table["rows"]) for table in (folds, tested, models, times)] == [6, 6, 5, 5]
    assert models["rows"][4]["Paper's F1"] == 97.54
    assert len(roc["curves"]) == report.read_text().count("<polyline") == 5
    assert energy["rows"][0]["Ultra-light per watt"] == pytest.approx(50_000)
    assert energy["rows"][2]["Ultra-light per watt"] == pytest.approx(137.46, abs=0.01)
