"""The aggregators, as Flower strategies. They combine updates: changes to the shared weights."""

from collections.abc import Callable, Iterable

import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord
from flwr.serverapp.strategy import FedAvg, FedMedian, FedProx, FedTrimmedAvg, Krum

from vedette.graph import Array

AVERAGES = ("fedavg", "fedprox")  # the baselines, which are left as unguarded as Flower has them
PROXIMAL_MU = 0.1
_MOST_ITERATIONS = 100
_TOLERANCE = 1e-4
# Without a floor under the distances, an estimate that lands on a point would never leave it.
_SMOOTHING, _NEAREST = 0.01, 1e-12


def geometric_median(points: Array) -> Array:
    """The point with the least sum of distances to the rows, by Weiszfeld's algorithm.

    It starts from the median of each coordinate, which far points cannot drag away.
    """
    centre = np.median(points, axis=0)
    for _ in range(_MOST_ITERATIONS):
        distances = np.linalg.norm(points - centre, axis=1)
        pulls = 1 / np.maximum(distances, _NEAREST + _SMOOTHING * np.median(distances))
        centre, before = pulls @ points / pulls.sum(), centre
        if np.linalg.norm(centre - before) <= _TOLERANCE * np.median(distances):
            break
    return centre


class GeometricMedian(FedAvg):
    """FedTransKD-IDS, equation 1. Every site counts once, whatever number of rows it claims."""

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        records = [
            r.content.array_records[self.arrayrecord_key] for r in replies if not r.has_error()
        ]
        if not records:
            return None, None
        updates = [record.to_numpy_ndarrays() for record in records]
        points = np.stack([np.concatenate(arrays, axis=None, dtype=float) for arrays in updates])
        ends = np.cumsum([array.size for array in updates[0]])
        parts = zip(np.split(geometric_median(points), ends[:-1]), updates[0], strict=True)
        return ArrayRecord([part.reshape(like.shape) for part, like in parts]), None


# From the number of sites that replied. Krum's proof needs more than 2f + 2 sites for f bad ones.
STRATEGIES: dict[str, Callable[[int], FedAvg]] = {
    "geometric-median": lambda sites: GeometricMedian(),
    "fedavg": lambda sites: FedAvg(),
    "fedprox": lambda sites: FedProx(proximal_mu=PROXIMAL_MU),
    "median": lambda sites: FedMedian(),
    "trimmed-mean": lambda sites: FedTrimmedAvg(beta=max(0.2, 1.01 / sites) if sites > 2 else 0),
    "krum": lambda sites: Krum(num_malicious_nodes=max(0, (sites - 3) // 2)),
}
