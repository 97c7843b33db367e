"""A verdict for every record, in input order, in memory that does not grow with the input."""

import io
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, TypeVar

import polars as pl

from vedette.compiler import Kernel
from vedette.graph import Detector
from vedette.sources import Records
from vedette.sources.tables import Table, read_records

T = TypeVar("T")
_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?$)\s*[=+\-@\t\r]")


def spreadsheet_text(text: str) -> str:
    """A leading quote stops a spreadsheet from running a class name as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def verdict_frames(
    detector: Detector,
    verdicts: Kernel,
    tables: Sequence[Table],
    then: Callable[[pl.DataFrame], T],
    spell: Callable[[str], str] = str,
) -> Iterator[T]:
    names = pl.Series("class", [spell(name) for name in detector.classes])

    def judge(records: Records) -> T:
        _, scores, classes = verdicts(records.features)
        score = pl.Series("score", scores[:, 0])
        # With no benign class, there is nothing for a score to mean.
        score = score if detector.benign else score.clear(len(score))
        return then(pl.DataFrame([names.gather(classes[:, 0]), score]))

    return read_records(tables, detector.inputs, judge)


def write_predictions(
    detector: Detector, verdicts: Kernel, tables: Sequence[Table], file: BinaryIO, suffix: str
) -> int:
    """Parquet, JSON Lines or TSV if the suffix says so, otherwise CSV. Returns the row count."""
    if suffix == ".parquet":
        return _write_parquet(detector, verdicts, tables, file)
    is_json, separator = suffix in (".jsonl", ".ndjson", ".json"), "\t" if suffix == ".tsv" else ","

    def encode(frame: pl.DataFrame) -> tuple[int, io.BytesIO]:
        text = io.BytesIO()
        if is_json:
            frame.write_ndjson(text)
        else:
            frame.write_csv(text, include_header=False, separator=separator)
        return len(frame), text

    total = 0
    spell = str if is_json else spreadsheet_text
    for rows, text in verdict_frames(detector, verdicts, tables, encode, spell):
        if not total and not is_json:
            file.write(f"class{separator}score\n".encode())
        file.write(text.getbuffer())
        total += rows
    return total


def _write_parquet(
    detector: Detector, verdicts: Kernel, tables: Sequence[Table], file: BinaryIO
) -> int:
    """Polars cannot append to Parquet, so batches wait on disk and are joined as a stream."""
    with tempfile.TemporaryDirectory(prefix="vedette-") as folder:
        parts, total = list[Path](), 0
        for frame in verdict_frames(detector, verdicts, tables, lambda frame: frame):
            parts.append(Path(folder, f"{len(parts)}.arrow"))
            frame.write_ipc(parts[-1])
            total += len(frame)
        pl.scan_ipc(parts, glob=False).sink_parquet(file)
    return total
