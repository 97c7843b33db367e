"""The .vdt file: safetensors, with one JSON document. It holds no code, and loading runs none."""

import json
import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from vedette.atomic import atomic_write
from vedette.errors import VedetteError
from vedette.graph import ops
from vedette.graph.detector import SOURCES, Detector, Input
from vedette.graph.graph import Graph, Node, State
from vedette.graph.ops.base import Array, GraphError, require, vector
from vedette.graph.packing import pack, unpack

FORMAT_VERSION = 1
MAX_FILE_BYTES = 256 << 20
MAX_NUMBERS = 1 << 26
MAX_BRACKETS = 1 << 20  # parsed, an empty list takes 25 times its size
_METADATA_KEY = "vedette"


def save(detector: Detector, path: Path) -> None:
    arrays = [value for node in detector.graph.nodes for value in node.op.settings.values()]
    arrays += [detector.usual, *(state.initial for state in detector.graph.states)]
    if sum(array.size for array in arrays if isinstance(array, np.ndarray)) > MAX_NUMBERS:
        raise VedetteError(f"{path}: the model is over the limit of {MAX_NUMBERS:,} numbers")
    data = to_bytes(detector)
    if len(data) > MAX_FILE_BYTES:
        raise VedetteError(f"{path}: the model is over the limit of {MAX_FILE_BYTES >> 20} MB")
    with atomic_write(path) as file:
        file.write(data)


def to_bytes(detector: Detector) -> bytes:
    tensors: dict[str, Array] = {}

    def store(name: str, value: Any) -> Any:
        """An array goes to the tensors, and leaves its shape in the JSON."""
        if not isinstance(value, np.ndarray):
            return value
        tensors.update(pack(name, value))
        return list(value.shape)

    document = {
        "format": FORMAT_VERSION,
        "source": detector.source,
        "profile": detector.profile,
        "inputs": [
            i.name if i.vocabulary is None else [i.name, list(i.vocabulary)]
            for i in detector.inputs
        ],
        "classes": detector.classes,
        "benign": detector.benign,
        "threshold": detector.threshold,
        "usual": store("usual", detector.usual),
        "states": [
            {"initial": store(f"{value}.initial", state.initial), "update": state.update}
            for value, state in enumerate(detector.graph.states, start=1)
        ],
        "nodes": [
            {"op": node.op.name, "in": node.inputs}
            | {name: store(f"{value}.{name}", given) for name, given in node.op.settings.items()}
            for value, node in detector.graph.numbered()
        ],
        "output": detector.graph.outputs[0],
        "card": detector.card
        | ({"holds_training_rows": True} if detector.holds_training_rows else {}),
    }
    document["crc32"] = _checksum(document, tensors)
    return safetensors.numpy.save(tensors, {_METADATA_KEY: _within_limit(_compact(document))})


def refuse_to_replace_model(path: Path) -> None:
    if _is_model(path):
        raise VedetteError(f"{path}: is a Vedette model; choose another output")


def _is_model(path: Path) -> bool:
    """By its header alone."""
    if not path.is_file():
        return False
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            return _METADATA_KEY in (file.metadata() or {})
    except safetensors.SafetensorError, OSError:
        return False


def load(path: Path) -> Detector:
    if not path.is_file():
        raise VedetteError(f"{path}: " + ("is not a file" if path.exists() else "no such file"))
    if path.stat().st_size > MAX_FILE_BYTES:
        raise VedetteError(f"{path}: is over {MAX_FILE_BYTES >> 20} MB, too large for a model")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            text = (file.metadata() or {}).get(_METADATA_KEY)
            if text is None:
                raise VedetteError(f"{path}: is a safetensors file, but not a Vedette model")
            document = json.loads(_within_limit(text))
            if document["format"] > FORMAT_VERSION:
                raise VedetteError(
                    f"{path}: has format {document['format']}, and this Vedette reads up to "
                    f"{FORMAT_VERSION}; upgrade Vedette"
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        require(document.pop("crc32") == _checksum(document, tensors), "its checksum is wrong")
        with np.errstate(all="ignore"):
            return _parse(document, tensors)
    except safetensors.SafetensorError as error:
        raise VedetteError(f"{path}: is not a Vedette model, or is cut short ({error})") from None
    except OSError as error:
        raise VedetteError(f"{path}: cannot be read: {error.strerror or error}") from None
    except GraphError as error:
        raise VedetteError(f"{path}: the model is damaged: {error}") from None
    except VedetteError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as e:
        raise VedetteError(f"{path}: the model is damaged: {type(e).__name__}: {e}") from None


def _parse(document: dict[str, Any], tensors: dict[str, Array]) -> Detector:
    numbers = 0

    def fetch(name: str, value: Any) -> Any:
        nonlocal numbers
        if not isinstance(value, list):
            return value
        require(all(type(size) is int and size >= 0 for size in value), f"{name} has a bad shape")
        numbers += math.prod(value)
        require(numbers <= MAX_NUMBERS, f"it has over {MAX_NUMBERS:,} numbers")
        return unpack(name, value, tensors)

    states = tuple(
        State(fetch(f"{value}.initial", state["initial"]).astype(np.float32), state["update"])
        for value, state in enumerate(document["states"], start=1)
    )
    nodes = []
    for value, entry in enumerate(document["nodes"], start=1 + len(states)):
        name, operands = entry.pop("op"), tuple(entry.pop("in"))
        require(name in ops.BY_NAME, f"{name!r} is no known operation; a later Vedette may know it")
        settings = {key: fetch(f"{value}.{key}", setting) for key, setting in entry.items()}
        nodes.append(Node(ops.BY_NAME[name](**settings), operands))
    inputs = tuple(
        Input(entry) if isinstance(entry, str) else Input(entry[0], tuple(entry[1]))
        for entry in document["inputs"]
    )
    require(document["source"] in SOURCES, f"{document['source']!r} is no known kind of input")
    usual = fetch("usual", document["usual"])
    return Detector(
        graph=Graph(vector(len(inputs)), tuple(nodes), (document["output"],), states),
        inputs=inputs,
        classes=tuple(document["classes"]),
        benign=tuple(document["benign"]),
        threshold=document["threshold"],
        usual=None if usual is None else usual.astype(np.float32),
        source=document["source"],
        profile=document["profile"],
        card=document["card"],
    )


def _within_limit(text: str) -> str:
    rule = f"its description has over {MAX_BRACKETS:,} lists and objects"
    require(text.count("[") + text.count("{") <= MAX_BRACKETS, rule)
    return text


def _compact(document: object) -> str:
    return json.dumps(document, separators=(",", ":"), allow_nan=False)


def _checksum(document: dict[str, Any], tensors: dict[str, Array]) -> str:
    checksum = zlib.crc32(_compact(document).encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name}{tensor.dtype}".encode() + tensor.tobytes(), checksum)
    return f"{checksum:08x}"
