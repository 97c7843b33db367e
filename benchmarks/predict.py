"""Times `vedette predict` as a whole process, beside a process in which Polars only reads the file.

    python benchmarks/predict.py [--data DIR] [--model FILE] [--wide-model FILE] [--runs N]

The tables are NSL-KDD's training set and the corrected CIC-IDS2017 sample, repeated in a temporary
folder (up to 800 MB). A model that is not given is trained with the default options. The two
processes take turns, and each is shown at its fastest run and its highest peak of memory.
"""

import argparse
import io
import lzma
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from processes import VEDETTE, Cost, run

POLARS_READ = (
    "import sys, polars as pl; "
    "pl.read_csv(sys.argv[1], has_header=sys.argv[2] == 'True', infer_schema_length=10_000)"
)
SMALL_ROWS = 1000


@dataclass(frozen=True)
class Sample:
    name: str
    path: str
    has_header: bool
    copies: tuple[int, ...]


NSL_KDD = Sample("NSL-KDD, 43 columns", "nsl-kdd/KDDTrain+.txt.xz", False, (8, 40))
CIC = Sample(
    "CIC-IDS2017, 91 columns",
    "cic-ids2017-improved/improved_upto5000_per_class.csv.xz",
    True,
    (23,),
)


def best(costs: Sequence[Cost]) -> Cost:
    return Cost(
        min(cost.wall_s for cost in costs),
        min(cost.cpu_s for cost in costs),
        max(cost.peak_bytes for cost in costs),
    )


def compare(sample: Sample, table: Path, rows: int, model: Path, runs: int) -> None:
    predict = [*VEDETTE, "predict", table, "-m", model, "-o", table.with_name("verdicts.csv")]
    read = [sys.executable, "-c", POLARS_READ, table, sample.has_header]
    if rows <= SMALL_ROWS:  # fills the caches of bytecode and of compiled models
        run(predict)
        run(read)
    turns = [(run(predict), run(read)) for _ in range(runs)]
    ours, peer = map(best, zip(*turns, strict=True))
    print(
        f"| {sample.name} | {rows:,} "
        f"| {ours.wall_s:.2f} | {peer.wall_s:.2f} | {ours.wall_s / peer.wall_s:.2f}x "
        f"| {ours.cpu_s:.2f} | {peer.cpu_s:.2f} | {ours.cpu_s / peer.cpu_s:.2f}x "
        f"| {ours.peak_bytes / 1e6:,.0f} | {peer.peak_bytes / 1e6:,.0f} |",
        flush=True,
    )


def measure(sample: Sample, data: Path, model: Path | None, runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if model is None:
            model = Path(folder, "model.vdt")
            run([*VEDETTE, "train", data / sample.path, "-o", model])
        # A child's peak starts at this process's, so the rows stay in one piece.
        with lzma.open(data / sample.path) as source:
            header, body = source.readline() if sample.has_header else b"", source.read()
        small = b"".join(islice(io.BytesIO(body), SMALL_ROWS))
        table = Path(folder, "table.csv")
        for part, copies in [(small, 1), *((body, n) for n in sample.copies)]:
            with table.open("wb") as file:
                file.writelines([header, *[part] * copies])
                file.flush()
                os.fsync(file.fileno())  # or the first run would pay for writing it
            compare(sample, table, part.count(b"\n") * copies, model, runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, default=Path("../shared/data/tables"), metavar="DIR")
    parser.add_argument("--model", type=Path, metavar="FILE", help="trained on NSL-KDD")
    parser.add_argument("--wide-model", type=Path, metavar="FILE", help="trained on CIC-IDS2017")
    parser.add_argument("--runs", type=int, default=5, metavar="N")
    arguments = parser.parse_args()

    print(f"# vedette predict, whole process, {os.cpu_count()} cores\n")
    print(
        "| Table | Rows | Vedette, s | Polars, s | Ratio | Vedette, CPU s | Polars, CPU s | Ratio "
        "| Vedette, MB | Polars, MB |"
    )
    print("|---|" + "--:|" * 9)
    with tempfile.TemporaryDirectory() as bytecode:
        # Both sides run from cached bytecode, as installed packages do.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = bytecode
        measure(NSL_KDD, arguments.data, arguments.model, arguments.runs)
        measure(CIC, arguments.data, arguments.wide_model, arguments.runs)


if __name__ == "__main__":
    main()
