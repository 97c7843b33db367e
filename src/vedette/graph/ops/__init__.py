"""The operations. A new one needs a class here, a lowering, an ONNX mapping and a stored model."""

from vedette.graph.ops.base import Op
from vedette.graph.ops.distance import Distance, Minimum, Neighbours
from vedette.graph.ops.encode import Affine, Clamp, Concat, IntLookup, Lookup, SignedLog, Take
from vedette.graph.ops.layers import Dense, IntDense, Multiply, Quantize, Sigmoid
from vedette.graph.ops.trees import Trees
from vedette.graph.ops.verdict import ArgMax, AttackShare, Doubt, Gate, Normalize, Softmax

__all__ = [
    "Affine",
    "ArgMax",
    "AttackShare",
    "Clamp",
    "Concat",
    "Dense",
    "Distance",
    "Doubt",
    "Gate",
    "IntDense",
    "IntLookup",
    "Lookup",
    "Minimum",
    "Multiply",
    "Neighbours",
    "Normalize",
    "Op",
    "Quantize",
    "Sigmoid",
    "SignedLog",
    "Softmax",
    "Take",
    "Trees",
]

BY_NAME: dict[str, type[Op]] = {
    op.name: op for op in map(globals().__getitem__, __all__) if op is not Op
}
