"""The whole of `vedette train` with its default search, and of `vedette demo`. Each runs once."""

from collections.abc import Iterator

from benchmarks.harness.bench import Bench, yardstick
from benchmarks.harness.results import Row
from benchmarks.harness.timing import command, python
from benchmarks.materials.tables import CATEGORIES, csv_file, generated, nsl_kdd

_LIGHTGBM = (
    "import lightgbm, polars as pl; rows = pl.read_csv(argv[1]); "
    "codes = rows.with_columns(pl.col(pl.String).rank('dense')); "
    "lightgbm.LGBMClassifier(reg_lambda=1).fit(codes.drop('label').to_numpy(), codes['label'])"
)
_WIDE_NUMBERS, _NSL_KDD_ROWS = 78, 125_973


def run(bench: Bench) -> Iterator[Row]:
    def train(work: str, rows: int, *words: object, **more: object) -> Row:
        ours = command("train", *words, "-o", "model.vdt")
        return bench.contest(f"`train`, {work}", "", (rows, "rows"), ours, rounds=1, **more)

    for rows in bench.sizes(1_000, 125_000, None) if bench.wants("generated") else ():
        path = csv_file(bench, rows)
        peers = yardstick("One LightGBM model", python(_LIGHTGBM, path))
        yield train("generated", rows, path, peers=peers, at_most=180)
    for rows in (
        bench.sizes(None, None, 3_000_000) if bench.wants("wide") and not bench.prepare else ()
    ):
        generated(bench.seed, rows, _WIDE_NUMBERS).write_csv("wide.csv")
        work = f"generated, {_WIDE_NUMBERS + len(CATEGORIES)} columns wide"
        yield train(work, rows, "wide.csv", at_most=300, most_memory_bytes=4e9)
    for rows in bench.sizes(None, _NSL_KDD_ROWS, None) if bench.wants("NSL-KDD") else ():
        if files := nsl_kdd(bench):
            yield train("NSL-KDD", rows, files[0], "--test", files[1], at_most=90)
    if bench.wants("demo") and bench.sizes("demo", None, None):
        yield bench.contest("`demo`", "", (0, ""), command("demo"), rounds=1)
