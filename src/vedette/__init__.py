"""Train small intrusion detectors, compile them to native code, run them where the traffic is.

Names are imported on first use, so that the command can set itself up before NumPy loads.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from vedette.errors import VedetteError, needs_extra

if TYPE_CHECKING:
    from vedette.api import convert, detect, load, train
    from vedette.detect import Incident
    from vedette.model import Model

__all__ = ["Incident", "Model", "VedetteError", "convert", "detect", "load", "train"]


def __getattr__(name: str) -> Any:
    if name == "VedetteClassifier":  # needs scikit-learn
        with needs_extra("train"):
            return import_module("vedette.estimator").VedetteClassifier
    if name in __all__:
        return getattr(import_module("vedette.api"), name)
    if name in ("compiler", "graph"):
        return import_module(f"vedette.{name}")
    raise AttributeError(f"module 'vedette' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *globals()]


class _Package(ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        """Importing the package `vedette.detect` must not hide the function of that name."""
        if not (name == "detect" and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
