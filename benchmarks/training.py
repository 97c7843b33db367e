"""Measures what `vedette train` gives and what it costs, as a whole process.

    python benchmarks/training.py [--data DIR] [--only nsl-kdd|budgets|large] [--seeds N]

nsl-kdd  The official split, by default and under a ceiling of 3%.
budgets  Beside LightGBM (100 rounds of 31 leaves) on the same columns. Every fourth row is a test
         row. LightGBM is shown at the better of two settings, judged on those rows.
large    Three million distinct rows, made by jittering the corrected CIC-IDS2017 sample.
"""

import argparse
import lzma
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from processes import VEDETTE, run

import vedette

CIC = "cic-ids2017-improved/improved_upto5000_per_class.csv.xz"
SETS = {
    "UNSW-NB15 test file": ["unsw-nb15/UNSW_NB15_testing-set.csv.xz"],
    "Corrected CIC-IDS2017 sample": [CIC],
    "BoT-IoT partitions": [f"bot-iot/bot_part{part}.csv.xz" for part in range(1, 6)],
}
LARGE_ROWS, COMMON_CLASS_ROWS = 3_000_000, 1_000
HEADER = (
    "| Data | Model | Accuracy | Macro-F1 | Attack or benign | False positives | KB | s | MB |\n"
    "|---|---|--:|--:|--:|--:|--:|--:|--:|"
)


def show(data: str, model: str, figures: Sequence[float]) -> None:
    formats = (".2%", ".3f", ".2%", ".2%", ",.1f", ".0f", ",.0f")
    cells = [format(figure, spec) for figure, spec in zip(figures, formats, strict=False)]
    print("|", " | ".join([data, model, *cells, *[""] * (7 - len(cells))]), "|", flush=True)


def trained(train: Path, test: Path, folder: Path, *options: object) -> list[float]:
    cost = run([*VEDETTE, "train", train, "-o", folder / "model.vdt", *options])
    model = vedette.load(folder / "model.vdt")
    got = model.evaluate(test)
    rates = got.accuracy, got.macro.f1, got.binary_accuracy, got.false_positive_rate
    return [*rates, model.size_bytes / 1024, cost.wall_s, cost.peak_bytes / 1e6]


def lightgbm_figures(train: Path, test: Path, train_rows: int) -> list[float]:
    from lightgbm import LGBMClassifier
    from sklearn.metrics import f1_score

    from vedette.sources.options import TableOptions
    from vedette.sources.tables import open_tables
    from vedette.sources.tables.dataset import load_dataset

    data = load_dataset(open_tables([train, test]), TableOptions())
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


def write_split(files: Sequence[Path], train: Path, test: Path) -> int:
    rows = pl.concat(
        pl.read_csv(lzma.decompress(file.read_bytes()), infer_schema=False) for file in files
    )
    is_test = np.arange(len(rows)) % 4 == 3
    rows.filter(~is_test).write_csv(train)
    rows.filter(is_test).write_csv(test)
    return int((~is_test).sum())


def write_large(source: Path, large: Path) -> None:
    """Rare classes are not repeated, so thinning has to keep them."""
    rows, random = pl.read_csv(source, infer_schema_length=None), np.random.default_rng(0)
    common = rows.filter(pl.len().over("Label") >= COMMON_CLASS_ROWS)
    floats = [name for name, dtype in rows.schema.items() if dtype.is_float()]
    with large.open("wb") as file:
        rows.write_csv(file)
        for _ in range(-(-(LARGE_ROWS - len(rows)) // len(common))):
            jittered = (pl.col(name) * random.lognormal(0, 0.05, len(common)) for name in floats)
            common.with_columns(jittered).write_csv(file, include_header=False, float_precision=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, default=Path("../shared/data/tables"), metavar="DIR")
    parser.add_argument("--only", choices=["nsl-kdd", "budgets", "large"])
    parser.add_argument("--seeds", type=int, default=5, metavar="N", help="for NSL-KDD")
    arguments = parser.parse_args()
    data = arguments.data

    print(HEADER)
    # A child's peak of memory starts at this process's, so other large work goes to a helper.
    helper = ProcessPoolExecutor(1, get_context("spawn"))
    with tempfile.TemporaryDirectory() as name, helper:
        folder = Path(name)
        train, test = folder / "train.csv", folder / "test.csv"
        if arguments.only in (None, "nsl-kdd"):
            pair = [data / "nsl-kdd" / f"KDD{part}+.txt.xz" for part in ("Train", "Test")]
            for options in ([], ["--max-fpr", "3%"]):
                runs, title = [], " ".join(options) or "default"
                for seed in range(arguments.seeds):
                    runs.append(trained(*pair, folder, *options, "--seed", seed))
                    show("NSL-KDD", f"{title}, seed {seed}", runs[-1])
                show("NSL-KDD", f"{title}, mean", np.mean(runs, axis=0))
        for title, files in SETS.items() if arguments.only in (None, "budgets") else ():
            rows = helper.submit(write_split, [data / file for file in files], train, test).result()
            show(title, "LightGBM", helper.submit(lightgbm_figures, train, test, rows).result())
            show(title, "default", trained(train, test, folder))
            show(title, "--max-size 12KB", trained(train, test, folder, "--max-size", "12KB"))
        if arguments.only in (None, "large"):
            helper.submit(write_split, [data / CIC], train, test).result()
            helper.submit(write_large, train, large := folder / "large.csv").result()
            show("3 M rows of 91 columns", "default", trained(large, test, folder))


if __name__ == "__main__":
    main()
