"""The same fitted models as C from Vedette, emlearn and m2cgen, behind one entry."""

import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

import vedette
from benchmarks.harness.bench import VEDETTE, Bench
from benchmarks.materials.engines import ENTRY, Sources, c_sources
from benchmarks.materials.tables import splits
from vedette.graph import Array

_TRAINING_ROWS, _TEST_ROWS = 30_000, 10_000


@dataclass(frozen=True)
class Export:
    exporter: str
    sources: Sources
    rows: Array
    flags: list[str] = field(default_factory=list)
    is_same_model: bool = True


@dataclass(frozen=True)
class Field:
    work: str
    model: vedette.Model
    exports: list[Export]  # Vedette's first
    expected: Array


def _behind_entry(code: str, body: str) -> Sources:
    """A peer need give only the class. Vedette also gives probabilities and a score."""
    return {"model.c": f"{code}\n{ENTRY}\n{{\n{body}\n}}\n".encode()}


def _by_emlearn(fitted: Any, rows: Array) -> Iterator[Export]:
    import emlearn

    def export(name: str, given: Array, is_same_model: bool, **settings: Any) -> Export:
        code = emlearn.convert(fitted, **settings).save(name="peer")
        sources = _behind_entry(code, f"return peer_predict((const void *)input, {rows.shape[1]});")
        return Export(name, sources, given, [f"-I{emlearn.includedir}"], is_same_model)

    if isinstance(fitted, MLPClassifier):
        yield export("emlearn", rows, True)
        return
    yield export("emlearn", rows, True, dtype="float", leaf_bits=8)
    # It takes them as they lie, so the conversion is not counted.
    shorts = np.hstack([rows, 0 * rows]).astype(np.int16).view(np.float32)
    yield export("emlearn's vote", shorts, False)


def _by_m2cgen(fitted: Any, rows: Array) -> Iterator[Export]:
    import m2cgen

    sys.setrecursionlimit(10_000)
    width, classes = rows.shape[1], len(fitted.classes_)
    body = f"""double wide[{width}], out[{classes}];
        int best = 0;
        for (int i = 0; i < {width}; i++) wide[i] = input[i];
        judge(wide, out);
        for (int i = 1; i < {classes}; i++) if (out[i] > out[best]) best = i;
        return best;"""
    code = m2cgen.export_to_c(fitted, function_name="judge")
    yield Export("m2cgen", _behind_entry(code, body), rows)


_EXPORTERS = {"emlearn": _by_emlearn, "m2cgen": _by_m2cgen}


def fields(bench: Bench, *exporters: str) -> Iterator[Field]:
    """For each model that one of those exporters can write."""

    def forest(trees: int) -> Any:
        return RandomForestClassifier(trees, max_depth=10, random_state=0)

    warnings.simplefilter("ignore")
    boosted = LGBMClassifier(n_estimators=20, reg_lambda=1, n_jobs=1, verbose=-1)
    network = MLPClassifier((32, 16), max_iter=5, random_state=0)
    # m2cgen has no networks, and its code for the larger forest takes minutes to build.
    models = {
        "Network, 32-16": (network, "encoded", ["emlearn"]),
        "Forest, 10 trees of depth 10": (forest(10), "whole", ["emlearn", "m2cgen"]),
        "Forest, 30 trees of depth 10": (forest(30), "whole", ["emlearn"]),
        "Boosted, 20 rounds of 31 leaves": (boosted, "whole", ["m2cgen"]),
        "Logistic": (LogisticRegression(max_iter=30), "encoded", ["m2cgen"]),
    }
    for split in splits(bench):
        for work, (estimator, form, able) in bench.wanted(models, split.name):
            if able := [name for name in able if name in exporters]:
                learnt, rows = getattr(split, form)
                count, rows = min(_TRAINING_ROWS, len(learnt) // 4), rows[:_TEST_ROWS]
                fitted = split.fit(bench, work, estimator, learnt[:count])
                model = vedette.convert(fitted, benign="0")
                exports = [Export(VEDETTE, c_sources(model), rows)]
                for name in (name for name in able if bench.has(name, modules=name)):
                    written = partial(list, _EXPORTERS[name](fitted, rows))
                    with np.errstate():  # importing emlearn makes underflows errors
                        exports += bench.remembered(f"{work}, {name}", written)
                yield Field(work, model, exports, fitted.predict(rows))
