"""Each paper as a recipe: the product's own parts, put together as the paper says."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from vedette.errors import UsageError, needs_extra
from vedette.papers.sections import Section

__all__ = ["PAPERS", "Section", "reproduce"]

AUTOMOTIVE = "automotive"
PAPERS = ("kd-ids", "liteshield", AUTOMOTIVE, "fedtranskd")


def reproduce(
    paper: str,
    folder: Path | None,
    epochs: int | None,
    seed: int,
    *,
    quick: bool = False,
    watts: float | None = None,
) -> Iterator[Section]:
    if paper not in PAPERS:
        raise UsageError(f"no paper {paper!r}; there are {', '.join(PAPERS)}")
    if watts is not None and not 0 < watts < float("inf"):
        raise UsageError("--watts must be a number above 0")
    with needs_extra("train"):
        recipe = import_module(f"{__name__}.{paper.replace('-', '_')}")
    if paper == AUTOMOTIVE:
        return recipe.reproduce(folder, epochs, seed, quick=quick, watts=watts)
    if quick or watts:
        raise UsageError(f"--quick and --watts go only with {AUTOMOTIVE}")
    if folder is None:
        raise UsageError(f"{paper} needs --data, a folder with the paper's data sets")
    return recipe.reproduce(folder, epochs, seed)
