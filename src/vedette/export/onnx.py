"""ONNX: the graph itself, taking raw values."""

import json
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from vedette.export.onnx_ops import INPUT_NAME, MAPPINGS, ML_DOMAIN, Nodes
from vedette.graph import INPUT, Array, Detector, Graph
from vedette.sources.tables.meanings import describe_inputs

OUTPUT_NAMES = ("probabilities", "score", "class")
# The oldest versions that have every node used, so that older runtimes on devices load the file.
_OPSETS = {"": 18, ML_DOMAIN: 3}
_IR_VERSION = 8


def graph_to_onnx(graph: Graph, output_names: Sequence[str]) -> onnx.ModelProto:
    """For a graph without state."""
    nodes, names = Nodes(), [INPUT_NAME]
    for node in graph.nodes:
        names.append(MAPPINGS[type(node.op)](nodes, node.op, *(names[v] for v in node.inputs)))
    outputs = dict(zip(output_names, graph.outputs, strict=True))
    nodes.nodes += [helper.make_node("Identity", [names[v]], [name]) for name, v in outputs.items()]

    def declare(name: str, value: int) -> onnx.ValueInfoProto:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(graph.types[value].dtype))
        return helper.make_tensor_value_info(name, element, ["records", *graph.types[value].shape])

    inputs = [declare(names[INPUT], INPUT)]
    declared = [declare(name, value) for name, value in outputs.items()]
    return helper.make_model(
        helper.make_graph(nodes.nodes, "vedette", inputs, declared, nodes.constants),
        producer_name="vedette",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*entry) for entry in _OPSETS.items()],
    )


def to_onnx(detector: Detector) -> bytes:
    model = graph_to_onnx(detector.verdict_graph, OUTPUT_NAMES)
    described = {
        "inputs": list(map(asdict, describe_inputs(detector))),
        "classes": detector.classes,
        "benign": detector.benign,
    }
    helper.set_model_props(model, {key: json.dumps(value) for key, value in described.items()})
    onnx.checker.check_model(model)
    return model.SerializeToString()


def run_onnx(model: bytes, records: Array) -> list[Array]:
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    return session.run(None, {INPUT_NAME: records})
