"""Which inputs a model depends on: permutation importance."""

from dataclasses import dataclass

import numpy as np

from vedette.compiler import Kernel
from vedette.graph import Array, Detector
from vedette.sources import Dataset
from vedette.sources.thinning import thin

_MOST_ROWS = 10_000
_FEWEST_ROWS = 50
_MOST_SHUFFLES = 5


@dataclass(frozen=True)
class FeatureImportance:
    """What shuffling one input does. Both figures are means over the classes in the data."""

    name: str
    recall_lost: float
    verdicts_changed: float


@dataclass(frozen=True)
class Importance:
    rows: int
    shuffles: int
    features: tuple[FeatureImportance, ...]  # in the order of the model's inputs


def permutation_importance(
    detector: Detector, verdicts: Kernel, data: Dataset, max_scored: int
) -> Importance | None:
    """Scores about `max_scored` rows in all. None if that leaves too few for each input."""
    per_input = max_scored // len(detector.inputs)
    if per_input < _FEWEST_ROWS:
        return None
    data = thin(data, min(per_input, _MOST_ROWS))
    rows = len(data.labels)
    shuffles = int(np.clip(per_input // rows, 1, _MOST_SHUFFLES))
    # Each class counts the same, or the inputs that find rare attacks would look useless.
    shares = data.weights / np.bincount(data.labels, data.weights)[data.labels]
    shares = np.tile(shares / shares.sum() / shuffles, shuffles)
    truth, as_label = np.tile(data.labels, shuffles), _labels_of_classes(detector, data)
    features = np.asfortranarray(np.tile(data.features, (shuffles, 1)))
    random = np.random.default_rng(0)

    def predict() -> Array:
        return as_label[verdicts(features)[2][:, 0]]

    before, found = predict(), []
    for column, entry in enumerate(detector.inputs):
        values = data.features[:, column]
        features[:, column] = np.concatenate([random.permutation(values) for _ in range(shuffles)])
        after = predict()
        features[:, column] = np.tile(values, shuffles)
        lost = shares @ ((before == truth).astype(int) - (after == truth))
        found.append(FeatureImportance(entry.name, float(lost), float(shares @ (after != before))))
    return Importance(rows, shuffles, tuple(found))


def _labels_of_classes(detector: Detector, data: Dataset) -> Array:
    """The data's label for each class of the model: by name, or else as attack or benign."""
    by_name = {name: label for label, name in enumerate(data.classes)}
    by_side = {bool(side): label for label, side in enumerate(data.is_attack)}
    return np.array(
        [
            by_name.get(name, by_side.get(name not in detector.benign, -1))
            for name in detector.classes
        ]
    )
