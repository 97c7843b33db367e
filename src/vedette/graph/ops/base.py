"""What every operation has: a checked type rule and a NumPy definition."""

import math
from dataclasses import dataclass, fields
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from vedette.errors import VedetteError

Array = NDArray[Any]
FLOAT32_MAX = float(np.finfo(np.float32).max)

# A field with one of these types is converted on construction, and stored as a tensor.
Floats = Annotated[Array, np.float32]
Ints = Annotated[Array, np.int32]
Int8s = Annotated[Array, np.int8]
Flags = Annotated[Array, np.bool_]


class GraphError(VedetteError):
    """A graph breaks a rule that compiled code relies on."""


def require(condition: object, rule: str) -> None:
    if not condition:
        raise GraphError(rule)


def require_shape(name: str, array: Array, *shape: int | None) -> None:
    """The array has this shape (None is any length but zero), and only finite numbers."""
    fits = array.ndim == len(shape) and all(
        size > 0 if wanted is None else size == wanted
        for size, wanted in zip(array.shape, shape, strict=True)
    )
    require(fits, f"{name} has the wrong shape, {array.shape}")
    require(np.isfinite(array).all(), f"{name} holds a value that is not finite")


def require_indices(name: str, array: Array, limit: int) -> None:
    require(array.ndim == 1, f"{name} has the wrong shape, {array.shape}")
    require(((array >= 0) & (array < limit)).all(), f"{name} holds an index out of range")


@dataclass(frozen=True)
class TensorType:
    """The type of a value for one record. The evaluator adds a leading axis of records."""

    dtype: str
    shape: tuple[int, ...]

    def width(self, dtype: str = "float32") -> int:
        """The length of a vector, which must have this element type."""
        require(self.dtype == dtype and len(self.shape) == 1, f"expected a vector of {dtype}")
        return self.shape[0]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def vector(width: int, dtype: str = "float32") -> TensorType:
    return TensorType(dtype, (int(width),))


@dataclass(frozen=True, eq=False)
class Op:
    """An operation. Its `name` and its meaning are part of the file format, and never change."""

    name: ClassVar[str]
    arity: ClassVar[range] = range(1, 2)

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if metadata := getattr(field.type, "__metadata__", None):
                array = np.array(value, dtype=metadata[0], order="C")
                array.flags.writeable = False
                object.__setattr__(self, field.name, array)
            else:
                kind: Any = field.type
                fits = isinstance(value, kind) and isinstance(value, bool) == (kind is bool)
                require(fits, f"{field.name} has the wrong type")

    @property
    def settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def fingerprint(self) -> bytes:
        """Equal for operations that have the same name and settings."""
        arrays = map(np.asarray, self.settings.values())
        return self.name.encode() + b"".join(repr(a.shape).encode() + a.tobytes() for a in arrays)

    def infer(self, *inputs: TensorType) -> TensorType:
        """Check every shape and index against the input types, and return the result's type."""
        raise NotImplementedError

    def evaluate(self, *inputs: Array) -> Array:
        """The right answer, for a batch of records."""
        raise NotImplementedError
