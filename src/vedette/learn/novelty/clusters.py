"""A few axis-aligned blobs that cover a set of rows. NumPy only, for the base install."""

from dataclasses import dataclass

import numpy as np

from vedette.graph import Array, ops
from vedette.learn.neural.layers import to_half

_ROUNDS = 15


@dataclass(frozen=True, eq=False)
class Clusters:
    distance: ops.Distance  # in each cluster's own deviations
    members: Array  # each row's cluster


def _squared_distances(points: Array, centres: Array) -> Array:
    """Less each point's own squared length, which changes no point's nearest centre."""
    return np.square(centres).sum(axis=1) - 2 * points @ centres.T


def find_clusters(
    values: Array, unit: Array, count: int, floor: float, seed: int, least_rows: int = 1
) -> Clusters:
    """k-means++ on `values / unit`. No cluster is narrower than `floor` units in any direction."""
    random, points = np.random.default_rng(seed), (values / unit).astype(np.float64)
    starts, nearest = list[Array](), np.ones(len(points))
    while len(starts) < count and nearest.any():
        starts.append(points[random.choice(len(points), p=nearest / nearest.sum())])
        gaps = np.square(points - starts[-1]).sum(axis=1)
        nearest = np.minimum(nearest, gaps) if len(starts) > 1 else gaps
    centres = np.array(starts)
    for _ in range(_ROUNDS):
        distances = _squared_distances(points, centres)
        sizes = np.bincount(distances.argmin(axis=1), minlength=len(centres))
        members = distances[:, sizes >= min(least_rows, int(sizes.max()))].argmin(axis=1)
        groups = [points[members == cluster] for cluster in range(members.max() + 1)]
        centres = np.array([group.mean(axis=0) for group in groups])
    widths = np.sqrt(np.array([group.var(axis=0) for group in groups]) + floor**2)
    return Clusters(
        ops.Distance(to_half(centres * unit).T, to_half(1 / (widths * unit)).T), members
    )
