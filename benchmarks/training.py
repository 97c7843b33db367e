"""The whole of `vedette train` with its default search, and of `vedette demo`. Each runs once."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness.bench import Bench, yardstick
from benchmarks.harness.results import Row
from benchmarks.harness.timing import command, python
from benchmarks.materials.tables import CATEGORIES, csv_file, generated, nsl_kdd

_LIGHTGBM = (
    "import lightgbm, polars as pl; rows = pl.read_csv(argv[1]); "
    "codes = rows.with_columns(pl.col(pl.String).rank('dense')); "
    "lightgbm.LGBMClassifier(reg_lambda=1).fit(codes.drop('label').to_numpy(), codes['label'])"
)
_LARGE_ROWS, _LARGE_NUMBERS = 3_000_000, 78
_NSL_KDD_ROWS = 125_973


def run(bench: Bench) -> Iterator[Row]:
    def train(work: str, rows: int, path: object, peers: object = (), **targets: float) -> Row:
        return once(
            f"`train`, {work}",
            "",
            (rows, "rows"),
            command("train", path, "-o", "m.vdt"),
            peers,
            **targets,
        )

    once = partial(bench.contest, rounds=1)
    for rows in bench.sizes(1_000, 125_000, None) if bench.wants("generated") else ():
        path = csv_file(bench, rows)
        peers = yardstick("One LightGBM model", python(_LIGHTGBM, path))
        yield train("generated", rows, path, peers, at_most=180)
    if bench.wants("wide") and bench.sizes(None, None, "wide") and not bench.prepare:
        generated(bench.seed, _LARGE_ROWS, _LARGE_NUMBERS).write_csv("wide.csv")
        work = f"generated, {_LARGE_NUMBERS + len(CATEGORIES)} columns wide"
        yield train(work, _LARGE_ROWS, "wide.csv", at_most=300, most_memory_bytes=4e9)
    if bench.wants("NSL-KDD") and bench.sizes(None, "NSL-KDD", None) and (files := nsl_kdd(bench)):
        yield train("NSL-KDD", _NSL_KDD_ROWS, files[0], at_most=90)
    if bench.wants("demo") and bench.sizes("demo", None, None):
        yield once("`demo`", "", (0, ""), command("demo"))
