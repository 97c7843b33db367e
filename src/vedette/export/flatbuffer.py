"""Builds a TFLite file, a tensor and an operator at a time, with LiteRT's schema."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from vedette.graph import Array

_SCHEMA_VERSION = 3
_ALIGNMENT = 16  # TFLite Micro reads weights in place, and its vector kernels need this
_TYPES = {"float32": "FLOAT32", "int8": "INT8", "int16": "INT16", "int32": "INT32"}
_TYPES |= {"int64": "INT64", "bool": "BOOL"}


@dataclass(frozen=True)
class Tensor:
    number: int
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class Scaling:
    """An integer stands for `(integer - zero_point) * scale`. Scales go by the first axis."""

    scale: Array | float = 1.0
    zero_point: int = 0


class _AlignedBuffer(schema.BufferT):  # type: ignore[misc]
    def Pack(self, builder: flatbuffers.Builder) -> int:
        builder.Prep(_ALIGNMENT, len(self.data))
        return super().Pack(builder)


def _filled(kind: str, **fields: Any) -> Any:
    table = getattr(schema, f"{kind}T")()
    for name, value in fields.items():
        assert hasattr(table, name), name
        setattr(table, name, value)
    return table


class FlatBuffer:
    def __init__(self) -> None:
        self._tensors: list[Any] = []
        self._operators: list[Any] = []
        self._buffers: list[Any] = [schema.BufferT()]  # the first is empty by convention
        self._codes: dict[str, int] = {}
        self._constants: dict[tuple[object, ...], Tensor] = {}

    def tensor(
        self, shape: Sequence[int], dtype: str = "float32", scaling: Scaling | None = None
    ) -> Tensor:
        described = _filled(
            "Tensor", shape=list(shape), type=getattr(schema.TensorType, _TYPES[dtype])
        )
        if scaling:
            scales = np.atleast_1d(scaling.scale).astype(np.float32)
            zeros = np.full(len(scales), scaling.zero_point, np.int64)
            described.quantization = _filled(
                "QuantizationParameters", scale=scales, zeroPoint=zeros
            )
        self._tensors.append(described)
        return Tensor(len(self._tensors) - 1, tuple(map(int, shape)), dtype)

    def _buffer(self, content: bytes) -> int:
        self._buffers.append(buffer := _AlignedBuffer())
        buffer.data = np.frombuffer(content, np.uint8)
        return len(self._buffers) - 1

    def constant(self, values: Array, scaling: Scaling | None = None) -> Tensor:
        key = values.shape, values.dtype.name, values.tobytes(), scaling and len(self._tensors)
        if key not in self._constants:
            self._constants[key] = self.tensor(values.shape, values.dtype.name, scaling)
            self._tensors[-1].buffer = self._buffer(values.tobytes())
        return self._constants[key]

    def operator(
        self,
        name: str,
        inputs: Sequence[Tensor],
        result: Tensor,
        options: str = "",
        **settings: Any,
    ) -> Tensor:
        operator = _filled(
            "Operator",
            opcodeIndex=self._codes.setdefault(name, len(self._codes)),
            inputs=[tensor.number for tensor in inputs],
            outputs=[result.number],
        )
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = _filled(f"{options}Options", **settings)
        self._operators.append(operator)
        return result

    def finish(
        self,
        inputs: dict[str, Tensor],
        outputs: dict[str, Tensor],
        description: str,
        metadata: dict[str, str],
    ) -> bytes:
        for name, tensor in (inputs | outputs).items():
            self._tensors[tensor.number].name = name
        numbers = [getattr(schema.BuiltinOperator, name) for name in self._codes]
        in_a_byte = schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES
        graph = _filled(
            "SubGraph",
            tensors=self._tensors,
            operators=self._operators,
            inputs=[tensor.number for tensor in inputs.values()],
            outputs=[tensor.number for tensor in outputs.values()],
        )
        model = _filled(
            "Model",
            version=_SCHEMA_VERSION,
            description=description,
            subgraphs=[graph],
            operatorCodes=[
                _filled("OperatorCode", builtinCode=n, deprecatedBuiltinCode=min(n, in_a_byte))
                for n in numbers
            ],
            metadata=[
                _filled("Metadata", name=name, buffer=self._buffer(text.encode()))
                for name, text in metadata.items()
            ],
            buffers=self._buffers,
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())
