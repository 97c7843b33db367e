"""The whole of `vedette federate simulate`, with the same rows over more and more sites."""

from collections.abc import Iterator

from benchmarks.harness.bench import Bench
from benchmarks.harness.results import Row
from benchmarks.harness.timing import command
from benchmarks.materials.tables import csv_file

_ROWS, _FEWEST_SITES, _MOST_S = 30_000, 5, 120


def run(bench: Bench) -> Iterator[Row]:
    if bench.needs("Ray", bench.is_confined, "a network namespace") and bench.has(
        "Flower", modules="flwr"
    ):
        for sites in bench.sizes(_FEWEST_SITES, 10, 100):
            ours = command(
                "federate", "simulate", csv_file(bench, _ROWS), "--sites", sites, "-o", "m.vdt"
            )
            work, at_most = (
                f"`federate simulate`, {_ROWS:,} rows",
                _MOST_S if sites == _FEWEST_SITES else None,
            )
            yield bench.contest(work, "", (sites, "sites"), ours, rounds=1, at_most=at_most)
