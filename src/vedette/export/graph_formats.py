"""What ONNX and TFLite exports share: their outputs, their metadata and their state."""

import json
from collections.abc import Callable
from dataclasses import asdict
from itertools import accumulate

import numpy as np

from vedette.graph import Array, Detector, Graph
from vedette.sources.tables.meanings import describe_inputs

OUTPUT_NAMES = ("probabilities", "score", "class")


def metadata(detector: Detector) -> dict[str, str]:
    described = {
        "inputs": list(map(asdict, describe_inputs(detector))),
        "classes": detector.classes,
        "benign": detector.benign,
    }
    return {key: json.dumps(value) for key, value in described.items()}


def state_starts(graph: Graph) -> list[int]:
    """Of each state, then the end. The value before them says whether the stream has begun."""
    return list(accumulate((len(state.initial) for state in graph.states), initial=1))


def each_record(step: Callable[..., list[Array]], records: Array, state_length: int) -> list[Array]:
    """`step(record, [state])` gives the outputs. The records are one stream from its start."""
    state, steps = [np.zeros((1, state_length), np.float32)] * bool(state_length), []
    for record in np.asarray(records, np.float32):
        results = step(record[np.newaxis], *state)
        state = results[len(OUTPUT_NAMES) :]
        steps.append(results[: len(OUTPUT_NAMES)])
    return [np.concatenate(results) for results in zip(*steps, strict=True)]
