"""What exports need on a device, beside emlearn. Arm figures are instruction counts in QEMU."""

from collections.abc import Iterator
from pathlib import Path

import vedette
from benchmarks.harness.bench import Bench
from benchmarks.harness.results import GOAL, Row, Table
from benchmarks.materials.emulated import m4_cost, object_cost
from benchmarks.materials.engines import built, c_sources
from benchmarks.materials.exporters import fields
from benchmarks.materials.recordings import RECORDS, simulated
from benchmarks.materials.tables import nsl_kdd, trained
from vedette.export import Program, export
from vedette.graph import Graph

_COUNTED_ROWS, _COUNTED_FRAMES = 40, 400
_TOOLS = "qemu-arm qemu-aarch64 ld.lld arm-none-eabi-gcc cc"
_FORMATS = ("c", None), ("object", "cortex-m4"), ("onnx", None), ("tflite", None)


def _beside_emlearn(bench: Bench) -> Iterator[Row | Table]:
    votes = []
    for field in fields(bench, "emlearn"):
        program, (own, *others) = Program(field.model.detector), field.exports
        costs = {
            each.exporter: m4_cost(
                program, each.sources, ["-O2", *each.flags], each.rows[:_COUNTED_ROWS]
            )
            for each in field.exports
        }
        # Another model is no peer, but its costs are worth knowing.
        for each in (each for each in others if not each.is_same_model):
            same = (built(bench, each.sources, each.flags)(each.rows) == field.expected).mean()
            cost = costs.pop(each.exporter)
            votes.append(
                [field.work, f"{cost.instructions:,.0f}", f"{cost.flash_kb:.1f}", f"{same:.0%}"]
            )
        ours = costs.pop(own.exporter)
        for figure, unit, lead in ("instructions", "instructions", GOAL), ("flash_kb", "KB", 1):
            peers = {name: getattr(cost, figure) for name, cost in costs.items()}
            yield Row(field.work, "", 0, "", getattr(ours, figure), peers, unit, least_lead=lead)
    if votes:
        header = "emlearn's default, an int16 vote", "Instructions", "Flash, KB", "Same class"
        yield Table("", header, votes)


def _needs(name: str, model: vedette.Model, data: Path, count: int) -> list[str]:
    program, rows = Program(model.detector), model.features(data)[:count]
    m4, a72 = (object_cost(program, cpu, rows) for cpu in ("cortex-m4", "cortex-a72"))
    gcc, stated = m4_cost(program, c_sources(model), ["-O2"], rows), program.footprint
    flash = " / ".join(f"{kb:.1f}" for kb in (m4.flash_kb, gcc.flash_kb, stated.flash_bytes / 1024))
    on_m4 = f"{m4.instructions:,.0f} / {gcc.instructions:,.0f}"
    return [name, flash, f"{stated.ram_bytes / 1024:.1f}", on_m4, f"{a72.instructions:,.0f}"]


def _defaults(bench: Bench) -> Table:
    cases = [
        (
            "Network",
            "builtin:network",
            simulated(bench, "network", RECORDS["network"][0]),
            _COUNTED_ROWS,
        ),
        (
            "Automotive",
            "builtin:avtp",
            simulated(bench, "avtp", RECORDS["avtp"][0]),
            _COUNTED_FRAMES,
        ),
        ("Drone", "builtin:uav", simulated(bench, "uav", RECORDS["uav"][0], "ulg"), _COUNTED_ROWS),
    ]
    if files := nsl_kdd(bench):
        cases.append(("NSL-KDD", trained(bench, "nsl-kdd", files[0]), files[1], _COUNTED_ROWS))
    header = "Default detector", "Flash, KB: object / C / stated", "RAM, KB, stated"
    header += "Cortex-M4 instructions: object / C", "Cortex-A72"
    return Table(
        "", header, [_needs(name, vedette.load(path), *rest) for name, path, *rest in cases]
    )


def _weight_bytes(graph: Graph) -> int:
    """Of the layers: weights, category tables, biases and scales."""
    layers = [node.op for node in graph.nodes if node.op.name.endswith(("dense", "lookup"))]
    names = ("weights", "table", "bias", "scale")
    return sum(getattr(op, name).nbytes for op in layers for name in names if hasattr(op, name))


def _exactness(bench: Bench, train: Path, test: Path) -> Iterator[list[str]]:
    for name in "float", "int8":
        options = {"family": "mlp", "teacher": "none", "int8": name == "int8"}
        model = vedette.load(trained(bench, f"nsl-kdd-{name}", train, **options))
        rows = model.features(test)
        checks = (
            export(model.detector, to, f"m-{to}", target=cpu, rows=rows).check
            for to, cpu in _FORMATS
        )
        differences = " / ".join(f"{check.largest_difference:.0e}" for check in checks)
        size = f"{_weight_bytes(model.detector.graph):,}"
        yield [name, size, f"{model.evaluate(test).accuracy:.2%}", differences]


def run(bench: Bench) -> Iterator[Row | Table]:
    if not bench.has("devices", programs=_TOOLS):
        return
    yield from _beside_emlearn(bench)
    if bench.wants("defaults"):
        yield _defaults(bench)
    if bench.wants("int8") and (files := nsl_kdd(bench)):
        header = "NSL-KDD network", "Weight bytes", "Test accuracy"
        header += ("Largest difference: C / Cortex-M4 / ONNX / TFLite",)
        yield Table("", header, list(_exactness(bench, *files)))
