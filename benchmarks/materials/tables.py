"""A generated table that is like none of the public ones, NSL-KDD, and models of both."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import vedette
from benchmarks.harness.bench import Bench, yardstick
from benchmarks.harness.timing import Turn, python
from vedette.graph import Array
from vedette.learn.encoding import Encoding, log_encoding
from vedette.sources import Dataset
from vedette.sources.options import TableOptions
from vedette.sources.tables import open_tables
from vedette.sources.tables.dataset import load_dataset

CLASSES = {"benign": 0.62, "probe": 0.15, "flood": 0.12, "worm": 0.07, "bot": 0.035, "leak": 0.005}
CATEGORIES = {"medium": 4, "vendor": 11, "role": 37}
FILE_ROWS = 1_000, 100_000, 1_000_000
_NUMBERS, _TRAINING_ROWS, _TEST_ROWS, _MODES = 24, 30_000, 10_000, 3


def generated(seed: int, rows: int, numbers: int = _NUMBERS) -> pl.DataFrame:
    """Each class is a few overlapping clusters, which the seed fixes; each count of rows is another
    draw. Unlike flow tables it has few zeros and no copies, which is the hard case for Vedette."""
    world, draw = np.random.default_rng(seed), np.random.default_rng([seed, rows])
    label = draw.choice(len(CLASSES), rows, p=list(CLASSES.values()))
    cluster = label * _MODES + draw.integers(_MODES, size=rows)
    common, columns = draw.normal(size=rows), {}

    def measured() -> Array:
        centres = world.normal(0, 0.8, len(CLASSES) * _MODES)
        return centres[cluster] + world.uniform(-1, 1) * common + draw.normal(size=rows)

    for name, count in CATEGORIES.items():
        words = pl.Series([f"{name}-{number}" for number in range(count)])
        columns[name] = words.gather((measured() * count / 6).astype(int) % count)
    forms = {
        "count": lambda values: np.exp(values + world.uniform(0, 6)).astype(int),
        "share": lambda values: (1 / (1 + np.exp(-values))).round(3),
        "level": lambda values: np.where(draw.random(rows) < 0.002, np.nan, values.round(4)),
    }
    for number in range(numbers // len(forms)):
        columns |= {f"{name}_{number}": form(measured()) for name, form in forms.items()}
    return pl.DataFrame(columns, nan_to_null=True).with_columns(
        label=pl.Series(list(CLASSES)).gather(label)
    )


def csv_file(bench: Bench, rows: int) -> Path:
    return bench.kept(f"table-{rows}.csv", lambda path: generated(bench.seed, rows).write_csv(path))


def polars_reads(path: Path, how: str = "csv", options: str = "") -> list[tuple[str, Turn]]:
    code = f"import polars; polars.read_{how}(argv[1], {options})"
    return yardstick("Polars reads it", python(code, path))


def trained(bench: Bench, name: str, data: Path | None = None, **options: Any) -> Path:
    data = data or csv_file(bench, _TRAINING_ROWS)
    return bench.kept(f"{name}.vdt", lambda path: vedette.train(data, **options).save(path))


def usual_model(bench: Bench) -> Path:
    return trained(bench, "boosted", family="boosted", max_size="64KB")


def nsl_kdd(bench: Bench) -> list[Path]:
    """The training and test files, or none."""
    return bench.public("tables/nsl-kdd/KDDT*+.txt.xz")[::-1]


def dataset(*paths: Path, **options: Any) -> Dataset:
    return load_dataset(open_tables(paths), TableOptions(**options))


@dataclass(frozen=True)
class Split:
    """For other libraries to learn from. Each array comes as training rows and test rows."""

    name: str
    data: Dataset
    encoding: Encoding
    raw: tuple[Array, Array]  # a category is its index, and nothing is missing

    @property
    def encoded(self) -> list[Array]:
        """Scaled and one-hot."""
        return [np.ascontiguousarray(self.encoding.with_one_hot(x), np.float32) for x in self.raw]

    @property
    def whole(self) -> list[Array]:
        """Whole numbers below 2**15, so that emlearn's int16 forms can take the same rows."""
        hundredths = np.where(self.raw[0].max(axis=0) <= 1, 100, 1)
        return [np.rint(x * hundredths).clip(0, 2**15 - 1).astype(np.float32) for x in self.raw]

    def fit(
        self, bench: Bench, work: str, estimator: Any, rows: Array, binary: bool = False
    ) -> Any:
        labels = self.data.labels[: len(rows)]
        labels = self.data.is_attack[labels].astype(int) if binary else labels
        return bench.remembered(work, lambda: estimator.fit(rows, labels))


def splits(bench: Bench) -> Iterator[Split]:
    files = {"generated": [csv_file(bench, rows) for rows in (_TRAINING_ROWS, _TEST_ROWS)]}
    for name, pair in (files | {"NSL-KDD": nsl_kdd(bench)}).items():
        if pair:
            # That column never varies, so training leaves it out; the paper's networks have it.
            keep = () if name in files else ("num_outbound_cmds",)
            data, test = (dataset(path, keep=keep) for path in pair)
            raw = data.features, test.features_for(data.inputs)
            raw = tuple(np.ascontiguousarray(np.nan_to_num(rows)) for rows in raw)
            yield Split(name, data, log_encoding(data), raw)
