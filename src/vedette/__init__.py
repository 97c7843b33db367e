"""Train small intrusion detectors, compile them to native code, run them where the traffic is."""

from typing import Any

# This also loads the package `vedette.detect`, so the function of that name is bound last.
from vedette.api import convert, detect, load, train
from vedette.detect import Incident
from vedette.errors import VedetteError
from vedette.model import Model

__all__ = ["Incident", "Model", "VedetteError", "convert", "detect", "load", "train"]


def __getattr__(name: str) -> Any:
    if name == "VedetteClassifier":  # needs scikit-learn
        from vedette.errors import needs_extra

        with needs_extra("train"):
            from vedette.estimator import VedetteClassifier

        return VedetteClassifier
    raise AttributeError(f"module 'vedette' has no attribute {name!r}")
