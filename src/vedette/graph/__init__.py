"""The one model form: operations, the graph, the NumPy evaluator and the model file."""

from vedette.graph.detector import Detector, Input
from vedette.graph.evaluator import evaluate
from vedette.graph.graph import INPUT, Graph, GraphBuilder, join, pipeline
from vedette.graph.ops.base import Array, GraphError

__all__ = [
    "INPUT",
    "Array",
    "Detector",
    "Graph",
    "GraphBuilder",
    "GraphError",
    "Input",
    "evaluate",
    "join",
    "pipeline",
]
