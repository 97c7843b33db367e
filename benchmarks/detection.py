"""How well `train` detects on the public tables, beside LightGBM."""

import lzma
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from lightgbm import LGBMClassifier
from sklearn.metrics import f1_score

import vedette
from benchmarks.harness.bench import Bench
from benchmarks.harness.results import Table
from benchmarks.materials.tables import dataset, nsl_kdd

SETS = {
    "UNSW-NB15 test file": "tables/unsw-nb15/UNSW_NB15_testing-set.csv.xz",
    "Corrected CIC-IDS2017 sample": "tables/cic-ids2017-improved/improved_upto5000_per_class.*",
    "BoT-IoT partitions": "tables/bot-iot/bot_part*",
}
_HEADER = "Model", "Accuracy", "Macro-F1", "Attack or benign", "False positives", "KB"


def _line(model: str, figures: Sequence[float]) -> list[str]:
    return [model, *map(format, figures, (".2%", ".3f", ".2%", ".2%", ",.0f"), strict=True)]


def _vedette(train: Path, test: Path, **options: object) -> list[float]:
    got = (model := vedette.train(train, **options)).evaluate(test)
    rates = got.accuracy, got.macro.f1, got.binary_accuracy, got.false_positive_rate
    return [*rates, model.size_bytes / 1024]


def _lightgbm(train: Path, test: Path, train_rows: int) -> list[float]:
    data = dataset(train, test)
    (x, x_test), (y, y_test) = (np.split(a, [train_rows]) for a in (data.features, data.labels))

    def figures(l2: float) -> list[float]:
        model = LGBMClassifier(reg_lambda=l2, verbose=-1).fit(x, y)
        said = model.predict(x_test)
        flagged, is_attack = data.is_attack[said], data.is_attack[y_test]
        return [
            (said == y_test).mean(),
            f1_score(y_test, said, average="macro"),
            (flagged == is_attack).mean(),
            flagged[~is_attack].mean(),
            len(model.booster_.model_to_string()) / 1024,
        ]

    # With its default of 0, it diverges on rare classes.
    return max(figures(l2=0), figures(l2=1))


def _every_fourth_row(files: Sequence[Path]) -> Iterator[list[str]]:
    rows = pl.concat(
        pl.read_csv(lzma.decompress(file.read_bytes()), infer_schema=False) for file in files
    )
    is_test = np.arange(len(rows)) % 4 == 3
    rows.filter(~is_test).write_csv(train := Path("train.csv"))
    rows.filter(is_test).write_csv(test := Path("test.csv"))
    yield _line("LightGBM", _lightgbm(train, test, int((~is_test).sum())))
    yield _line("Default", _vedette(train, test))
    yield _line("`--max-size 12KB`", _vedette(train, test, max_size="12KB"))


def _official_split(files: Sequence[Path], seeds: int) -> Iterator[list[str]]:
    for model, ceiling in ("Default", None), ("`--max-fpr 3%`", "3%"):
        runs = np.array([_vedette(*files, max_fpr=ceiling, seed=seed) for seed in range(seeds)])
        ranges = (f"{each.min():.1%} to {each.max():.1%}" for each in (runs[:, 0], runs[:, 3]))
        yield [*_line(model, runs.mean(axis=0)), *ranges]


def run(bench: Bench) -> Iterator[Table]:
    if bench.wants("NSL-KDD") and (files := nsl_kdd(bench)):
        seeds = bench.sizes(1, 5, 5)[-1]
        header = *_HEADER, "Seeds' accuracy", "Seeds' false positives"
        title = f"NSL-KDD, official split, five classes, mean of {seeds} seeds:"
        yield Table(title, header, list(_official_split(files, seeds)))
    lines = [
        [name, *line]
        for name, pattern in bench.wanted(SETS)
        if (files := bench.public(pattern))
        for line in _every_fourth_row(files)
    ]
    if lines:
        yield Table("Every fourth row as a test row, one seed:", ("Data", *_HEADER), lines)
