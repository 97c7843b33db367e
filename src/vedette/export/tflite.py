"""TFLite: a network's graph, taking the raw values of one record."""

from typing import Any

from ai_edge_litert.interpreter import Interpreter

from vedette.errors import VedetteError
from vedette.export.flatbuffer import Tensor
from vedette.export.graph_formats import OUTPUT_NAMES, each_record, metadata, state_starts
from vedette.export.inputs import caveat
from vedette.export.tflite_integers import INTEGER_MAPPINGS, Layer, as_floats
from vedette.export.tflite_ops import FLOAT_MAPPINGS, Operators
from vedette.graph import Array, Detector, Graph, ops

MAPPINGS = FLOAT_MAPPINGS | INTEGER_MAPPINGS
REFUSED: dict[type[ops.Op], str] = {
    ops.Trees: "decision trees",
    ops.Neighbours: "nearest neighbours",
}


def has_integer_layers(graph: Graph) -> bool:
    return any(map(graph.has, INTEGER_MAPPINGS))


def to_tflite(detector: Detector) -> bytes:
    """With state, it also takes `state`, of zeros at first, and gives `next_state`."""
    graph, n = detector.verdict_graph, Operators()
    for kind, what in REFUSED.items():
        if graph.has(kind):
            raise VedetteError(
                f"this model has {what}, for which TFLite has no operator; export it --to c, "
                "object or onnx, or train a network (--family mlp)"
            )
    inputs = {"input": n.tensor((1, graph.input.size))}
    values: list[Any] = [inputs["input"]]

    def floats(value: int) -> Tensor:
        if isinstance(values[value], Layer):
            values[value] = as_floats(n, values[value])
        return values[value]

    if graph.states:
        *firsts, length = state_starts(graph)
        state = inputs["state"] = n.tensor((1, length))
        begun = n("Greater", n.columns(state, 0, 1), 0)
        for first, entry in zip(firsts, graph.states, strict=True):
            held = n.columns(state, first, first + len(entry.initial))
            values.append(n("Where", begun, held, entry.repeated(1)))
    for node in graph.nodes:
        read = values.__getitem__ if isinstance(node.op, ops.Quantize) else floats
        values.append(MAPPINGS[type(node.op)](n, node.op, *map(read, node.inputs)))
    outputs = dict(zip(OUTPUT_NAMES, map(floats, graph.outputs), strict=True))
    if graph.states:
        outputs["next_state"] = n.concat(n.given(1), *(floats(s.update) for s in graph.states))
    return n.finish(inputs, outputs, caveat(detector) or "Written by Vedette", metadata(detector))


def run_tflite(model: bytes, records: Array) -> list[Array]:
    interpreter = Interpreter(model_content=model)
    interpreter.allocate_tensors()
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()

    def step(*given: Array) -> list[Array]:
        for details, values in zip(inputs, given, strict=True):
            interpreter.set_tensor(details["index"], values)
        interpreter.invoke()
        return [interpreter.get_tensor(details["index"]) for details in outputs]

    return each_record(step, records, inputs[1]["shape"][1] if len(inputs) > 1 else 0)
