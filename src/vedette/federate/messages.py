"""What the server and the sites say to each other. Neither trusts what it hears."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, MetricRecord, RecordDict
from pydantic import Field

from vedette.errors import VedetteError
from vedette.federate.plan import Plan
from vedette.federate.summary import Checked
from vedette.graph import Array

# The names that Flower's strategies look for.
_ARRAYS, _CONFIG, _METRICS, _ROWS = "arrays", "config", "metrics", "num-examples"
_JSON = "json"
FAILED, DECLINED = 100, 101  # error codes, clear of Flower's own
_MAX_HEADER_BYTES = 256
MAX_WEIGHTS = 8_000_000  # so many fit in the parts that `internals` allows a message


class Question(Checked):
    """Asks for a site's Summary."""

    binary: bool


class Instruction(Checked):
    """Comes with the shared weights."""

    plan: Plan
    round: Annotated[int, Field(ge=0)]  # how many are done
    proximal_mu: Annotated[float, Field(ge=0, le=1)] = 0


class Standing(Checked):
    """Comes with a site's update."""

    rows: Annotated[int, Field(ge=1, le=10**12)]
    # Of the weights that it was sent, on its held-out rows.
    accuracy: Annotated[float, Field(ge=0, le=1)] | None


@dataclass(frozen=True)
class Update:
    standing: Standing
    change: Array

    def for_strategy(self) -> RecordDict:
        """In doubles, so that no distance between finite updates overflows."""
        arrays = ArrayRecord([self.change.astype(np.float64)])
        return RecordDict({_ARRAYS: arrays, _METRICS: MetricRecord({_ROWS: self.standing.rows})})


def pack(facts: Checked, vector: Array | None = None) -> RecordDict:
    content = RecordDict({_CONFIG: ConfigRecord({_JSON: facts.model_dump_json()})})
    if vector is not None:
        content[_ARRAYS] = ArrayRecord([vector.astype(np.float32)])
    return content


def facts_in[T: Checked](content: RecordDict, kind: type[T]) -> T:
    try:
        return kind.model_validate_json(content.config_records[_CONFIG][_JSON])  # type: ignore[arg-type]
    except KeyError, ValueError:
        raise VedetteError(f"sent no valid {kind.__name__.lower()}") from None


def vector_in(content: RecordDict, size: int) -> Array:
    try:
        (array,) = content.array_records[_ARRAYS].values()
        vector = array.numpy() if len(array.data) <= 4 * size + _MAX_HEADER_BYTES else None
    except Exception:  # NumPy's reader has many ways to fail on bytes that it did not write
        vector = None
    if not isinstance(vector, np.ndarray) or vector.shape != (size,) or vector.dtype != np.float32:
        raise VedetteError("sent weights of the wrong shape")
    if not np.isfinite(vector).all():
        raise VedetteError("sent NaN or infinite weights")
    return vector


def size_bytes(content: RecordDict) -> int:
    return sum(record.count_bytes() for record in content.values())
