"""The sites of a simulation: one for each input, or one input's rows dealt out."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vedette.federate.site_data import SiteData
from vedette.graph import Array

_MAX_NAME_LENGTH = 48


def site_inputs(paths: Sequence[Path]) -> dict[str, Path]:
    """Each input under a name of its own, which is safe in a file name."""
    stems = [path.resolve().name.partition(".")[0] for path in paths]
    if len(set(stems)) < len(stems):  # such as north/flows.csv and south/flows.csv
        stems = [path.resolve().parent.name for path in paths]
    names = [re.sub(r"[^\w-]+", "_", stem)[:_MAX_NAME_LENGTH] for stem in stems]
    if len({name.casefold() for name in names if name}) < len(names):
        names = [f"site-{number}" for number in range(1, len(paths) + 1)]
    return dict(zip(names, paths, strict=True))


def deal(whole: SiteData, shares: Array, seed: int) -> list[SiteData]:
    """`shares` has a row per class and a column per site.

    The held-out rows were chosen before, so no site trains on a copy of another's.
    """
    random, data = np.random.default_rng(seed), whole.rows
    owners, groups = np.zeros(len(data.labels), int), 2 * data.labels + whole.held_out
    for group in np.unique(groups):
        rows = random.permutation(np.flatnonzero(groups == group))
        bounds = np.cumsum(shares[group // 2] / shares[group // 2].sum())[:-1]
        owners[rows] = np.searchsorted(bounds, (np.arange(len(rows)) + random.random()) / len(rows))
    return [
        SiteData(f"site-{site + 1}", whole.source, data.rows(owners == site))
        for site in range(shares.shape[1])
    ]


def partition(whole: SiteData, sites: int, skew: float | None, seed: int) -> list[SiteData]:
    """Evenly, or each class by a Dirichlet draw, in which a lower `skew` is less even."""
    classes = len(whole.rows.classes)
    if skew is None:
        return deal(whole, np.ones((classes, sites)), seed)
    return deal(whole, np.random.default_rng(seed).dirichlet([skew] * sites, classes), seed)
