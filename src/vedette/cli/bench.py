import json
import time

import numpy as np

from vedette.api import load
from vedette.cli.options import Json, ModelFile
from vedette.compiler import Kernel, host
from vedette.compiler.timing import best_seconds, latency_s
from vedette.console import print_table
from vedette.model import Model
from vedette.units import format_seconds

_BATCH_ROWS = 10_000


def bench(model: ModelFile, as_json: Json = False) -> None:
    """Time a model on this machine, on one thread, with rows drawn from its usual ranges.

    Example: vedette bench model.vdt
    """
    figures = measure_speed(load(model))
    if as_json:
        print(json.dumps(figures))
    else:
        show_speed(figures)


def measure_speed(model: Model) -> dict[str, float | str]:
    from vedette.export import probe_rows

    rows = probe_rows(model.detector, _BATCH_ROWS, odd_values=False)
    started = time.perf_counter()
    Kernel(model.detector.graph, cached=False)
    compile_s = time.perf_counter() - started
    one_row = np.ascontiguousarray(rows[:1])
    model.scores(one_row)
    batch_s = best_seconds(lambda: model.scores(rows)) / len(rows)
    return {
        "vector_unit": host().unit,
        "size_bytes": model.size_bytes,
        "compile_s": compile_s,
        "batch_ns_per_row": batch_s * 1e9,
        "rows_per_s": 1 / batch_s,
        "latency_ns": latency_s(model.detector.graph, rows) * 1e9,
        "python_call_ns": best_seconds(lambda: model.scores(one_row)) * 1e9,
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
