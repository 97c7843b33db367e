"""TFLite files, run by LiteRT and by TFLite Micro's own kernels."""

import json

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import vedette
from tests import graphs
from tests.export.devices import case
from vedette.cli import run
from vedette.errors import VedetteError
from vedette.export import tflite
from vedette.export.graph_formats import each_record, state_starts
from vedette.graph import evaluate, ops
from vedette.model import Model


def by_micro(model, detector, rows):
    runtime = pytest.importorskip("tflite_micro").runtime
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=1 << 20)

    def step(*given):
        for position, values in enumerate(given):
            interpreter.set_input(values, position)
        interpreter.invoke()
        return [interpreter.get_output(position) for position in range(2 + len(given))]

    return each_record(step, rows, state_starts(detector.graph)[-1] * bool(detector.graph.states))


both_runtimes = pytest.mark.parametrize(
    "runtime",
    [lambda model, _, rows: tflite.run_tflite(model, rows), by_micro],
    ids=["lite", "micro"],
)


def test_every_operation_is_mapped_or_refused():
    assert {*tflite.MAPPINGS, *tflite.REFUSED} == set(ops.BY_NAME.values())


@both_runtimes
@pytest.mark.parametrize("name", ["network", "with_novelty", "linear", "tracker"])
def test_a_float_network_agrees(runtime, name):
    program, rows = case(name)
    detector = program.detector
    if not detector.graph.states:
        rows = graphs.rows(np.random.default_rng(0), 200, len(detector.inputs))
    graphs.assert_agrees(detector, rows, runtime(tflite.to_tflite(detector), detector, rows))


@both_runtimes
def test_a_float_network_over_a_window_of_frames_agrees(runtime):
    detector, rows = graphs.frame_detector(), case("int8_frames")[1]
    graphs.assert_agrees(detector, rows, runtime(tflite.to_tflite(detector), detector, rows))


@both_runtimes
@pytest.mark.parametrize("name", ["int8_network", "convolution", "int8_frames"])
def test_an_int8_network_agrees_but_for_rounding(runtime, name):
    program, rows = case(name)
    expected = evaluate(program.detector.graph, rows)[0]
    got = runtime(tflite.to_tflite(program.detector), program.detector, rows)[0]
    assert np.abs(got - expected).max() < min(0.01, np.ptp(expected) / 10)


def test_int8_weights_stay_bytes_and_lie_aligned():
    content = tflite.to_tflite(case("int8_network")[0].detector)
    model = schema.ModelT.InitFromPackedBuf(content)
    graph, start = model.subgraphs[0], np.frombuffer(content, np.uint8).ctypes.data
    layers = [
        [graph.tensors[number] for number in operator.inputs]
        for operator in graph.operators
        if model.operatorCodes[operator.opcodeIndex].builtinCode == schema.BuiltinOperator.CONV_2D
    ]
    types = schema.TensorType
    assert [(x.type, weights.type) for x, weights, _ in layers] == [
        (types.INT8, types.INT8),
        (types.INT16, types.INT8),
    ]
    assert {(buffer.data.ctypes.data - start) % 16 for buffer in model.buffers[1:]} == {0}
    described = {entry.name: bytes(model.buffers[entry.buffer].data) for entry in model.metadata}
    assert json.loads(described[b"classes"]) == ["benign", "attack 1", "attack 2"]


@pytest.mark.parametrize(
    ("kind", "cause"), [("forest", "decision trees"), ("neighbours", "nearest")]
)
def test_what_tflite_cannot_hold_is_refused(tmp_path, kind, cause):
    with pytest.raises(VedetteError, match=f"has {cause}.*--to c"):
        Model(graphs.detector(kind)).export(tmp_path / "ids.tflite", "tflite")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["network", "int8_network"])
def test_the_self_check_notices_another_network(tmp_path, monkeypatch, kind):
    other = tflite.to_tflite(graphs.detector(kind, seed=1))
    monkeypatch.setattr(tflite, "to_tflite", lambda _: other)
    with pytest.raises(VedetteError, match="disagrees with the model"):
        Model(graphs.detector(kind)).export(tmp_path / "ids.tflite", "tflite")


def test_a_trained_int8_network_exports_and_is_checked_on_the_users_rows(tmp_path, capsys, flows):
    vedette.train(flows, family="mlp", teacher="none", int8=True, epochs=3).save(tmp_path / "z.vdt")
    flows.write_csv(data := tmp_path / "flows.csv")
    arguments = [tmp_path / "z.vdt", "--to", "tflite", "-o", tmp_path / "z.tflite", "--check", data]
    assert run(["export", *map(str, arguments)]) == 0
    assert "512 probe rows and 4,000 of yours" in " ".join(capsys.readouterr().err.split())
