"""Every family, as `train` makes it from the generated table, through every interface.

ONNX Runtime runs the model's own ONNX export. Vedette wrote that graph, so it is only a yardstick;
the true peers are in `classical`, `networks` and `exports`.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import polars as pl

import vedette
from benchmarks.harness.bench import VEDETTE, Bench, require_agreement, yardstick
from benchmarks.harness.results import Row
from benchmarks.harness.timing import command, scoring
from benchmarks.materials.engines import C_FLAGS, ORT, built, c_sources, onnx_runtime
from benchmarks.materials.tables import FILE_ROWS, csv_file, polars_reads, trained
from vedette.learn.families import FAMILIES

OPTIONS = {name: {"family": name} for name in FAMILIES} | {
    "mlp, int8": {"family": "mlp", "int8": True, "teacher": "none"},
    "benign-only": {"benign_only": True},
}
_BATCHES, _YARDSTICK_ROWS = (1, 10_000, 100_000), 1_000
_LEAST_AGREEMENT = 0.999  # rounding decides near ties


def _measure(bench: Bench, work: str, path: Path) -> Iterator[Row]:
    model = vedette.load(path)
    rows, names = model.features(csv_file(bench, _BATCHES[1])), np.array(model.classes, object)
    graph = onnx.load(model.export("model.onnx", "onnx")[0])
    scores, classes = onnx_runtime(graph), onnx_runtime(graph, "class")
    for interface, ours, theirs in (
        ("`scores`", model.scores, scores),
        ("`model.predict`", model.predict, lambda rows: names[classes(rows)[:, 0]]),
    ):
        require_agreement(ORT, theirs(rows), ours(rows), _LEAST_AGREEMENT)
        for count in bench.sizes(*_BATCHES):
            peers = yardstick(ORT, scoring(theirs, rows, min(count, _YARDSTICK_ROWS)))
            yield bench.contest(work, interface, (count, "rows"), scoring(ours, rows, count), peers)

    if bench.has("exported C", programs="cc"):
        builds = [built(bench, c_sources(model), flags) for flags in C_FLAGS]
        for build in builds:
            require_agreement("C", names[build(rows)], model.predict(rows), _LEAST_AGREEMENT)
        plain, tuned = (scoring(build, rows, len(rows)) for build in builds)
        others = [(VEDETTE, tuned), *yardstick(ORT, scoring(classes, rows, _YARDSTICK_ROWS))]
        yield bench.contest(work, "C", (1, "row"), plain, others)

    def check() -> None:
        written = pl.read_csv("verdicts.csv")["class"].to_numpy()
        require_agreement("predict", written, model.predict(table))

    for count in bench.sizes(*FILE_ROWS):
        table = csv_file(bench, count)
        ours = command("predict", table, "-m", path, "-o", "verdicts.csv")
        yield bench.contest(
            work, "`vedette predict`", (count, "rows"), ours, polars_reads(table), check=check
        )


def run(bench: Bench) -> Iterator[Row]:
    for work, options in bench.wanted(OPTIONS):
        yield from _measure(bench, work, trained(bench, work, max_size="64KB", **options))
