"""Input encoding for models that need comparable scales. It is made of graph operations, and
training runs those same operations, so features cannot differ between training and detection."""

from dataclasses import dataclass, replace

import numpy as np

from vedette.graph import INPUT, Array, Graph, GraphBuilder, evaluate, ops, pipeline
from vedette.graph.ops.encode import FIRST_CATEGORY_ROW
from vedette.sources import Dataset

_LARGEST = 1e30
_SMALLEST_UNIT = 1e-30
_ROWS_FOR_QUANTILES = 50_000
_ROWS_AT_ONCE = 1 << 15
# A column whose largest value is this far above its usual one gets a logarithmic scale.
_HEAVY_TAIL = 8
# A value that is nearly always the same would otherwise stand hundreds of deviations away.
_MAX_DEVIATIONS_IN_RANGE = 8
_COMMON_GAPS, _DEVIATIONS_BY_CHANCE = 0.01, 4


def in_blocks(graph: Graph, features: Array) -> Array:
    """The graph's first output, without compiling it, and in bounded memory."""
    blocks = np.split(features, range(_ROWS_AT_ONCE, len(features), _ROWS_AT_ONCE))
    return np.concatenate([evaluate(graph, block)[0] for block in blocks])


@dataclass(frozen=True, eq=False)
class Encoding:
    width: int
    steps: tuple[ops.Op, ...]  # from the raw inputs to the numeric values
    mean: Array
    deviation: Array
    categories: ops.Lookup | None  # with an empty table

    @property
    def numeric_width(self) -> int:
        return len(self.mean)

    @property
    def one_hot_width(self) -> int:
        return len(self.categories.table) if self.categories else 0

    def values(self, features: Array) -> Array:
        return in_blocks(pipeline(self.width, *self.steps), features)

    def standardized(self, features: Array) -> Array:
        return (self.values(features) - self.mean) / self.deviation

    def hot_columns(self, features: Array) -> Array:
        """For each category column, which of the one-hot columns is set."""
        if self.categories is None:
            return np.empty((len(features), 0), np.int64)
        return self.categories.rows(features)

    def with_one_hot(self, features: Array) -> Array:
        one_hot = np.zeros((len(features), self.one_hot_width), np.float32)
        np.put_along_axis(one_hot, self.hot_columns(features), 1, axis=1)
        return np.hstack([self.standardized(features), one_hot])

    def add_values(self, builder: GraphBuilder) -> int:
        return builder.chain(INPUT, *self.steps)

    def add_lookup(
        self, builder: GraphBuilder, table: Array, kind: type[ops.Lookup] = ops.Lookup
    ) -> list[int]:
        """The product of the one-hot columns with `table`, if there are any."""
        if self.categories is None:
            return []
        return [builder.add(kind(self.categories.columns, self.categories.sizes, table), INPUT)]


def _parts(data: Dataset) -> tuple[list[int], ops.Lookup | None]:
    sizes = {i: len(e.vocabulary) for i, e in enumerate(data.inputs) if e.vocabulary is not None}
    rows = sum(sizes.values()) + FIRST_CATEGORY_ROW * len(sizes)
    lookup = ops.Lookup(np.array(list(sizes)), np.array(list(sizes.values())), np.zeros((rows, 1)))
    # With no numeric column, the first category's index stands in, so that layers have an input.
    return [i for i in range(len(data.inputs)) if i not in sizes] or [0], lookup if sizes else None


def _finite(column: Array) -> Array:
    values = column[np.abs(column) < _LARGEST].astype(np.float64)
    return values if len(values) else np.zeros(1)


def _fall_at_random(gaps: Array, labels: Array) -> bool:
    """Whether gaps are common, and in every class as common as chance would have it."""
    share, sizes = gaps.mean(), np.bincount(labels)
    off = np.abs(np.bincount(labels, gaps) - share * sizes)
    is_even = (off <= _DEVIATIONS_BY_CHANCE * np.sqrt(sizes * share * (1 - share))).all()
    return bool(is_even and share >= _COMMON_GAPS and np.count_nonzero(sizes) > 1)


def log_encoding(data: Dataset, *, open_ended: bool = False, relative: bool = False) -> Encoding:
    """Counts and sizes get a logarithmic scale in their own unit, and rates a linear one.

    Values are limited to the range seen, unless `open_ended`: a novelty detector looks beyond it.
    With `relative`, every column but rates is logarithmic, however little it varies in `data`.
    """
    numeric, categories = _parts(data)
    fill, low, high, origin, gain = np.empty((5, len(numeric)))
    for i, column in enumerate(numeric):
        raw = data.features[:, column]
        values = _finite(raw)
        low[i], high[i] = values.min(), values.max()
        sample = values[:: len(values) // _ROWS_FOR_QUANTILES + 1]
        is_far_from_zero = high[i] - low[i] < min(abs(low[i]), abs(high[i]))
        origin[i] = low[i] if is_far_from_zero and not relative else 0
        sizes = np.abs(sample - origin[i])
        reach = max(abs(low[i] - origin[i]), abs(high[i] - origin[i])) or abs(low[i]) or 1
        small, usual = np.quantile(sizes[sizes > 0], [0.1, 0.5]) if sizes.any() else (reach, reach)
        is_rate = reach == 1
        is_heavy = relative or reach > _HEAVY_TAIL * usual
        knee = small / _HEAVY_TAIL if relative else small  # below it, the scale is linear
        unit = knee if is_heavy and not is_rate else reach
        gain[i] = 1 / max(unit, reach / 2**40, _SMALLEST_UNIT)
        # If gaps may mean something, a gap gets a value of its own, just below the others.
        gaps = np.isnan(raw)
        has_gaps = gaps.any() and (open_ended or not _fall_at_random(gaps, data.labels))
        fill[i] = low[i] - 1 / gain[i] if has_gaps else np.median(sample)
        low[i] = min(low[i], fill[i])
    if open_ended:
        high = np.minimum(_LARGEST, _LARGEST / gain)
        low = -high
    steps = (
        ops.Take(np.array(numeric)),
        ops.Clamp(fill, low, high),
        ops.Affine(origin, gain),
        ops.SignedLog(),
    )
    encoding = Encoding(len(data.inputs), steps, low, high, categories)
    values = encoding.values(np.nan_to_num(data.features, nan=np.nan, posinf=np.nan, neginf=np.nan))
    spread = np.ptp(values, axis=0) / _MAX_DEVIATIONS_IN_RANGE
    deviation = np.maximum(values.std(axis=0, dtype=np.float64), spread)
    deviation[deviation == 0] = 1 / _MAX_DEVIATIONS_IN_RANGE
    mean = values.mean(axis=0, dtype=np.float64)
    return replace(encoding, mean=mean.astype(np.float32), deviation=deviation.astype(np.float32))


def min_max_encoding(data: Dataset) -> Encoding:
    """What the papers use: each number mapped from its training range to 0..1."""
    numeric, categories = _parts(data)
    columns = [_finite(data.features[:, column]) for column in numeric]
    low, high = (np.array([end(values) for values in columns]) for end in (np.min, np.max))
    span = np.where(high - low > _SMALLEST_UNIT, high - low, 1)
    limit = np.minimum(np.abs(low) + span * 1e6, _LARGEST)
    steps = (ops.Take(np.array(numeric)), ops.Clamp(low, -limit, limit), ops.Affine(low, 1 / span))
    zeros = np.zeros(len(numeric), np.float32)
    return Encoding(len(data.inputs), steps, zeros, zeros + 1, categories)
