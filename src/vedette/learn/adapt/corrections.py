"""Local corrections: around rows that a model gets wrong, the right class's odds are raised.

The rows that the model was trained on are not at hand, so nothing shows how many records a wide
correction would harm. A region may therefore grow only with the number of rows that ask for it:
many rows that are alike get one roomy region, and scattered rows get a tight one each.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from vedette.graph import Array, Detector, Graph, GraphBuilder, ops
from vedette.learn import assemble
from vedette.learn.encoding import Encoding, log_encoding
from vedette.learn.novelty.clusters import find_clusters
from vedette.learn.recipe import probabilities
from vedette.learn.split import duplicate_groups
from vedette.sources import Dataset

FLOOR = 1e-12  # a probability of zero could not be multiplied
MAX_REGIONS = 128
_NARROWEST = 0.25  # in the encoding's units: doublings for counts, whole ranges for rates
_MOST_NARROWING = 16
# A region of n rows may be n to this power times as large as that of one row.
_GROWTH = 3.0
# Rows of the class that would lose its records show the harm. Each tenfold adds this to the power.
_GROWTH_FOR_WITNESSES = 2.0
# Where training had both kinds of record, a model is unsure. Where it was sure and wrong, the rows
# are more likely of a new kind. Each tenfold of its odds against them adds this.
_GROWTH_FOR_SURPRISE = 1.5
_UNSURE, _MOST_SURPRISE = 0.3, 3
# A region reaches this many times the squared distance that this share of its rows are within.
_REACH, _SHARE_WITHIN = 1.2, 0.9
_LEAST_REACH = 4.0
_OVERSHOOT = 2.0
_OTHER_CATEGORY_DISTANCE = 1e4
_ROWS_THAT_HIDE_EACH_OTHER = 3


@dataclass(frozen=True, eq=False)
class _Region:
    members: Array
    distance: ops.Distance
    table: Array  # a distance for each category
    reach: float = 0
    gains: Array | None = None


def with_corrections(base: Detector, data: Dataset, seed: int) -> Detector:
    mistakes = _Mistakes(base, data, seed)
    largest = sorted(mistakes.regions(), key=lambda region: -len(region.members))[:MAX_REGIONS]
    if not (regions := [region for region in map(mistakes.sized, largest) if region.reach]):
        return base
    card = dict(base.card)
    # The centre of a region of one row is that row.
    if min(mistakes.distinct(region.members) for region in regions) < _ROWS_THAT_HIDE_EACH_OTHER:
        card["holds_training_rows"] = True
    return replace(base, graph=_graph(base.graph, mistakes.encoding, regions), card=card)


class _Mistakes:
    """The rows that a model gets wrong, among all those given."""

    def __init__(self, base: Detector, data: Dataset, seed: int) -> None:
        self.base, self.labels, self.seed = base, data.labels, seed
        self.predicted = assemble.outcome_on(base, data).predicted
        self.is_wrong = self.predicted != data.labels
        self.witnesses = np.bincount(self.predicted[~self.is_wrong], minlength=len(data.classes))
        # The model's usual ranges stand in for its training rows, to give each column a scale.
        rows = data.features if base.usual is None else np.vstack([data.features, base.usual])
        self.encoding = log_encoding(replace(data, features=rows), open_ended=True, relative=True)
        self.values = self.encoding.values(data.features)
        self.hot = self.encoding.hot_columns(data.features)
        self.unit = np.minimum(self.encoding.deviation, 1)
        self.groups = duplicate_groups(data.features)
        self.odds = probabilities(base.graph, data.features).astype(np.float64)
        is_right_side = base.is_attack == base.is_attack[data.labels, np.newaxis]
        on_right_side = (self.odds * is_right_side).sum(axis=1)
        self.surprise = np.clip(np.log10(_UNSURE / on_right_side), 0, _MOST_SURPRISE)

    def distinct(self, rows: Array) -> int:
        return len(np.unique(self.groups[rows]))

    def regions(self) -> Iterator[_Region]:
        """Each class's mistakes, parted again and again until every part is compact."""
        for label in np.unique(self.labels[self.is_wrong]):
            pending = [np.flatnonzero(self.is_wrong & (self.labels == label))]
            while pending:
                rows, parts = pending.pop(), []
                if self._is_too_wide(rows):
                    parts = _parts(self.values[rows], self.hot[rows], self.unit, self.seed)
                if len(parts) > 1:
                    pending += [rows[part] for part in parts]
                else:
                    yield self._region_around(rows)

    def sized(self, region: _Region) -> _Region:
        """With its gain, and as much reach as does more good than harm."""
        label, members = self.labels[region.members[0]], region.members
        distances = region.distance.evaluate(self.values)[:, 0] + region.table[self.hot].sum(axis=1)
        needed = _gain_needed(self.base, self.odds, label)
        gain = min(_OVERSHOOT * needed[members].max(), 1e30)
        harmed = ~self.is_wrong & (self.labels != label) & (needed < gain)
        reach = _best_reach(distances[members], distances[harmed])
        return replace(region, reach=reach, gains=np.eye(len(self.base.classes))[label] * gain)

    def _is_too_wide(self, rows: Array) -> bool:
        spread = self.values[rows].std(axis=0) / self.unit
        categories = [len(np.unique(column)) for column in self.hot[rows].T]
        log_volume = np.log(categories).sum() + np.log(np.hypot(1, spread / _NARROWEST)).sum()
        witnesses = self.witnesses[self.predicted[rows]].min()
        growth = _GROWTH + _GROWTH_FOR_WITNESSES * np.log10(1 + witnesses)
        growth += _GROWTH_FOR_SURPRISE * np.median(self.surprise[rows])
        return bool(log_volume > growth * np.log(self.distinct(rows)) + 0.1)

    def _region_around(self, rows: Array) -> _Region:
        table = np.full(self.encoding.one_hot_width, _OTHER_CATEGORY_DISTANCE)
        table[self.hot[rows]] = 0
        # The more rows agree on a value, the more surely it is what marks them out.
        narrowest = _NARROWEST / min(self.distinct(rows), _MOST_NARROWING)
        cluster = find_clusters(self.values[rows], self.unit, 1, narrowest, self.seed)
        return _Region(rows, cluster.distance, table)


def _parts(values: Array, hot: Array, unit: Array, seed: int) -> list[Array]:
    """By category where the rows differ in one, and otherwise by their numbers."""
    sides = np.unique(hot, axis=0, return_inverse=True)[1]
    if not sides.any():
        sides = find_clusters(values, unit, 2, _NARROWEST, seed).members
    return [np.flatnonzero(sides == side) for side in np.unique(sides)]


def _gain_needed(detector: Detector, odds: Array, label: int) -> Array:
    """What each row's probability of `label` must be multiplied by, for that to be its verdict."""
    own, others = odds[:, label], np.delete(odds, label, axis=1)
    same_side = np.delete(detector.is_attack == detector.is_attack[label], label)
    threshold = np.clip(detector.threshold or 0.5, FLOOR, 1 - 1e-6)
    side_odds = (threshold / (1 - threshold)) ** (1 if detector.is_attack[label] else -1)
    across = others[:, ~same_side].sum(axis=1) * side_odds
    return np.maximum(others.max(axis=1), across) / own


def _best_reach(helped: Array, harmed: Array) -> float:
    """As far as wanted, unless a shorter reach puts more rows right than wrong. 0 if none does."""
    wanted = _REACH * np.quantile(helped, _SHARE_WITHIN, method="higher") + _LEAST_REACH
    harmed = np.sort(harmed[harmed < wanted])
    reaches = np.append(harmed, wanted)
    profit = np.searchsorted(np.sort(helped), reaches) - np.arange(len(reaches))
    return float(reaches[profit.argmax()]) if profit.max() > 0 else 0


def _graph(base: Graph, encoding: Encoding, regions: list[_Region]) -> Graph:
    """Each factor rises from 1 at its region's edge to the full gain a unit inside it."""
    builder, count = GraphBuilder.extending(base), len(regions)
    distance = ops.Distance(
        np.hstack([region.distance.centres for region in regions]),
        np.hstack([region.distance.scales for region in regions]),
    )
    reaches, gains = np.array([r.reach for r in regions]), np.array([r.gains for r in regions])
    zeros, ones = np.zeros(count), np.ones(count)
    outside = builder.add(distance, encoding.add_values(builder))
    if encoding.categories:
        # Stored as bytes, and mostly zeros: 1 where a region allows the category.
        allowed = np.column_stack([region.table == 0 for region in regions])
        (matches,) = encoding.add_lookup(builder, allowed)
        lacking = ops.Affine(
            ones * len(encoding.categories.columns), -ones * _OTHER_CATEGORY_DISTANCE
        )
        outside = builder.add(
            ops.Dense(np.eye(count), zeros), outside, builder.add(lacking, matches)
        )
    factors = builder.chain(
        outside,
        ops.Affine(reaches, -ones),
        ops.Clamp(zeros, zeros, ones),
        ops.Dense(gains, np.ones(gains.shape[1])),
    )
    product = builder.add(ops.Multiply(), base.outputs[0], factors)
    return builder.build(builder.add(ops.Normalize(), product))
