"""Each operation as TFLite operators, using only those that TFLite Micro has.

Where a mapping needs nothing but element-wise steps, it is ONNX's, and `Operators` translates it.
"""

import math
from typing import Any

import numpy as np

from vedette.export import onnx_ops
from vedette.export.flatbuffer import FlatBuffer, Scaling, Tensor
from vedette.graph import Array, ops
from vedette.graph.ops.encode import FIRST_CATEGORY_ROW
from vedette.graph.ops.verdict import LOGIT_LIMIT

# By ONNX's name: the operator, and its table of options.
_ARITHMETIC = {name: (name.upper(), name) for name in ("Add", "Sub", "Mul", "Div")}
_ARITHMETIC |= {name: (name.upper(), "") for name in ("Abs", "Sqrt", "Floor", "Round", "Log")}
_ARITHMETIC |= {"Min": ("MINIMUM", ""), "Max": ("MAXIMUM", ""), "Where": ("SELECT_V2", "")}
_ARITHMETIC |= {"Neg": ("NEG", ""), "Exp": ("EXP", "")}
_LOGIC = {name: name.upper() for name in ("Less", "Greater", "Equal")}
_LOGIC |= {"LessOrEqual": "LESS_EQUAL", "GreaterOrEqual": "GREATER_EQUAL", "NotEqual": "NOT_EQUAL"}
_LOGIC |= {"And": "LOGICAL_AND", "Or": "LOGICAL_OR"}
_MOST_JOINED = 10  # TFLite Micro's limit
_RELU = 1


class Operators(FlatBuffer):
    """Calling it adds an element-wise operator. Numbers and arrays become constants."""

    def __call__(self, kind: str, *inputs: Any) -> Tensor:
        if kind == "IsNaN":
            return self("NotEqual", inputs[0], inputs[0])
        tensors = list(map(self.given, inputs))
        shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
        if kind in _LOGIC:
            return self.operator(_LOGIC[kind], tensors, self.tensor(shape, "bool"))
        name, options = _ARITHMETIC[kind]
        return self.operator(name, tensors, self.tensor(shape), options)

    def given(self, value: Any) -> Tensor:
        if isinstance(value, Tensor):
            return value
        array = np.atleast_2d(value)
        return self.constant(array if array.dtype == bool else array.astype(np.float32))

    def integers(self, *values: int) -> Tensor:
        return self.constant(np.array(values, np.int32))

    def limit(self, x: Tensor, low: float, high: float) -> Tensor:
        """NaN gives `low`."""
        return self("Min", self("Where", self("Greater", x, low), x, low), high)

    def truth(self, kind: str, *inputs: Any) -> Tensor:
        return self("Where", self(kind, *inputs), 1, 0)

    def columns(self, x: Tensor, start: int, stop: int) -> Tensor:
        window = [self.integers(0, start), self.integers(1, stop - start)]
        return self.operator("SLICE", [x, *window], self.tensor((1, stop - start)))

    def reduce(self, name: str, x: Tensor) -> Tensor:
        result = self.tensor((x.shape[0], 1))
        return self.operator(name, [x, self.integers(1)], result, "Reducer", keepDims=True)

    def sum(self, x: Tensor) -> Tensor:
        return self.reduce("SUM", x)

    def reshape(self, x: Tensor, *shape: int, scaling: Scaling | None = None) -> Tensor:
        result = self.tensor(shape, x.dtype, scaling)
        return self.operator("RESHAPE", [x, self.integers(*shape)], result)

    def concat(self, *parts: Tensor) -> Tensor:
        if len(parts) > _MOST_JOINED:
            return self.concat(self.concat(*parts[:_MOST_JOINED]), *parts[_MOST_JOINED:])
        result = self.tensor((1, sum(part.shape[1] for part in parts)))
        return self.operator("CONCATENATION", parts, result, "Concatenation", axis=1)

    def take(self, x: Tensor, columns: Array) -> Tensor:
        picks, result = self.integers(*columns.tolist()), self.tensor((1, len(columns)))
        return self.operator("GATHER", [x, picks], result, "Gather", axis=1)

    def rows(self, table: Array, numbers: Tensor) -> Tensor:
        """`table[numbers]`, for whole numbers held as floats."""
        whole = self.operator("CAST", [numbers], self.tensor(numbers.shape, "int32"))
        result = self.tensor(numbers.shape + table.shape[1:])
        return self.operator("GATHER", [self.constant(table), whole], result, "Gather", axis=0)

    def to_image(self, x: Tensor, channels: int, columns: int) -> Tensor:
        """TFLite has channels last."""
        rows = x.shape[1] // channels // columns
        if channels == 1:
            return self.reshape(x, 1, rows, columns, 1)
        return self._swapped(self.reshape(x, 1, rows, channels, columns))

    def to_vector(self, image: Tensor) -> Tensor:
        return self.reshape(self._swapped(image), 1, math.prod(image.shape))

    def _swapped(self, x: Tensor) -> Tensor:
        result = self.tensor((*x.shape[:2], x.shape[3], x.shape[2]))
        return self.operator("TRANSPOSE", [x, self.integers(0, 1, 3, 2)], result)

    def convolve(self, inputs: list[Tensor], result: Tensor, relu: bool) -> Tensor:
        settings = {"strideW": 1, "strideH": 1, "fusedActivationFunction": _RELU * relu}
        return self.operator("CONV_2D", inputs, result, "Conv2D", **settings)


def table_rows(n: Operators, op: ops.Lookup, x: Tensor) -> Tensor:
    whole = n("Floor", onnx_ops.category_codes(n, op, x))
    return n("Add", whole, op.first_rows + FIRST_CATEGORY_ROW)


def _lookup(n: Operators, op: ops.Lookup, x: Tensor) -> Tensor:
    picked, result = n.rows(op.table, table_rows(n, op, x)), n.tensor((1, op.table.shape[1]))
    return n.operator("SUM", [picked, n.integers(1)], result, "Reducer")


def _dense(n: Operators, op: ops.Dense, x: Tensor, *addends: Tensor) -> Tensor:
    inputs = [x, n.constant(op.weights.T), n.constant(op.bias)]
    total = n.operator("FULLY_CONNECTED", inputs, n.tensor((1, len(op.bias))), "FullyConnected")
    for addend in addends:
        total = n("Add", total, addend)
    return n.operator("RELU", [total], n.tensor(total.shape)) if op.relu else total


def _conv(n: Operators, op: ops.Conv, x: Tensor) -> Tensor:
    image = n.to_image(x, op.channels, op.columns)
    inputs = [image, n.constant(op.weights.transpose(0, 2, 3, 1)), n.constant(op.bias)]
    active = n.convolve(inputs, n.tensor((*image.shape[:3], len(op.bias))), op.relu)
    return n.to_vector(n("Add", n("Mul", active, op.scale), op.shift))


def _max_pool(n: Operators, op: ops.MaxPool, x: Tensor) -> Tensor:
    image, valid = n.to_image(x, op.channels, op.columns), 1
    result = n.tensor((1, image.shape[1] // 2, op.columns // 2, op.channels))
    sides = dict.fromkeys(("strideW", "strideH", "filterWidth", "filterHeight"), 2)
    return n.to_vector(n.operator("MAX_POOL_2D", [image], result, "Pool2D", padding=valid, **sides))


def _distance(n: Operators, op: ops.Distance, x: Tensor) -> Tensor:
    gaps = n("Mul", n("Sub", x, op.centres.T), op.scales.T)
    return n.reshape(n.sum(n("Mul", gaps, gaps)), 1, op.centres.shape[1])


def _softmax(n: Operators, op: ops.Softmax, x: Tensor) -> Tensor:
    logits = n.limit(x, -LOGIT_LIMIT, LOGIT_LIMIT)
    return n.operator("SOFTMAX", [logits], n.tensor(x.shape), "Softmax", beta=1.0)


def _argmax(n: Operators, op: ops.ArgMax, x: Tensor) -> Tensor:
    int32 = 2
    inputs = [n.reshape(x, 1, 1, x.shape[1]), n.integers(2)]
    return n.operator("ARG_MAX", inputs, n.tensor((1, 1), "int32"), "ArgMax", outputType=int32)


_AS_IN_ONNX: tuple[type[ops.Op], ...] = (
    *(ops.Add, ops.Subtract, ops.Multiply, ops.Divide, ops.Modulo, ops.Min, ops.Max, ops.Abs),
    *(ops.Less, ops.LessEqual, ops.Equal, ops.IsNan, ops.Sqrt, ops.Floor, ops.Select, ops.Slice),
    *(ops.Take, ops.Concat, ops.Clamp, ops.Affine, ops.SignedLog, ops.Sigmoid, ops.Normalize),
    *(ops.AttackShare, ops.Doubt, ops.Gate),
)
# Each takes the operators, the operation and its inputs, and returns its result.
FLOAT_MAPPINGS: dict[type[ops.Op], Any] = {
    **{kind: onnx_ops.MAPPINGS[kind] for kind in _AS_IN_ONNX},
    **dict.fromkeys((ops.Constant, ops.Number), lambda n, op: n.given(op.evaluate())),
    ops.Sum: lambda n, op, x: n.sum(x),
    ops.Push: lambda n, op, x, row: n.concat(n.columns(x, row.shape[1], x.shape[1]), row),
    ops.Lookup: _lookup,
    ops.Dense: _dense,
    ops.Conv: _conv,
    ops.MaxPool: _max_pool,
    ops.Distance: _distance,
    ops.Minimum: lambda n, op, x: n("Neg", n.reduce("REDUCE_MAX", n("Neg", x))),
    ops.Softmax: _softmax,
    ops.ArgMax: _argmax,
}
