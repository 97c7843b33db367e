"""Exports beside emlearn's and m2cgen's, and what the default detectors need on a device.

    python benchmarks/devices.py [--data DIR] [--model NSL_KDD.vdt] [--only PART]

Figures for Arm are instruction counts under QEMU. It needs qemu-user, lld, gcc-arm-none-eabi and
libnewlib-arm-none-eabi. Models learn from NSL-KDD's training file, and run on its test rows.
"""

import argparse
import ctypes
import sys
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import emlearn
import lightgbm
import m2cgen
import numpy as np
from emulated import m4_cost, object_cost
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from stopwatch import Scorer, batch_ns

import vedette
from vedette.export import Program, c, export
from vedette.graph import Array, Graph
from vedette.learn.encoding import log_encoding
from vedette.model import Model
from vedette.simulate import avtp, uav
from vedette.sources.options import TableOptions
from vedette.sources.tables import open_tables
from vedette.sources.tables.dataset import load_dataset

TRAINING_ROWS, TIMED_ROWS, COUNTED_ROWS = 30_000, 10_000, 40
HOST_FLAGS = (["-O2"], ["-O3", "-march=native"])
M4_FLAGS = (["-O2"], ["-Os"])
INCLUDE = [f"-I{emlearn.includedir}"]
ENTRY = "int model_predict(const float *input, float *probabilities, float *score)"
LOOP = f"""{ENTRY};
void run(long count, long width, const float *rows, int *classes)
{{
    float probabilities[8], score;
    for (long i = 0; i < count; i++)
        classes[i] = model_predict(rows + i * width, probabilities, &score);
}}"""


@dataclass(frozen=True)
class Engine:
    name: str
    files: dict[str, bytes]
    rows: Array


@dataclass(frozen=True)
class Contest:
    name: str
    model: Model
    engines: list[Engine]  # Vedette's first
    expected: Array


def peer(name: str, code: str, body: str, rows: Array) -> Engine:
    """A peer need give only the class. Vedette also gives probabilities and a score."""
    source = f"{code}\n{ENTRY}\n{{\n{body}\n}}\n"
    return Engine(name, {"model.c": source.encode()}, rows)


def by_emlearn(fitted: Any, rows: Array) -> Iterator[Engine]:
    call = f"return peer_predict((const void *)input, {rows.shape[1]});"
    if isinstance(fitted, MLPClassifier):
        yield peer("emlearn", emlearn.convert(fitted).save(name="peer"), call, rows)
        return
    # It takes them as they lie, so the conversion is not counted.
    shorts = np.hstack([rows, 0 * rows]).astype(np.int16).view(np.float32)
    for name, settings, given in (
        ("emlearn", {"dtype": "float", "leaf_bits": 8}, rows),
        ("emlearn, majority vote", {"dtype": "float"}, rows),
        ("emlearn, majority vote, int16", {}, shorts),
        ("emlearn, majority vote, int16 tables", {"method": "loadable"}, shorts),
    ):
        code = emlearn.convert(fitted, **settings).save(name="peer")
        yield peer(name, code, call, given)


def by_m2cgen(fitted: Any, rows: Array) -> Engine:
    width, classes = rows.shape[1], len(fitted.classes_)
    body = f"""double wide[{width}], out[{classes}];
        int best = 0;
        for (int i = 0; i < {width}; i++) wide[i] = input[i];
        judge(wide, out);
        for (int i = 1; i < {classes}; i++) if (out[i] > out[best]) best = i;
        return best;"""
    return peer("m2cgen", m2cgen.export_to_c(fitted, function_name="judge"), body, rows)


def contests(train: Path, test: Path, only: str | None) -> Iterator[Contest]:
    data = load_dataset(open_tables(train), TableOptions(keep=("num_outbound_cmds",)))
    encoding, labels = log_encoding(data), data.labels[:TRAINING_ROWS]
    new = load_dataset(open_tables(test), TableOptions(keep=("num_outbound_cmds",)))
    raw = data.features[:TRAINING_ROWS], new.features_for(data.inputs)[:TIMED_ROWS]
    encoded = [encoding.with_one_hot(rows).astype(np.float32) for rows in raw]
    # Whole numbers below 2**15, so that emlearn's int16 forms can take the same rows.
    hundredths = np.where(data.features.max(axis=0) <= 1, 100, 1)
    whole = [np.rint(rows * hundredths).clip(0, 2**15 - 1).astype(np.float32) for rows in raw]

    def forest(trees: int) -> Any:
        return RandomForestClassifier(trees, max_depth=10, random_state=0)

    boosted = lightgbm.LGBMClassifier(n_estimators=20, reg_lambda=1, n_jobs=1, verbose=-1)
    for name, estimator, (learnt, rows) in (
        ("Network, 32-16", MLPClassifier((32, 16), max_iter=5, random_state=0), encoded),
        ("Forest, 10 trees of depth 10", forest(10), whole),
        ("Forest, 30 trees of depth 10", forest(30), whole),
        ("Boosted, 100 trees of 31 leaves", boosted, whole),
        ("Logistic", LogisticRegression(max_iter=30), encoded),
    ):
        if only and not name.lower().startswith(only):
            continue
        fitted, rows = estimator.fit(learnt, labels), np.ascontiguousarray(rows)
        model = vedette.convert(fitted, benign="0")
        engines = [Engine("Vedette", c.to_c(model.detector, "model"), rows)]
        if name.startswith(("Network", "Forest")):
            engines += by_emlearn(fitted, rows)
        # It has no networks, and its code for the larger forest takes minutes to build.
        if not name.startswith(("Network", "Forest, 30")):
            engines.append(by_m2cgen(fitted, rows))
        yield Contest(name, model, engines, fitted.predict(rows))


def on_this_machine(engine: Engine, flags: list[str]) -> Scorer:
    compiler = ["cc", "-w", "-fno-semantic-interposition", *flags, *INCLUDE]
    run = c.build_library(engine.files | {"loop.c": LOOP.encode()}, compiler).run

    def classes(rows: Array) -> Array:
        chosen = np.empty(len(rows), np.int32)
        run(*map(ctypes.c_long, rows.shape), rows.ctypes, chosen.ctypes)
        return chosen

    return classes


def compare(contest: Contest) -> None:
    program, engines = Program(contest.model.detector), contest.engines
    jobs = [(on_this_machine(e, flags), e.rows) for e in engines for flags in HOST_FLAGS]
    times = np.reshape(batch_ns(jobs), (len(engines), -1))
    for engine, (score, rows), ns in zip(engines, jobs[:: len(HOST_FLAGS)], times, strict=True):
        on_m4 = ["", ""]
        if engine.name != "m2cgen" and any("emlearn" in each.name for each in engines):
            costs = [
                m4_cost(program, engine.files, f + INCLUDE, rows[:COUNTED_ROWS]) for f in M4_FLAGS
            ]
            if engine is engines[0]:
                costs.append(object_cost(program, "cortex-m4", rows[:COUNTED_ROWS]))
            on_m4 = [
                " / ".join(f"{each.instructions:,.0f}" for each in costs),
                " / ".join(f"{each.flash_bytes / 1024:.1f}" for each in costs),
            ]
        cells = [f"{(score(rows) == contest.expected).mean():.2%}"]
        cells += [" / ".join(f"{each:,.0f}" for each in ns), f"{ns.min() / times[0].min():.1f}x"]
        print(f"| {' | '.join([contest.name, engine.name, *cells, *on_m4])} |", flush=True)


def defaults(nsl_kdd: Model, test: Path) -> None:
    print("\n| Detector | Flash, KB: object / GCC -O2 / stated | RAM stated, KB ", end="")
    print("| Instructions: Cortex-M4 object / GCC -O2 | Cortex-A72 |\n|---|" + "--:|" * 4)
    with tempfile.TemporaryDirectory() as folder:
        avtp.write(frames := Path(folder, "frames.pcap"), 2_000, 1)
        uav.write(flight := Path(folder, "flight.ulg"), None, 1)
        for name, model, data in (
            ("NSL-KDD", nsl_kdd, test),
            ("Automotive", vedette.load("builtin:avtp"), frames),
            ("Drone", vedette.load("builtin:uav"), flight),
        ):
            program = Program(model.detector)
            rows = model.features(data)[: COUNTED_ROWS * (10 if data is frames else 1)]
            m4, a72 = (object_cost(program, cpu, rows) for cpu in ("cortex-m4", "cortex-a72"))
            gcc = m4_cost(program, c.to_c(model.detector, "model"), ["-O2"], rows)
            flash = " / ".join(f"{x.flash_bytes / 1024:.1f}" for x in (m4, gcc, program.footprint))
            print(
                f"| {name} | {flash} | {program.footprint.ram_bytes / 1024:.1f} "
                f"| {m4.instructions:,.0f} / {gcc.instructions:,.0f} | {a72.instructions:,.0f} |"
            )


def weight_bytes(graph: Graph) -> int:
    """Of the layers: weights, category tables, biases and scales."""
    layers = [node.op for node in graph.nodes if node.op.name.endswith(("dense", "lookup"))]
    names = ("weights", "table", "bias", "scale")
    return sum(getattr(op, name).nbytes for op in layers for name in names if hasattr(op, name))


def integers(train: Path, test: Path, default: Model | None) -> None:
    print("\n| Model | Weight bytes | Test accuracy ", end="")
    print("| Largest difference: C / Cortex-M4 / ONNX / TFLite |\n|---|--:|--:|--:|")
    models = {"Default": default} if default else {}
    for name in ("Float", "Int8"):
        models[name] = vedette.train(train, family="mlp", teacher="none", int8=name == "Int8")
    for name, model in models.items():
        rows, differences = model.features(test), []
        for to, target in (("c", None), ("object", "cortex-m4"), ("onnx", None), ("tflite", None)):
            if to != "tflite" or model is not default:
                with tempfile.TemporaryDirectory() as folder:
                    done = export(model.detector, to, Path(folder, "m"), target=target, rows=rows)
                differences.append(f"{done.check.largest_difference:.0e}")
        print(
            f"| {name} | {weight_bytes(model.detector.graph):,} "
            f"| {model.evaluate(test).accuracy:.2%} | {' / '.join(differences)} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, default=Path("../shared/data/tables"), metavar="DIR")
    parser.add_argument("--model", type=Path, help="the default model, if it is trained already")
    peers = ["network", "forest", "boosted", "logistic"]
    parser.add_argument("--only", choices=["peers", *peers, "defaults", "int8"])
    arguments = parser.parse_args()
    train, test = (arguments.data / "nsl-kdd" / f"KDD{part}+.txt.xz" for part in ("Train", "Test"))
    if not train.is_file():
        sys.exit(f"{train}: no such file; give the folder that holds nsl-kdd with --data")
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")  # importing m2cgen makes every underflow an error
    sys.setrecursionlimit(10_000)  # for m2cgen

    if arguments.only in (None, "peers", *peers):
        print(
            "| Model | Engine | Same class | Here, ns: -O2 / -O3 native | Vedette's gain ", end=""
        )
        print("| Cortex-M4 instructions: -O2 / -Os / object | Flash, KB |\n|---|---|" + "--:|" * 5)
        for contest in contests(train, test, arguments.only if arguments.only in peers else None):
            compare(contest)
    default = vedette.load(arguments.model) if arguments.model else None
    if arguments.only in (None, "defaults"):
        defaults(default := default or vedette.train(train), test)
    if arguments.only in (None, "int8"):
        integers(train, test, default)


if __name__ == "__main__":
    main()
