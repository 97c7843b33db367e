"""Converted trees, forests, neighbours and linear models beside their peers, on one thread.

Every engine gets the same fitted model and float32 rows, and returns probabilities.
"""

import json
import os
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import sklearn
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

import vedette
from benchmarks.harness.bench import Bench, require_agreement
from benchmarks.harness.results import GOAL, Row
from benchmarks.harness.timing import Cost, Turn, calling, scoring
from benchmarks.materials.engines import ORT, Scorer, onnx_runtime
from benchmarks.materials.tables import splits
from vedette.graph import Array

# A peer's name, its probabilities, and its turn for a number of rows in a call.
Peer = tuple[str, Array, Callable[[int], Turn]]

# Peers that round thresholds to float32, and ties between neighbours, change a few rows.
_LEAST_AGREEMENT = 0.995
_LLEAVES_BLOCKS = 12, 34, 100


@dataclass(frozen=True)
class Case:
    estimator: Any
    form: str
    binary: bool = False
    points: int | None = None
    batches: tuple[int, int] = 10_000, 100_000
    batch_lead: int = GOAL
    row_lead: int = 3


_BOOSTED = LGBMClassifier(n_jobs=1, verbose=-1, random_state=0, reg_lambda=1)
_LINEAR = LogisticRegression(max_iter=30)
CASES = {
    "LightGBM, 100 rounds, 2 classes": Case(_BOOSTED, "raw", binary=True, batch_lead=6),
    "LightGBM, 100 rounds, all classes": Case(
        _BOOSTED, "raw", batches=(2_000, 20_000), batch_lead=6
    ),
    "Forest, 50 trees of up to 1,000 leaves": Case(
        RandomForestClassifier(50, max_leaf_nodes=1000, random_state=0),
        "raw",
        batches=(5_000, 50_000),
    ),
    "5 neighbours among 10,000": Case(
        KNeighborsClassifier(), "encoded", points=10_000, batches=(200, 2_000), row_lead=GOAL
    ),
    "Logistic, 2 classes": Case(_LINEAR, "encoded", binary=True),
    "Logistic, all classes": Case(_LINEAR, "encoded"),
}


def _onnx_graphs(fitted: Any, rows: Array) -> list[Any]:
    import onnxmltools
    import skl2onnx
    from onnxmltools.convert.common.data_types import FloatTensorType

    if isinstance(fitted, LGBMClassifier):
        types = [("X", FloatTensorType([None, rows.shape[1]]))]
        return [onnxmltools.convert_lightgbm(fitted, initial_types=types, zipmap=False)]
    convert = partial(skl2onnx.to_onnx, fitted, rows[:1], options={"zipmap": False})
    if isinstance(fitted, KNeighborsClassifier):
        return [convert(options={"zipmap": False, "optim": "cdist"})]
    if isinstance(fitted, LogisticRegression):
        return [convert(), convert(black_op={"LinearClassifier", "Normalizer"})]
    return [convert()]


def _tl2cgen(bench: Bench, work: str, fitted: Any, rows: Array, quantize: int) -> Scorer:
    import tl2cgen
    import treelite

    def build(library: Path) -> None:
        if isinstance(fitted, LGBMClassifier):
            model = treelite.frontend.from_lightgbm(fitted.booster_)
        else:
            model = treelite.sklearn.import_model(fitted)
        tl2cgen.annotate_branch(model, tl2cgen.DMatrix(rows), "branches.json", nthread=1)
        settings = {"annotate_in": "branches.json", "quantize": quantize, "parallel_comp": 8}
        tl2cgen.export_lib(model, "gcc", library, settings, nthread=1)

    predict = tl2cgen.Predictor(bench.kept(f"{work}-{quantize}.so", build), nthread=1).predict
    return lambda rows: predict(tl2cgen.DMatrix(rows))


def _lleaves(bench: Bench, work: str, fitted: Any, rows: Array, trees_per_block: int) -> Peer:
    trees = bench.kept(f"{work}.txt", fitted.booster_.save_model)
    np.save("rows.npy", rows)
    words = [
        bench.lleaves,
        "-m",
        "benchmarks.materials.lleaves_server",
        trees,
        str(trees_per_block),
    ]
    server = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    if not server.stdout.readline():
        raise RuntimeError(f"{bench.lleaves} could not run lleaves")

    def turn(count: int) -> Cost:
        print(count, file=server.stdin, flush=True)
        return Cost(*json.loads(server.stdout.readline()))

    return "lleaves", np.load("scores.npy"), lambda count: partial(turn, count)


def _peers(bench: Bench, work: str, fitted: Any, rows: Array) -> Iterator[Peer]:
    def here(name: str, score: Scorer) -> Peer:
        return name, score(rows), partial(scoring, score, rows)

    if is_boosted := isinstance(fitted, LGBMClassifier):
        yield here("LightGBM", partial(fitted.booster_.predict, num_threads=1))
    else:
        yield here("scikit-learn", fitted.predict_proba)
    if bench.has(ORT, modules="onnxmltools skl2onnx"):
        graphs = bench.remembered(f"{work}.onnx", lambda: _onnx_graphs(fitted, rows))
        yield from (here(ORT, onnx_runtime(graph)) for graph in graphs)
    has_trees = is_boosted or isinstance(fitted, RandomForestClassifier)
    if has_trees and bench.has("TL2cgen", modules="tl2cgen", programs="gcc"):
        # A forest takes over a minute to build, and runs faster with quantized thresholds.
        for quantize in (0, 1) if is_boosted else (1,):
            yield here("TL2cgen", _tl2cgen(bench, work, fitted, rows, quantize))
    if is_boosted and bench.needs("lleaves", bench.lleaves, "--lleaves"):
        yield from (_lleaves(bench, work, fitted, rows, block) for block in _LLEAVES_BLOCKS)


def _compare(bench: Bench, work: str, case: Case, fitted: Any, rows: Array) -> Iterator[Row]:
    def from_cold(fitted: Any) -> None:
        with (
            tempfile.TemporaryDirectory() as empty,
            mock.patch.dict(os.environ, VEDETTE_CACHE=empty),
        ):
            vedette.convert(fitted).scores(rows[:1])

    score, peers = vedette.convert(fitted).scores, list(_peers(bench, work, fitted, rows))
    expected = fitted.predict_proba(rows)
    for name, scores, *_ in [("Vedette", score(rows)), *peers]:
        require_agreement(f"{name}, on {work},", scores, expected, _LEAST_AGREEMENT)
    for count in bench.sizes(1, *case.batches):
        turns = [(name, turn(count)) for name, _, turn in peers]
        lead = case.batch_lead if count > 1 else case.row_lead
        ours = scoring(score, rows, count)
        yield bench.contest(work, "`scores`", (count, "rows"), ours, turns, least_lead=lead)
    if isinstance(fitted, LGBMClassifier) and not case.binary:
        yield bench.contest(
            work, "`convert`, and compile", (0, ""), calling(from_cold, fitted), at_most=1
        )


def run(bench: Bench) -> Iterator[Row]:
    warnings.simplefilter("ignore")
    # Without its input checks, scikit-learn is at its fastest.
    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
    threadpool_limits(1)
    for split in splits(bench):
        for work, case in bench.wanted(CASES, split.name):
            learnt, rows = getattr(split, case.form)
            fitted = split.fit(bench, work, case.estimator, learnt[: case.points], case.binary)
            yield from _compare(bench, work, case, fitted, rows[: case.batches[1]])
