"""A model file loads as it was saved, and any other file gets a clear error."""

import copy
import json
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from tests import capped, graphs
from vedette.compiler import Kernel
from vedette.errors import VedetteError
from vedette.export.onnx import to_onnx
from vedette.graph import evaluate, file, ops, pipeline

WITH_STATE = {"state": graphs.running_shares, "tracker": graphs.tracker}
ODD_JSON = [None, True, -1, 0, 1, 2.5, 10**30, "", "dense", [], [0], [[1]], [2**40, 2**40], {}]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.vdt"


def parts_of(detector):
    data = file.to_bytes(detector)
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    document = json.loads(header["__metadata__"]["vedette"])
    del document["crc32"]
    return document, {name: array.copy() for name, array in safetensors.numpy.load(data).items()}


def write_with_valid_checksum(path, document, tensors):
    sealed = document | {"crc32": file._checksum(document, tensors)}
    path.write_bytes(safetensors.numpy.save(tensors, {"vedette": json.dumps(sealed)}))


@pytest.mark.parametrize("kind", graphs.KINDS)
def test_a_saved_model_loads_with_the_same_bits(path, kind):
    saved = replace(
        graphs.detector(kind),
        classes=("benign", "Web Attack – XSS", "nul\0"),
        usual=np.arange(15, dtype=np.float32).reshape(3, 5),
        profile="nsl-kdd",
        card={"seed": 1, "validation": {"accuracy": 0.5}, "holds_training_rows": True},
    )
    file.save(saved, path)
    loaded, rows = file.load(path), graphs.rows(np.random.default_rng(0), 50, 5)
    np.testing.assert_array_equal(evaluate(loaded.graph, rows), evaluate(saved.graph, rows))
    np.testing.assert_array_equal(loaded.usual, saved.usual)
    for name in ("inputs", "classes", "benign", "threshold", "profile", "card"):
        assert getattr(loaded, name) == getattr(saved, name)
    assert file.to_bytes(loaded) == path.read_bytes()


def test_zeros_and_whole_numbers_take_less_room():
    def size(weights):
        layer = ops.Dense(weights, np.zeros(100))
        return len(file.to_bytes(graphs.around(pipeline(100, layer))))

    full = np.random.default_rng(0).normal(size=(100, 100))
    assert size(full) - size(np.ones((100, 100))) == pytest.approx(30_000, abs=100)
    # 9,000 floats fewer, and a bit for each of the 10,000.
    pruned = full * (np.arange(100) < 10)
    assert size(full) - size(pruned) == pytest.approx(36_000 - 1_250, abs=100)


def test_a_file_cut_short_anywhere_is_refused(path):
    data = file.to_bytes(graphs.detector("linear"))
    for length in range(0, len(data), 3):
        path.write_bytes(data[:length])
        with pytest.raises(VedetteError, match="cut short"):
            file.load(path)


def test_a_flipped_bit_anywhere_is_refused_or_changes_nothing(path):
    data = file.to_bytes(graphs.detector("linear"))
    for position in range(len(data)):
        flipped = bytearray(data)
        flipped[position] ^= 1 << position % 8
        path.write_bytes(flipped)
        try:
            assert file.to_bytes(file.load(path)) == data
        except VedetteError as error:
            assert str(path) in str(error)


class Announces:
    def __reduce__(self):
        return print, ("unpickled",)


@pytest.mark.parametrize(
    "content",
    [
        lambda: b"",
        lambda: b"duration,label\n1,normal\n",
        lambda: b"\xff" * 100,
        lambda: pickle.dumps(Announces()),
        lambda: to_onnx(graphs.detector("linear")),
        lambda: safetensors.numpy.save({"weights": np.ones(3)}),
    ],
    ids=["empty", "csv", "huge header", "pickle", "onnx", "safetensors"],
)
def test_a_foreign_file_is_called_that(path, capsys, content):
    path.write_bytes(content())
    with pytest.raises(VedetteError, match="not a Vedette model"):
        file.load(path)
    assert not capsys.readouterr().out
    file.refuse_to_replace_model(path)  # it is no model, so it may be replaced


def test_a_missing_file_a_folder_and_a_huge_file_are_refused(path):
    with pytest.raises(VedetteError, match="no such file"):
        file.load(path)
    with pytest.raises(VedetteError, match="not a file"):
        file.load(path.parent)
    with path.open("wb") as sparse:
        sparse.truncate(file.MAX_FILE_BYTES + 1)
    with pytest.raises(VedetteError, match="too large"):
        file.load(path)


def test_a_model_that_would_not_load_is_not_saved(path, monkeypatch):
    monkeypatch.setattr(file, "MAX_NUMBERS", 10)
    with pytest.raises(VedetteError, match="over the limit of 10 numbers"):
        file.save(graphs.detector("linear"), path)
    assert not path.exists()


def put(document, keys, value):
    for key in keys[:-1]:
        document = document[key]
    document[keys[-1]] = value


@pytest.mark.parametrize(
    ("keys", "value", "cause"),
    [
        (["format"], 2, "upgrade Vedette"),
        (["nodes", 0, "op"], "attention", "no known operation"),
        (["source"], "radio", "no known kind of input"),
        (["nodes", 0, "in"], [3], "there is no value 3"),
        (["nodes", 0, "in"], [-1], "there is no value -1"),
        (["output"], 99, "there is no value 99"),
        (["output"], 1, "one probability per class"),
        (["nodes", 2, "weights"], [3, 5], "wrong shape"),
        (["nodes", 2, "weights"], [-1, 3], "bad shape"),
        (["nodes", 2, "weights"], [10**6, 10**6], "over 67,108,864 numbers"),
        (["nodes"], [{"op": "sigmoid", "in": [0]}] * 9000, "over 8192 operations"),
        (["nodes"], [{"op": "concat", "in": [i] * 99} for i in range(30)], "one record needs"),
        (["classes", 1], "\ud800", "class names must be valid Unicode"),
        (["inputs", 0, 1, 0], "\udc96", "categories of 'protocol' must be valid Unicode"),
        (["classes", 1], "benign", "class names must differ"),
        (["threshold"], 1.5, "bad threshold"),
        (["card"], json.loads('{"a":' * 99 + "1" + "}" * 99), "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isascii() else "",
)
def test_a_hand_edited_file_is_refused_with_the_cause(path, keys, value, cause):
    document, tensors = parts_of(graphs.detector("linear"))
    put(document, keys, value)
    write_with_valid_checksum(path, document, tensors)
    tracemalloc.start()
    try:
        with pytest.raises(VedetteError, match=cause):
            file.load(path)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("keys", "build", "cause"),
    [
        (["card", "notes"], lambda: [[]] * 6_000_000, "over 1,048,576 lists"),
        (["nodes", 2, "weights"], lambda: [2**13, 2**13 + 1], "over 67,108,864 numbers"),
        (["inputs"], lambda: list(map(str, range(4097))), "over 4096 inputs"),
        (["classes"], lambda: list(map(str, range(257))), "2 to 256 classes"),
        (["nodes"], lambda: [{"op": "concat", "in": [i] * 999} for i in range(5)], "record needs"),
    ],
    ids=["document", "numbers", "inputs", "classes", "working memory"],
)
def test_a_model_past_a_limit_is_refused_in_little_memory(path, keys, build, cause):
    layers = ops.Take([0, 1]), ops.Sigmoid(), ops.Dense(np.eye(2), [0, 0])
    document, tensors = parts_of(graphs.around(pipeline(2, *layers)))
    put(document, keys, build())
    write_with_valid_checksum(path, document, tensors)
    assert cause in capped.refusal(f"inspect {path}", memory_mb=384)


def places_in(value, keys=()):
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in items:
        yield (*keys, key)
        if isinstance(item, dict | list):
            yield from places_in(item, (*keys, key))


@pytest.mark.parametrize("kind", [*graphs.KINDS, *WITH_STATE])
def test_any_edit_is_refused_or_leaves_a_model_that_runs(path, kind):
    random, rows = np.random.default_rng(0), graphs.rows(np.random.default_rng(0), 300, 5)
    original = parts_of(WITH_STATE[kind]() if kind in WITH_STATE else graphs.detector(kind))
    places, survivors = list(places_in(original[0])), []
    for edit in range(200):
        document, tensors = copy.deepcopy(original)
        if edit % 2:
            keys = places[random.integers(len(places))]
            put(document, keys, ODD_JSON[random.integers(len(ODD_JSON))])
        else:
            name = random.choice(sorted(tensors))
            tensors[name] = np.append(tensors[name], 0.0)[: max(len(tensors[name]), 1)]
            odd = random.choice([-1, 0, 1, 255, 2**31 - 1, 2**40, np.nan, np.inf])
            tensors[name][random.integers(len(tensors[name]))] = odd
        write_with_valid_checksum(path, document, tensors)
        try:
            survivors.append(file.load(path).verdict_graph)
        except VedetteError as error:
            assert str(path) in str(error)
    assert 0 < len(survivors) < 150
    for graph in survivors:
        assert len(evaluate(graph, rows[:3, : graph.input.size])[0]) == 3
    assert len(Kernel(graph, cached=False)(rows[:, : graph.input.size])[0]) == len(rows)
