"""The commands that no other suite times, each as a whole process."""

from collections.abc import Iterator

from benchmarks.harness.bench import Bench, yardstick
from benchmarks.harness.results import Row
from benchmarks.harness.timing import command, python
from benchmarks.materials.recordings import NOUNS, RECORDS, simulated
from benchmarks.materials.tables import FILE_ROWS, csv_file, polars_reads, trained, usual_model

ON_RECORDS = {
    "detect": ["-o", "incidents.json"],
    "predict": ["-o", "verdicts.csv"],
    "evaluate": ["--json"],
    "features": ["-o", "features.parquet"],
}
ON_A_MODEL = {
    "inspect": [],
    "bench": [],
    "export --to c": ["-o", "model.c"],
    "export --to object": ["--target", "cortex-m4", "-o", "model.o"],
    "export --to onnx": ["-o", "model.onnx"],
    "export --to tflite": ["-o", "model.tflite"],
}


def _on_records(bench: Bench, name: str, options: list[str]) -> Iterator[Row]:
    """`predict` on tables and `detect` on captures are in the suites of their sources."""
    for rows in bench.sizes(*FILE_ROWS) if name in ("detect", "evaluate") else ():
        path = csv_file(bench, rows)
        ours = command(name, path, "-m", usual_model(bench), *options)
        yield bench.contest(f"`{name}`, a CSV", "", (rows, "rows"), ours, polars_reads(path))
    for packets in bench.sizes(*RECORDS["network"]) if name != "detect" else ():
        path = simulated(bench, "network", packets)
        ours, detect = (command(each, path, *ON_RECORDS[each]) for each in (name, "detect"))
        peers = yardstick("`detect`", detect)
        yield bench.contest(f"`{name}`, a capture", "", (packets, "packets"), ours, peers)


def run(bench: Bench) -> Iterator[Row]:
    for name, options in bench.wanted(ON_RECORDS):
        yield from _on_records(bench, name, options)
    start_up = yardstick("Importing NumPy", python("import numpy"))
    for name, options in bench.wanted(ON_A_MODEL):
        family = "mlp" if "tflite" in name else "boosted"
        ours = command(
            *name.split(), trained(bench, family, family=family, max_size="64KB"), *options
        )
        yield bench.contest(f"`{name}`, {family}", "", (0, ""), ours, start_up)
    for kind, suffix in {"network": "pcap", "avtp": "pcap", "uav": "ulg"}.items():
        for records in bench.sizes(*RECORDS[kind]) if bench.wants(f"simulate {kind}") else ():
            ours = command("simulate", kind, "--records", records, "-o", f"made.{suffix}")
            yield bench.contest(f"`simulate {kind}`", "", (records, NOUNS[kind]), ours, rounds=1)
