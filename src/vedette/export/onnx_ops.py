"""Each operation as ONNX nodes. TFLite borrows the mappings that need only what both have."""

import math
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from vedette.errors import VedetteError
from vedette.graph import Array, ops
from vedette.graph.ops.encode import FIRST_CATEGORY_ROW, MISSING_CODE, UNSEEN_CODE
from vedette.graph.ops.layers import EXP_FLOOR, UINT8_MAX
from vedette.graph.ops.verdict import DOUBT_FLOOR, LOGIT_LIMIT

ML_DOMAIN = "ai.onnx.ml"
INPUT_NAME = "input"
_TO_THE_END = np.iinfo(np.int64).max
_SWAP_ROWS = (0, 2, 1, 3)
_UNSIGNED_ZERO = np.uint8(128)
_FEATURE_AXIS = np.array([1])
_MAX_TREE_DEPTH = 2000  # ONNX Runtime loads a tree by recursion, and crashes on a very deep one


class Nodes:
    """Calling it adds a node and returns its result's name. Numbers and arrays become constants."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def __call__(self, kind: str, *inputs: Any, results: int = 1, **attributes: Any) -> str:
        names = [f"{kind.lower()}_{len(self.nodes)}_{i}" for i in range(results)]
        self.nodes.append(
            helper.make_node(kind, list(map(self._name, inputs)), names, **attributes)
        )
        return names[-1]

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value, np.float32 if type(value) in (int, float) else None)
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def limit(self, x: str, low: float, high: float) -> str:
        """NaN gives `low`."""
        return self("Clip", self("Where", self("IsNaN", x), low, x), low, high)

    def truth(self, kind: str, *inputs: Any) -> str:
        return self("Cast", self(kind, *inputs), to=TensorProto.FLOAT)

    def columns(self, x: str, start: int | str, stop: int) -> str:
        first = start if isinstance(start, str) else np.array([start])
        return self("Slice", x, first, np.array([stop]), _FEATURE_AXIS)

    def sum(self, x: str) -> str:
        return self("ReduceSum", x, _FEATURE_AXIS)

    def concat(self, *parts: str) -> str:
        return self("Concat", *parts, axis=1)

    def take(self, x: str, columns: Array) -> str:
        return self("Gather", x, columns, axis=1)

    def rows(self, table: Array, numbers: str) -> str:
        """`table[numbers]`, for whole numbers held as floats."""
        return self("Gather", table, self("Cast", numbers, to=TensorProto.INT64))


def _constant(n: Nodes, op: ops.Constant | ops.Number) -> str:
    shape = n("Concat", n("Shape", INPUT_NAME, end=1), np.array([1]), axis=0)
    return n("Expand", op.evaluate(), shape)


def _push(n: Nodes, op: ops.Push, history: str, row: str) -> str:
    return n.concat(n.columns(history, n("Shape", row, start=1), _TO_THE_END), row)


def _clamp(n: Nodes, op: ops.Clamp, x: str) -> str:
    return n("Min", n("Max", n("Where", n("IsNaN", x), op.fill, x), op.low), op.high)


def _signed_log(n: Nodes, op: ops.SignedLog, x: str) -> str:
    """The same bits without a bit cast: the exponent, plus the mantissa less one."""
    y = n("Add", n("Abs", x), 1)
    nearest = n.limit(n("Round", n("Mul", n("Log", y), 1 / math.log(2))), 0, 127)
    ratio = n("Div", y, n.rows(np.ldexp(np.float32(1), np.arange(128)), nearest))
    below = n.truth("Less", ratio, 1)
    size = n("Add", n("Sub", nearest, below), n("Sub", n("Mul", ratio, n("Add", below, 1)), 1))
    return n("Where", n("Less", x, 0), n("Neg", size), size)


def _sigmoid(n: Nodes, op: ops.Sigmoid, x: str) -> str:
    """Not the runtimes' own operators, which cut the curve short at both ends."""
    return n("Div", 1, n("Add", n("Exp", n("Neg", n.limit(x, EXP_FLOOR, -EXP_FLOOR))), 1))


def category_codes(n: Any, op: ops.Lookup, x: Any) -> Any:
    """Each category's index, or the code for an unseen or a missing one, as a float."""
    codes = n.take(x, op.columns)
    known = n("And", n("GreaterOrEqual", codes, 0), n("Less", codes, op.sizes.astype(np.float32)))
    return n("Where", known, codes, n("Where", n("IsNaN", codes), MISSING_CODE, UNSEEN_CODE))


def _lookup(n: Nodes, op: ops.Lookup, x: str) -> str:
    whole = n("Cast", category_codes(n, op, x), to=TensorProto.INT64)
    rows = n("Add", whole, op.first_rows + FIRST_CATEGORY_ROW)
    picked = n("Gather", op.table, rows)
    if op.dtype == "int32":
        picked = n("Mul", n("Cast", picked, to=TensorProto.INT32), np.int32(UINT8_MAX))
    return n("ReduceSum", picked, _FEATURE_AXIS, keepdims=0)


def _dense(n: Nodes, op: ops.Dense, x: str, *addends: str) -> str:
    total = n("Gemm", x, op.weights, op.bias)
    for addend in addends:
        total = n("Add", total, addend)
    return n("Relu", total) if op.relu else total


def _quantize(n: Nodes, x: str) -> str:
    return n("Cast", n("Round", n.limit(x, 0, UINT8_MAX)), to=TensorProto.UINT8)


def _unsigned(weights: Array) -> Array:
    """With signed weights, ONNX Runtime saturates on x86 CPUs that lack VNNI."""
    return (weights.astype(np.int16) + _UNSIGNED_ZERO).astype(np.uint8)


def _int_dense(n: Nodes, op: ops.IntDense, x: str, *addends: str) -> str:
    total = n("MatMulInteger", x, _unsigned(op.weights), np.uint8(0), _UNSIGNED_ZERO)
    for addend in (op.bias, *addends):
        total = n("Add", total, addend)
    return n("Mul", n("Cast", total, to=TensorProto.FLOAT), op.scale)


def _as_image(n: Nodes, x: str, channels: int, columns: int) -> str:
    """ONNX has channels before rows."""
    return n("Transpose", n("Reshape", x, np.array([0, -1, channels, columns])), perm=_SWAP_ROWS)


def _as_vector(n: Nodes, image: str) -> str:
    return n("Flatten", n("Transpose", image, perm=_SWAP_ROWS))


def _conv(n: Nodes, op: ops.Conv, x: str) -> str:
    image, pads = (
        _as_image(n, x, op.channels, op.columns),
        [side // 2 for side in op.weights.shape[2:]] * 2,
    )
    bias, scale, shift = (values.reshape(-1, 1, 1) for values in (op.bias, op.scale, op.shift))
    if isinstance(op, ops.IntConv):
        rounded = n("Add", n("Round", n("Mul", image, op.input_scale)), op.zero_point)
        zeros = np.uint8(op.zero_point), _UNSIGNED_ZERO
        sums = n("ConvInteger", _quantize(n, rounded), _unsigned(op.weights), *zeros, pads=pads)
        total = n("Cast", n("Add", sums, bias), to=TensorProto.FLOAT)
    else:
        total = n("Conv", image, op.weights, op.bias, pads=pads)
    return _as_vector(n, n("Add", n("Mul", n("Relu", total) if op.relu else total, scale), shift))


def _max_pool(n: Nodes, op: ops.MaxPool, x: str) -> str:
    image = _as_image(n, x, op.channels, op.columns)
    return _as_vector(n, n("MaxPool", image, kernel_shape=[2, 2], strides=[2, 2]))


def _trees(n: Nodes, op: ops.Trees, x: str) -> str:
    if op.is_deeper_than(_MAX_TREE_DEPTH):
        raise VedetteError(
            f"a tree is over {_MAX_TREE_DEPTH:,} levels deep, too deep for ONNX Runtime"
        )
    position, is_leaf = np.arange(len(op.nodes)), op.nodes == 0
    tree = np.searchsorted(op.links.roots, position, side="right") - 1
    first = op.links.roots[tree]
    leaf, output = np.indices(op.leaves.shape).reshape(2, -1)

    def per_node(per_test: Any) -> list[Any]:
        return np.insert(per_test, 0, 0)[op.nodes].tolist()

    totals = n(
        "TreeEnsembleRegressor",
        x,
        domain=ML_DOMAIN,
        n_targets=len(op.bias),
        nodes_treeids=tree.tolist(),
        nodes_nodeids=(position - first).tolist(),
        nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_featureids=per_node(op.columns),
        nodes_values=per_node(op.thresholds),
        nodes_missing_value_tracks_true=per_node(op.missing_left.astype(int)),
        nodes_truenodeids=np.where(is_leaf, 0, position + 1 - first).tolist(),
        nodes_falsenodeids=np.where(is_leaf, 0, op.links.right - first).tolist(),
        target_treeids=tree[is_leaf][leaf].tolist(),
        target_nodeids=(position - first)[is_leaf][leaf].tolist(),
        target_ids=(op.targets[tree[is_leaf][leaf]] + output).tolist(),
        target_weights=op.leaves.ravel().tolist(),
    )
    # Not as base_values: ONNX Runtime drops those for an output that no tree adds to.
    return n("Add", totals, op.bias)


def _distance(n: Nodes, op: ops.Distance, x: str) -> str:
    gaps = n("Mul", n("Sub", n("Unsqueeze", x, np.array([2])), op.centres), op.scales)
    return n("ReduceSumSquare", gaps, _FEATURE_AXIS, keepdims=0)


def _neighbours(n: Nodes, op: ops.Neighbours, x: str) -> str:
    # |p|^2 - 2 x.p ranks points as the distance does. It cancels badly, so it is done in doubles.
    points = op.points.astype(np.float64)
    wide = n("Cast", x, to=TensorProto.DOUBLE)
    ranks = n("Add", n("MatMul", wide, -2 * points.T), np.square(points).sum(axis=1))
    nearest = n("TopK", ranks, np.array([op.count]), largest=0, results=2)
    votes = n("Gather", np.eye(op.classes, dtype=np.float32), n("Gather", op.labels, nearest))
    return n("ReduceSum", votes, _FEATURE_AXIS, keepdims=0)


def _doubt(n: Nodes, op: ops.Doubt, x: str, share: str) -> str:
    attacks = n("Where", op.is_attack, n("Add", x, DOUBT_FLOOR), 0)
    moved = n("Mul", share, n.sum(n("Where", op.is_attack, 0, x)))
    gained = n("Add", x, n("Div", n("Mul", moved, attacks), n.sum(attacks)))
    return n("Where", op.is_attack, gained, n("Mul", x, n("Sub", 1, share)))


def _gate(n: Nodes, op: ops.Gate, x: str, score: str) -> str:
    flagged = n.truth("Greater", score, op.threshold)
    return n("Where", n("Equal", flagged, op.is_attack.astype(np.float32)), x, -1)


# Each takes the nodes, the operation and its inputs, and returns its result.
MAPPINGS: dict[type[ops.Op], Any] = {
    ops.Constant: _constant,
    ops.Number: _constant,
    ops.Add: lambda n, op, x, y: n("Add", x, y),
    ops.Subtract: lambda n, op, x, y: n("Sub", x, y),
    ops.Multiply: lambda n, op, x, y: n("Mul", x, y),
    ops.Divide: lambda n, op, x, y: n("Div", x, y),
    ops.Modulo: lambda n, op, x, y: n("Sub", x, n("Mul", n("Floor", n("Div", x, y)), y)),
    ops.Min: lambda n, op, x, y: n("Where", n("Or", n("Less", x, y), n("IsNaN", x)), x, y),
    ops.Max: lambda n, op, x, y: n("Where", n("Or", n("Less", y, x), n("IsNaN", x)), x, y),
    ops.Less: lambda n, op, x, y: n.truth("Less", x, y),
    ops.LessEqual: lambda n, op, x, y: n.truth("LessOrEqual", x, y),
    ops.Equal: lambda n, op, x, y: n.truth("Equal", x, y),
    ops.IsNan: lambda n, op, x: n.truth("IsNaN", x),
    ops.Abs: lambda n, op, x: n("Abs", x),
    ops.Sqrt: lambda n, op, x: n("Sqrt", x),
    ops.Floor: lambda n, op, x: n("Add", n("Floor", x), 0),
    ops.Select: lambda n, op, condition, x, y: n("Where", n("Greater", condition, 0), x, y),
    ops.Sum: lambda n, op, x: n.columns(n("CumSum", x, np.array(1)), -1, _TO_THE_END),
    ops.Slice: lambda n, op, x: n.columns(x, op.start, op.stop),
    ops.Push: _push,
    ops.Take: lambda n, op, x: n.take(x, op.columns),
    ops.Concat: lambda n, op, *parts: n.concat(*parts),
    ops.Clamp: _clamp,
    ops.Affine: lambda n, op, x: n("Mul", n("Sub", x, op.centre), op.scale),
    ops.SignedLog: _signed_log,
    ops.Lookup: _lookup,
    ops.IntLookup: _lookup,
    ops.Dense: _dense,
    ops.Sigmoid: _sigmoid,
    ops.Quantize: lambda n, op, x: _quantize(n, x),
    ops.Conv: _conv,
    ops.IntConv: _conv,
    ops.MaxPool: _max_pool,
    ops.IntDense: _int_dense,
    ops.Trees: _trees,
    ops.Distance: _distance,
    ops.Minimum: lambda n, op, x: n("ReduceMin", x, _FEATURE_AXIS),
    ops.Neighbours: _neighbours,
    ops.Softmax: lambda n, op, x: n("Softmax", n.limit(x, -LOGIT_LIMIT, LOGIT_LIMIT), axis=1),
    ops.Normalize: lambda n, op, x: n("Div", x, n.sum(x)),
    ops.AttackShare: lambda n, op, x: n("Min", n.sum(n("Where", op.is_attack, x, 0)), 1),
    ops.Doubt: _doubt,
    ops.Gate: _gate,
    ops.ArgMax: lambda n, op, x: n("Cast", n("ArgMax", x, axis=1), to=TensorProto.INT32),
}
