import json
import time
from collections.abc import Callable

import numpy as np

from vedette.api import load
from vedette.cli.options import Json, ModelFile
from vedette.compiler import Kernel, Streams, host
from vedette.compiler.timing import best_seconds, latency_s
from vedette.console import print_table, waiting
from vedette.graph import Array
from vedette.model import Model
from vedette.units import format_seconds

_BATCH_ROWS = 10_000
_MOST_BATCH_S = 0.1


def bench(model: ModelFile, as_json: Json = False) -> None:
    """Time a model on this machine.

    It runs on one thread, with rows drawn from the model's usual ranges.

    \b
    Examples:
      vedette bench model.vdt
      vedette bench builtin:avtp --json
    """
    with waiting("Timing"):
        figures = measure_speed(load(model))
    if as_json:
        print(json.dumps(figures))
    else:
        show_speed(figures)


def measure_speed(model: Model) -> dict[str, float | str]:
    from vedette.export import probe_rows

    rows = probe_rows(model.detector, _BATCH_ROWS, odd_values=False)
    graph, started = model.detector.graph, time.perf_counter()
    Kernel(graph, cached=False)
    compile_s = time.perf_counter() - started
    # A stream carries on from call to call, so that setting up its state is not timed.
    score: Callable[[Array], object] = Streams(graph) if graph.states else model.scores
    one_row = np.ascontiguousarray(rows[:1])
    score(one_row)
    call_s = best_seconds(lambda: score(one_row))
    batch = rows[: max(int(_MOST_BATCH_S / call_s), 1)] if graph.states else rows
    batch_s = best_seconds(lambda: score(batch)) / len(batch)
    return {
        "vector_unit": host().unit,
        "size_bytes": model.size_bytes,
        "compile_s": compile_s,
        "batch_ns_per_row": batch_s * 1e9,
        "rows_per_s": 1 / batch_s,
        "latency_ns": latency_s(graph, rows) * 1e9,
        "python_call_ns": call_s * 1e9,
    }


def show_speed(figures: dict[str, float | str]) -> None:
    def spelled(name: str) -> str:
        return format_seconds(float(figures[name]) / 1e9)

    rate = f"{figures['rows_per_s']:,.0f} a second"
    rows = {
        f"Compiling for {figures['vector_unit']}": format_seconds(float(figures["compile_s"])),
        "A row in a batch": f"{spelled('batch_ns_per_row')} ({rate})",
        "One row, native": spelled("latency_ns"),
        "One row from Python": spelled("python_call_ns"),
    }
    print_table(("", ""), rows.items(), text_columns=(0, 1))
