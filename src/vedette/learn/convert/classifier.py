"""What a library's reader returns, and how it names inputs and refuses a model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from vedette.errors import VedetteError
from vedette.graph import Array, Graph, Input
from vedette.learn.convert.ensemble import Ensemble
from vedette.sources.labels import plain_text

NOT_FITTED = "it is not fitted"
NOT_A_CLASSIFIER = "it is not a classifier"
SEVERAL_TARGETS = "it predicts several targets at once"


@dataclass(frozen=True, eq=False)
class Classifier:
    model: Ensemble | Graph  # trees stay open, so that a scaler can move their thresholds
    inputs: tuple[Input, ...]
    labels: Array


def library_of(fitted: Any) -> str:
    """A user's subclass belongs to no library: it may predict in another way."""
    return type(fitted).__module__.partition(".")[0]


def refuse(fitted: Any, cause: str) -> NoReturn:
    raise VedetteError(f"cannot convert this {type(fitted).__name__}: {cause}")


def name_inputs(
    width: int, names: Iterable[str] | None, categories: Mapping[int, Iterable[object]]
) -> tuple[Input, ...]:
    """`categories` lists a column's values in the order of the library's codes."""
    texts = [f"x{column}" for column in range(width)] if names is None else map(str, names)
    return tuple(
        Input(name, _vocabulary(name, categories[column]) if column in categories else None)
        for column, name in enumerate(texts)
    )


def _vocabulary(name: str, categories: Iterable[object]) -> tuple[str, ...]:
    spellings: dict[str, object] = {}
    for category in categories:
        text = plain_text(str(category)).casefold()
        if not text:
            raise VedetteError(
                f"cannot convert column {name!r}: a table cannot tell its empty category from a "
                "missing value; rename it, and fit again"
            )
        if text in spellings:
            raise VedetteError(
                f"cannot convert column {name!r}: Vedette reads its categories "
                f"'{spellings[text]}' and '{category}' as one; merge or rename them, and fit again"
            )
        spellings[text] = category
    return tuple(spellings)
