"""The kinds of input. Each has a module here that joins its source, its learning and its incidents.

A kind comes from the content. Where that could be read two ways, as a Zeek log can, the model says.
"""

import importlib
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from vedette.errors import UsageError, VedetteError
from vedette.graph import Detector, file
from vedette.kinds.content import (
    AVTP,
    CAPTURE,
    DESCRIPTIONS,
    NETWORK,
    TABLE,
    UAV,
    is_automotive,
    kinds_of,
)
from vedette.sources.reading import Reading

if TYPE_CHECKING:
    import polars as pl

    from vedette.detect import Incident
    from vedette.detect.verdicts import Verdicts
    from vedette.detect.watch import Watch
    from vedette.learn.results import Training
    from vedette.learn.task import Task

__all__ = [
    "AVTP",
    "NETWORK",
    "TABLE",
    "UAV",
    "Kind",
    "built_in",
    "choose",
    "model_path",
    "module",
    "named",
]
_BUILT_IN = "builtin:"


class Kind(Protocol):
    def features(self, reading: Reading) -> Iterator[pl.DataFrame]:
        """A row per record: where and when it was seen, then its features."""

    def verdicts(self, reading: Reading, detector: Detector) -> Iterator[Verdicts]:
        """On the same records, in the same order."""

    def incidents(self, reading: Reading, watch: Watch) -> Iterator[Incident]:
        """Each as it is first seen, then sparse updates, then once with `ended` set."""

    def train(self, reading: Reading, task: Task) -> Training: ...


def module(kind: str) -> Kind:
    return cast(Kind, importlib.import_module(f"{__name__}.{kind}"))


def named(kind: str) -> str:
    if kind not in DESCRIPTIONS:
        raise UsageError(f"--source is one of {', '.join(DESCRIPTIONS)}, not {kind!r}")
    return kind


def choose(reading: Reading, wanted: str | None = None, *, liked: str | None = None) -> str:
    """The kind of all the inputs: `wanted` if a model needs it, else the likeliest.

    Only network traffic, which may be read in other ways as well, gives way to what is `liked`.
    """
    inputs = kinds_of(reading, wanted)
    first, possible = inputs[0]
    for name, kinds in inputs:
        if wanted and wanted not in kinds:
            raise VedetteError(
                f"{name}: is {DESCRIPTIONS[kinds[0]]}, and {DESCRIPTIONS[wanted]} is needed"
            )
        if not (shared := tuple(kind for kind in possible if kind in kinds)):
            raise VedetteError(
                f"{name}: is {DESCRIPTIONS[kinds[0]]}, and {first} is {DESCRIPTIONS[possible[0]]}; "
                "name one kind of input at a time"
            )
        possible = shared
    if wanted:
        return wanted
    if liked and liked in possible and possible[0] == NETWORK:
        return liked
    return AVTP if possible == CAPTURE and is_automotive(reading) else possible[0]


def built_in(kind: str, reading: Reading | None = None) -> Detector:
    if kind == TABLE:
        from vedette.sources.tables import open_tables

        name = open_tables(reading)[0].name  # this has the better message for what is no table
        raise UsageError(f"{name}: is a table, which needs a model; name one with -m")
    return file.load(model_path(_BUILT_IN + kind))


def model_path(name: str | PathLike[str]) -> Path:
    files = {_BUILT_IN + kind: f"{kind}.vdt" for kind in (NETWORK, AVTP, UAV)}
    if str(name) in files:
        return Path(__file__).parents[1] / "builtin" / files[str(name)]
    if str(name).startswith(_BUILT_IN) and not Path(name).exists():
        raise VedetteError(f"{name}: no such model; there are {', '.join(files)}")
    return Path(name)
