"""Each paper as a recipe: the product's own parts, put together as the paper says."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from vedette.errors import UsageError, needs_extra
from vedette.papers.protocol import Section, known_tables

__all__ = ["PAPERS", "Section", "reproduce"]

PAPERS = {"kd-ids": "kd_ids", "liteshield": "liteshield"}


def reproduce(paper: str, folder: Path, epochs: int | None, seed: int) -> Iterator[Section]:
    if paper not in PAPERS:
        raise UsageError(f"no paper {paper!r}; there are {', '.join(PAPERS)}")
    with needs_extra("train"):
        recipe = import_module(f"{__name__}.{PAPERS[paper]}")
    return recipe.reproduce(known_tables(folder), epochs, seed)
