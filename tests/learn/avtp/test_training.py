import numpy as np
import pytest
import torch

import vedette
from tests import avtp
from vedette.errors import UsageError, VedetteError
from vedette.graph import ops
from vedette.learn.avtp import causal, cnn, cnn_training, windowed
from vedette.learn.avtp.graphs import float_graph, int8_graph
from vedette.learn.avtp.shapes import SHAPES
from vedette.learn.avtp.streams import scores_of
from vedette.learn.avtp.windows import windows_of
from vedette.sources.avtp.recordings import Recorded


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def capture(tmp_path):
    frames, injected = avtp.replayed(avtp.talk(2000), at=range(100, 2000, 170))
    labels = "".join("replay\n" if each else "benign\n" for each in injected)
    (tmp_path / "in.pcap.labels.csv").write_text("label\n" + labels)
    return avtp.save(tmp_path / "in.pcap", frames)


def stream(count=60):
    frames, injected = avtp.replayed(avtp.talk(count), at={5})
    return Recorded(avtp.headers(frames), injected)


def test_a_window_is_44_differences_high_nibble_first_and_an_attack_for_45_frames():
    windows = windows_of([stream(), stream()])
    assert windows.labels.tolist() == 2 * ([False] * 5 + [True] * (36 + 44) + [False] * 11)
    image = windows[[96 + 5]].images()[0]
    assert image.shape == (44, 116) and not image[:39].any()
    assert image[-2:, 40:42].tolist() == [[0, 1], [0xF, 0xC]]  # the sequence goes 3, 4, 0


def test_the_networks_have_the_papers_parameters():
    counts = [cnn.Network(shape, 0).parameter_count for shape in SHAPES.values()]
    assert counts == [1_359_233, 331_713, 40_889]


def test_the_compiled_step_scores_as_pytorch_does_and_int8_nearly(monkeypatch):
    monkeypatch.setattr(cnn, "_has_bfloat16", lambda: False)
    windows = windows_of([stream()])
    start = cnn.Network(SHAPES["cnn-student"], 0)
    network = cnn_training.fit(
        "", start, windows, windows[:8], cnn_training.Schedule(1, 32, 1e-4), 0
    )
    expected = network.probabilities(windows)[:, 1]
    assert np.ptp(expected) > 0.1
    assert scores_of(float_graph(network.layers()), [stream()]) == pytest.approx(expected, abs=1e-4)
    small = int8_graph(network.layers(), windows)
    assert scores_of(small, [stream()]) == pytest.approx(expected, abs=0.02)


def test_a_student_follows_its_teacher_more_than_the_labels():
    windows, start = windows_of([stream()]), cnn.Network(SHAPES["cnn-ultra"], 0)

    def contrary(batch):
        return np.where(batch.labels[:, None], [0.999, 0.001], [0.001, 0.999]).astype(np.float32)

    student = cnn_training.fit(
        "", start, windows, windows, cnn_training.Schedule(1, 2), 0, contrary
    )
    assert student.probabilities(windows[windows.labels])[:, 1].max() < 0.5


def test_a_cnn_family_trains_prunes_and_is_judged_by_window(capture, monkeypatch):
    monkeypatch.setattr(
        windowed, "QUICK", cnn_training.Schedule(3, 32, epoch_windows=1000, anneal=True)
    )
    monkeypatch.setattr(windowed, "CHECKED_WINDOWS", 100)
    model = vedette.train(capture, family="cnn-ultra", teacher="none", prune="60%", int8=True)
    (dense,) = [node.op for node in model.detector.graph.nodes if isinstance(node.op, ops.IntDense)]
    assert (dense.weights == 0).mean() == pytest.approx(0.6, abs=0.01)
    attack = model.evaluate(capture).classes[1]
    assert attack.rows == 12 * (36 + 44) - 14  # the last replay is 30 frames from the end
    assert attack.f1 > 0.95


def test_the_search_gives_a_causal_model_within_the_budget(capture, monkeypatch, tmp_path):
    monkeypatch.setattr(causal, "SCENES_PER_EFFORT", 200)
    model = vedette.train(capture, max_size="16KB", epochs=12, report=tmp_path / "r.html")
    assert model.size_bytes <= 16 * 1024 and model.detector.source == "avtp"
    assert model.evaluate(capture).classes[1].f1 > 0.95
    assert "causal" in (tmp_path / "r.html").read_text()


def test_what_cannot_be_done_is_said_before_training(capture, tmp_path):
    with pytest.raises(UsageError, match="--drop does not go with automotive"):
        vedette.train(capture, drop="byte_20")
    (tmp_path / "in.pcap.labels.csv").write_text("start,end,label\n")
    with pytest.raises(VedetteError, match="cnn-ultra needs injected frames"):
        vedette.train(capture, family="cnn-ultra")
