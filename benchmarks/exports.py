"""Exported C beside that of emlearn and m2cgen, one row a call, each at its best compiler flags."""

from collections.abc import Iterator

from benchmarks.harness.bench import Bench, require_agreement
from benchmarks.harness.results import GOAL, Row
from benchmarks.harness.timing import scoring
from benchmarks.materials.engines import C_FLAGS, built
from benchmarks.materials.exporters import fields

# emlearn keeps a byte for each probability, which changes a few close calls.
_LEAST_AGREEMENT = 0.995


def run(bench: Bench) -> Iterator[Row]:
    if not bench.has("exported C", programs="cc"):
        return
    for field in fields(bench, "emlearn", "m2cgen"):
        turns, count = [], len(field.expected)
        for export in (export for export in field.exports if export.is_same_model):
            for flags in C_FLAGS:
                score = built(bench, export.sources, flags + export.flags)
                require_agreement(
                    export.exporter, score(export.rows), field.expected, _LEAST_AGREEMENT
                )
                turns.append((export.exporter, scoring(score, export.rows, count)))
        (_, ours), *others = turns
        yield bench.contest(field.work, "C", (0, ""), ours, others, least_lead=GOAL)
