"""The operations. A new one needs a class here, a lowering, an ONNX mapping and a stored model."""

from vedette.graph.ops.arithmetic import (
    Abs,
    Add,
    Constant,
    Divide,
    Equal,
    Floor,
    IsNan,
    Less,
    LessEqual,
    Max,
    Min,
    Modulo,
    Multiply,
    Number,
    Select,
    Sqrt,
    Subtract,
    Sum,
)
from vedette.graph.ops.base import Op
from vedette.graph.ops.distance import Distance, Minimum, Neighbours
from vedette.graph.ops.encode import (
    Affine,
    Clamp,
    Concat,
    IntLookup,
    Lookup,
    Push,
    SignedLog,
    Slice,
    Take,
)
from vedette.graph.ops.images import Conv, IntConv, MaxPool
from vedette.graph.ops.layers import Dense, IntDense, Quantize, Sigmoid
from vedette.graph.ops.trees import Trees
from vedette.graph.ops.verdict import ArgMax, AttackShare, Doubt, Gate, Normalize, Softmax

__all__ = [
    "Abs",
    "Add",
    "Affine",
    "ArgMax",
    "AttackShare",
    "Clamp",
    "Concat",
    "Constant",
    "Conv",
    "Dense",
    "Distance",
    "Divide",
    "Doubt",
    "Equal",
    "Floor",
    "Gate",
    "IntConv",
    "IntDense",
    "IntLookup",
    "IsNan",
    "Less",
    "LessEqual",
    "Lookup",
    "Max",
    "MaxPool",
    "Min",
    "Minimum",
    "Modulo",
    "Multiply",
    "Neighbours",
    "Normalize",
    "Number",
    "Op",
    "Push",
    "Quantize",
    "Select",
    "Sigmoid",
    "SignedLog",
    "Slice",
    "Softmax",
    "Sqrt",
    "Subtract",
    "Sum",
    "Take",
    "Trees",
]

BY_NAME: dict[str, type[Op]] = {
    op.name: op for op in map(globals().__getitem__, __all__) if op is not Op
}
