"""LiteShield's feature selection: mutual information, then recursive elimination."""

import math
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import RFE, RFECV
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import PredefinedSplit

from vedette.graph import Array
from vedette.learn.parallel import stop_if_cancelled
from vedette.learn.split import duplicate_groups
from vedette.sources import Dataset
from vedette.sources.thinning import thin

_MAX_ROWS = 12_000
_BINS = 32
_FOLDS = 3
_KEPT_BY_INFORMATION = 32
_ELIMINATION_STEPS = 8
# Fewer features are worth this much cross-validated accuracy.
_TOLERANCE = 0.002


def _importances(forest: Any) -> Array:
    """Asked for between fits, which gives Ctrl-C a place to stop the elimination."""
    stop_if_cancelled()
    return forest.feature_importances_


def select_features(data: Dataset, count: int, seed: int) -> list[int]:
    """The columns to keep: `count` of them, or with 0, the fewest that score near the best."""
    width = len(data.inputs)
    if count >= width or width == 1:
        return list(range(width))
    sample = thin(data, _MAX_ROWS, seed)
    # Ranks keep what trees and mutual information use, and are finite.
    ranks = np.column_stack([np.unique(c, return_inverse=True)[1] for c in sample.features.T])
    information = np.array(
        [mutual_info_score(sample.labels, c * _BINS // (c.max() + 1)) for c in ranks.T]
    )
    shortlist = np.argsort(-information, kind="stable")[: max(_KEPT_BY_INFORMATION, 3 * count // 2)]
    ranks, step = ranks[:, shortlist], math.ceil(len(shortlist) / _ELIMINATION_STEPS)

    forest = RandomForestClassifier(16, max_depth=16, random_state=seed, n_jobs=-1)
    groups = np.unique(duplicate_groups(sample.features), return_inverse=True)[1]
    settings = {"step": step, "importance_getter": _importances}
    folds = PredefinedSplit(groups % _FOLDS)
    search = RFECV(forest, min_features_to_select=count or 1, cv=folds, **settings)
    results = search.fit(ranks, sample.labels).cv_results_
    good = results["mean_test_score"] >= results["mean_test_score"].max() - _TOLERANCE
    wanted = count or int(results["n_features"][good].min())
    kept = RFE(forest, n_features_to_select=wanted, **settings).fit(ranks, sample.labels).support_
    return sorted(shortlist[kept].tolist())
