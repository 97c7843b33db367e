"""Other libraries' fitted classifiers, as graphs that give the same predictions on float32 rows.

Each library has a reader, imported only when one of its models is given. A reader describes the
model on the columns that it sees; `steps` then accounts for any pipeline in front of it.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from vedette.errors import VedetteError
from vedette.graph import INPUT, Array, Graph, GraphBuilder, Input
from vedette.learn.convert.classifier import Classifier, library_of, refuse
from vedette.learn.convert.ensemble import Ensemble, ensemble_graph
from vedette.sources.labels import plain_text

__all__ = ["Converted", "to_graph"]

_LIBRARIES = ("lightgbm", "xgboost", "sklearn")  # each has a module here


@dataclass(frozen=True, eq=False)
class Converted:
    graph: Graph  # raw rows to one probability per class
    inputs: tuple[Input, ...]
    classes: tuple[str, ...]
    labels: Array  # the classes, as the library gives them


def to_graph(fitted: Any) -> Converted:
    if library_of(fitted) == "sklearn":
        return _with_steps(fitted)
    return _alone(_read(fitted))


def _read(fitted: Any) -> Classifier:
    if library_of(fitted) not in _LIBRARIES:
        refuse(fitted, "it is not one of LightGBM's, XGBoost's or scikit-learn's own classes")
    return import_module(f"{__name__}.{library_of(fitted)}").read(fitted)


def _alone(classifier: Classifier) -> Converted:
    model = classifier.model
    graph = ensemble_graph(model, len(classifier.inputs)) if isinstance(model, Ensemble) else model
    return _converted(graph, classifier.inputs, classifier.labels)


def _with_steps(fitted: Any) -> Converted:
    from vedette.learn.convert.steps import Steps, unwrap

    *transformers, last = unwrap(fitted)
    classifier = _read(last)
    if not transformers:
        return _alone(classifier)
    if any(entry.vocabulary is not None for entry in classifier.inputs):
        refuse(last, "it takes pandas categoricals from other pipeline steps")
    steps = Steps(transformers)
    if len(steps.sources) != len(classifier.inputs):
        refuse(last, "it was not fitted on the columns that the steps before it give")
    if isinstance(classifier.model, Ensemble):
        graph = ensemble_graph(classifier.model, len(steps.inputs), steps.on_raw_columns)
    else:
        builder = GraphBuilder(len(steps.inputs))
        graph = builder.build(builder.inline(classifier.model, builder.chain(INPUT, *steps.ops)))
    return _converted(graph, steps.inputs, classifier.labels)


def _converted(graph: Graph, inputs: tuple[Input, ...], labels: Array) -> Converted:
    if len(labels) < 2:
        raise VedetteError("cannot convert a model that was fitted on one class")
    return Converted(graph, inputs, tuple(map(_class_name, labels)), labels)


def _class_name(label: object) -> str:
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    return plain_text(str(label)) if isinstance(label, float | np.floating) else str(label)
