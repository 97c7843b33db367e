"""Exported C beside that of emlearn and m2cgen, one row a call, each at its best compiler flags."""

from collections.abc import Iterator

from benchmarks.harness.bench import VEDETTE, Bench, require_agreement
from benchmarks.harness.results import GOAL, Row
from benchmarks.harness.timing import scoring
from benchmarks.materials.engines import C_FLAGS, built
from benchmarks.materials.exporters import fields

# emlearn keeps a byte for each probability, which changes some close calls.
_LEAST_AGREEMENT = {VEDETTE: 0.999, "m2cgen": 0.999, "emlearn": 0.99}


def run(bench: Bench) -> Iterator[Row]:
    if not bench.has("exported C", programs="cc"):
        return
    for field in fields(bench, "emlearn", "m2cgen"):
        turns = []
        for export in (export for export in field.exports if export.is_same_model):
            name, rows = export.exporter, export.rows
            for flags in C_FLAGS:
                score = built(bench, export.sources, flags + export.flags)
                require_agreement(name, score(rows), field.expected, _LEAST_AGREEMENT[name])
                turns.append((name, scoring(score, rows, len(rows))))
        (_, ours), *others = turns
        size = len(field.expected), "rows"  # a CPU learns the branches of a few by heart
        yield bench.contest(field.work, "C", size, ours, others, least_lead=GOAL)
