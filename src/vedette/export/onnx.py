"""ONNX: the graph itself, taking raw values."""

from collections.abc import Sequence

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from vedette.export.graph_formats import OUTPUT_NAMES, each_record, metadata, state_starts
from vedette.export.inputs import caveat
from vedette.export.onnx_ops import INPUT_NAME, MAPPINGS, ML_DOMAIN, Nodes
from vedette.graph import Array, Detector, Graph, ops
from vedette.graph.ops.base import TensorType, vector

_STATE, _NEXT_STATE = "state", "next_state"
# The oldest versions that have every node used, so that older runtimes on devices load the file.
_OPSETS = {"": 18, ML_DOMAIN: 3}
_IR_VERSION = 8


def _declare(name: str, type_: TensorType) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(type_.dtype))
    return helper.make_tensor_value_info(name, element, ["records", *type_.shape])


def graph_to_onnx(graph: Graph, output_names: Sequence[str]) -> onnx.ModelProto:
    """With state, each row of the batch is a stream of its own, and zeros begin one."""
    nodes, names = Nodes(), [INPUT_NAME]
    *firsts, state_length = state_starts(graph)
    begun = nodes("Greater", nodes.columns(_STATE, 0, 1), 0) if graph.states else None
    for first, state in zip(firsts, graph.states, strict=True):
        held = nodes.columns(_STATE, first, first + len(state.initial))
        names.append(nodes("Where", begun, held, state.initial))
    for node in graph.nodes:
        names.append(MAPPINGS[type(node.op)](nodes, node.op, *(names[v] for v in node.inputs)))
    inputs = {INPUT_NAME: graph.input}
    outputs = {
        name: (names[v], graph.types[v])
        for name, v in zip(output_names, graph.outputs, strict=True)
    }
    if graph.states:
        inputs[_STATE] = vector(state_length)
        one = MAPPINGS[ops.Number](nodes, ops.Number(1.0))
        updates = (names[state.update] for state in graph.states)
        outputs[_NEXT_STATE] = nodes.concat(one, *updates), inputs[_STATE]
    nodes.nodes += [helper.make_node("Identity", [v], [name]) for name, (v, _) in outputs.items()]
    taken = [_declare(name, type_) for name, type_ in inputs.items()]
    given = [_declare(name, type_) for name, (_, type_) in outputs.items()]
    return helper.make_model(
        helper.make_graph(nodes.nodes, "vedette", taken, given, nodes.constants),
        producer_name="vedette",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*entry) for entry in _OPSETS.items()],
    )


def to_onnx(detector: Detector) -> bytes:
    model = graph_to_onnx(detector.verdict_graph, OUTPUT_NAMES)
    helper.set_model_props(model, metadata(detector))
    model.doc_string = caveat(detector) or ""
    onnx.checker.check_model(model)
    return model.SerializeToString()


def run_onnx(model: bytes, records: Array) -> list[Array]:
    """With state, the records are one stream from its start."""
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    if len(inputs := session.get_inputs()) == 1:
        return session.run(None, {INPUT_NAME: records})

    def step(record: Array, state: Array) -> list[Array]:
        return session.run(None, {INPUT_NAME: record, _STATE: state})

    return each_record(step, records, inputs[1].shape[1])
