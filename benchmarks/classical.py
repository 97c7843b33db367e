"""Times trees, forests, nearest neighbours and linear models beside their peers, on one thread.

    python benchmarks/classical.py [--data DIR] [--lleaves-python PATH] [--only TEXT] [--rows N]

Every engine gets the same fitted model and float32 NSL-KDD rows, and returns probabilities. A peer
with several settings is shown at its fastest. lleaves needs an environment with llvmlite<0.45.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import sklearn
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from stopwatch import Scorer, batch_ns, one_row_ns
from threadpoolctl import threadpool_limits

import vedette
from vedette.compiler import host
from vedette.graph import Array

Engines = Iterator[tuple[str, Scorer]]

TEXT_COLUMNS, LABEL_COLUMN = [1, 2, 3], 41
COMMON_CLASSES = 5
TOLERANCE = 1e-4
# Peers that round thresholds to float32, and ties between neighbours, change a few rows.
LEAST_AGREEMENT = 0.995
LLEAVES_BLOCKS = (12, 34, 100)
PEER_PACKAGES = {
    "ONNX Runtime": ("onnxruntime", "onnxmltools", "skl2onnx"),
    "TL2cgen": ("tl2cgen",),
}


@dataclass(frozen=True)
class Case:
    name: str
    fit: Callable[[], Any]
    rows: Array
    batch_target: int
    row_target: int | None = 3


@dataclass(frozen=True)
class Timing:
    engine: str
    batch_ns: float  # per row
    one_row_ns: float
    agreement: float


def agreement(result: Array, expected: Array) -> float:
    result = np.reshape(result, (len(expected), -1))
    return float((np.abs(result - expected[:, -result.shape[1] :]).max(axis=1) <= TOLERANCE).mean())


def time_lleaves(
    python: Path, fitted: Any, rows: Array, expected: Array, folder: Path
) -> list[Timing]:
    fitted.booster_.save_model(folder / "model.txt")
    np.save(folder / "rows.npy", rows)
    script = f"""
import json, sys, lleaves, numpy as np
sys.path.append({str(Path(__file__).parent.resolve())!r})
from stopwatch import batch_ns, one_row_ns
rows, jobs = np.load("rows.npy"), []
for trees_per_block in {LLEAVES_BLOCKS}:
    model = lleaves.Model("model.txt")
    model.compile(use_fp64=False, fblocksize=trees_per_block)
    jobs.append((lambda x, model=model: model.predict(x, n_jobs=1), rows))
results = [score(rows).tolist() for score, _ in jobs]
print(json.dumps([batch_ns(jobs), one_row_ns(jobs), results]))
"""
    figures = json.loads(subprocess.check_output([python.absolute(), "-c", script], cwd=folder))
    return [
        Timing("lleaves", batch, one_row, agreement(result, expected))
        for batch, one_row, result in zip(*figures, strict=True)
    ]


def own_library(fitted: Any) -> Engines:
    if isinstance(fitted, lightgbm.LGBMClassifier):
        yield "LightGBM", partial(fitted.booster_.predict, num_threads=1)
    else:
        yield "scikit-learn", fitted.predict_proba


def onnx_runtime(fitted: Any, rows: Array) -> Engines:
    import onnxmltools
    import onnxruntime
    import skl2onnx
    from onnxmltools.convert.common.data_types import FloatTensorType

    if isinstance(fitted, lightgbm.LGBMClassifier):
        types = [("X", FloatTensorType([None, rows.shape[1]]))]
        graphs = [onnxmltools.convert_lightgbm(fitted, initial_types=types, zipmap=False)]
    else:
        convert = partial(skl2onnx.to_onnx, fitted, rows[:1], options={"zipmap": False})
        if isinstance(fitted, KNeighborsClassifier):
            graphs = [convert(options={"zipmap": False, "optim": "cdist"})]
        else:
            graphs = [convert()]
        if isinstance(fitted, LogisticRegression):
            graphs.append(convert(black_op={"LinearClassifier", "Normalizer"}))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    for graph in graphs:
        run = onnxruntime.InferenceSession(graph.SerializeToString(), options).run
        yield "ONNX Runtime", lambda x, run=run: run(["probabilities"], {"X": x})[0]


def tl2cgen_library(fitted: Any, rows: Array, folder: Path) -> Engines:
    import tl2cgen
    import treelite

    if isinstance(fitted, lightgbm.LGBMClassifier):
        model = treelite.frontend.from_lightgbm(fitted.booster_)
    elif isinstance(fitted, RandomForestClassifier):
        model = treelite.sklearn.import_model(fitted)
    else:
        return
    branches = folder / "branches.json"
    tl2cgen.annotate_branch(model, tl2cgen.DMatrix(rows), branches, nthread=1)
    # A forest takes over a minute to build, and runs faster with quantized thresholds.
    for quantize in (1,) if isinstance(fitted, RandomForestClassifier) else (0, 1):
        library = folder / f"model{quantize}.so"
        settings = {"annotate_in": str(branches), "quantize": quantize, "parallel_comp": 4}
        tl2cgen.export_lib(model, "gcc", library, settings, nthread=1)
        predict = tl2cgen.Predictor(library, nthread=1).predict
        yield "TL2cgen", lambda x, predict=predict: predict(tl2cgen.DMatrix(x))


def is_installed(peer: str) -> bool:
    return all(map(find_spec, PEER_PACKAGES[peer]))


def compiled(fitted: Any, rows: Array) -> tuple[Scorer, float]:
    """The scorer, and the seconds from the fitted model to the first score, with no cache."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["VEDETTE_CACHE"] = cache
        start = time.perf_counter()
        score = vedette.convert(fitted).scores
        score(rows[:1])
        return score, time.perf_counter() - start


def compare(case: Case, lleaves_python: Path | None, folder: Path) -> None:
    fitted, rows = case.fit(), case.rows
    expected = fitted.predict_proba(rows)
    score, compile_s = compiled(fitted, rows)
    engines = [("Vedette", score), *own_library(fitted)]
    if is_installed("ONNX Runtime"):
        engines += onnx_runtime(fitted, rows)
    if is_installed("TL2cgen"):
        with redirect_stdout(None):  # it logs there
            engines += tl2cgen_library(fitted, rows, folder)
    jobs = [(scorer, rows) for _, scorer in engines]
    timings = [
        Timing(name, batch, one_row, agreement(scorer(rows), expected))
        for (name, scorer), batch, one_row in zip(
            engines, batch_ns(jobs), one_row_ns(jobs), strict=True
        )
    ]
    if lleaves_python and isinstance(fitted, lightgbm.LGBMClassifier):
        timings += time_lleaves(lleaves_python, fitted, rows, expected, folder)
    for timing in timings:
        if timing.agreement < LEAST_AGREEMENT:
            sys.exit(f"{case.name}: {timing.engine} agrees on only {timing.agreement:.2%} of rows")
    report(case, timings, compile_s)


def report(case: Case, timings: list[Timing], compile_s: float) -> None:
    print(f"\n## {case.name}\n\n{len(case.rows):,} rows of {case.rows.shape[1]} columns.\n")
    print("| Engine | Batch, ns a row | One row, us | Rows that agree |\n|---|--:|--:|--:|")
    for engine in dict.fromkeys(timing.engine for timing in timings):
        settings = [timing for timing in timings if timing.engine == engine]
        print(
            f"| {engine} | {min(t.batch_ns for t in settings):,.1f} "
            f"| {min(t.one_row_ns for t in settings) / 1000:,.2f} "
            f"| {min(t.agreement for t in settings):.2%} |"
        )
    ours, *peers = timings
    batch = min(peer.batch_ns for peer in peers) / ours.batch_ns
    one_row = min(peer.one_row_ns for peer in peers) / ours.one_row_ns
    row_target = f"{case.row_target}x" if case.row_target else "none"
    print(f"| Lead over the fastest peer | {batch:.1f}x | {one_row:.1f}x | |")
    print(f"| Target | {case.batch_target}x | {row_target} | |")
    print(f"\nConverted and compiled in {compile_s:.2f} s.", flush=True)


@dataclass(frozen=True)
class Split:
    coded: Array  # a category is its index
    one_hot: Array  # and standardised
    classes: Array  # the commonest labels, with the rest as one
    is_attack: Array


def read_nsl_kdd(folder: Path) -> tuple[Split, Split]:
    files = [folder / "nsl-kdd" / f"KDD{part}+.txt.xz" for part in ("Train", "Test")]
    if missing := [file for file in files if not file.is_file()]:
        sys.exit(f"{missing[0]}: no such file; give the folder that holds nsl-kdd with --data")
    parts = [pd.read_csv(file, header=None) for file in files]
    both, count = pd.concat(parts), len(parts[0])
    labels = both[LABEL_COLUMN]
    features = both.iloc[:, :LABEL_COLUMN].astype(dict.fromkeys(TEXT_COLUMNS, "category"))
    one_hot = pd.get_dummies(features).to_numpy(np.float32)
    for column in TEXT_COLUMNS:
        features[column] = features[column].cat.codes
    common = labels.value_counts().index[: COMMON_CLASSES - 1]
    arrays = (
        np.ascontiguousarray(features, np.float32),
        np.ascontiguousarray(StandardScaler().fit(one_hot[:count]).transform(one_hot)),
        common.get_indexer(labels) + 1,
        (labels != "normal").to_numpy(int),
    )
    return Split(*(a[:count] for a in arrays)), Split(*(a[count:] for a in arrays))


def boosted(**settings: Any) -> Any:
    return lightgbm.LGBMClassifier(n_jobs=1, verbose=-1, random_state=0, reg_lambda=1, **settings)


def cases(train: Split, test: Split, count: int) -> list[Case]:
    coded, one_hot = test.coded[:count], test.one_hot[:count]
    forest = RandomForestClassifier(50, random_state=0)
    linear = LogisticRegression(max_iter=30)
    return [
        Case(
            "LightGBM, 100 trees of 31 leaves, 2 classes",
            partial(boosted().fit, train.coded, train.is_attack),
            coded,
            batch_target=6,
        ),
        Case(
            "LightGBM, 500 trees of 31 leaves, 5 classes",
            partial(boosted().fit, train.coded, train.classes),
            coded,
            batch_target=6,
        ),
        Case(
            "Random forest, 50 trees of unlimited depth, 5 classes",
            partial(forest.fit, train.coded, train.classes),
            coded,
            batch_target=2,
        ),
        Case(
            "5 nearest neighbours among 10,000 points, 5 classes",
            partial(KNeighborsClassifier().fit, train.one_hot[:10_000], train.classes[:10_000]),
            one_hot[:2048],
            batch_target=2,
            row_target=None,
        ),
        Case(
            "Logistic regression, 2 classes",
            partial(linear.fit, train.one_hot, train.is_attack),
            one_hot,
            batch_target=2,
        ),
        Case(
            "Logistic regression, 5 classes",
            partial(linear.fit, train.one_hot, train.classes),
            one_hot,
            batch_target=2,
        ),
    ]


def compile_many_trees(train: Split) -> None:
    rows = train.coded[:20_000]
    # Flipped labels leave something to learn, so that the late trees still grow to full depth.
    labels = train.is_attack[: len(rows)] ^ (np.random.default_rng(0).random(len(rows)) < 0.2)
    model = boosted(n_estimators=1600, max_depth=7, num_leaves=128, min_child_samples=2)
    score, compile_s = compiled(model.fit(rows, labels), rows)
    np.testing.assert_allclose(score(rows[:2000]), model.predict_proba(rows[:2000]), atol=TOLERANCE)
    print(f"\n## LightGBM, 1,600 trees of depth 7\n\nConverted and compiled in {compile_s:.2f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, default=Path("../shared/data/tables"), metavar="DIR")
    parser.add_argument("--lleaves-python", type=Path, metavar="PATH")
    parser.add_argument("--only", default="", metavar="TEXT", help="cases with this in their name")
    parser.add_argument("--rows", type=int, default=sys.maxsize, metavar="N", help="batch size")
    arguments = parser.parse_args()

    print(f"# Classical models, one thread, {host().unit}")
    for peer, packages in PEER_PACKAGES.items():
        if not is_installed(peer):
            print(f"\n{peer} is absent: it needs {', '.join(packages)}.")
    if not arguments.lleaves_python:
        print("\nlleaves is absent: give its interpreter with --lleaves-python.")
    train, test = read_nsl_kdd(arguments.data)
    warnings.simplefilter("ignore")
    # Without its input checks, scikit-learn is at its fastest.
    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
    with threadpool_limits(1):
        for case in cases(train, test, arguments.rows):
            if arguments.only.lower() in case.name.lower():
                with tempfile.TemporaryDirectory() as folder:
                    compare(case, arguments.lleaves_python, Path(folder))
        if not arguments.only:
            compile_many_trees(train)


if __name__ == "__main__":
    main()
