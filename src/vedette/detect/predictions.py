"""A verdict for every record, in input order, in memory that does not grow with the input."""

import bz2
import gzip
import io
import lzma
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import polars as pl

from vedette.compiler import Kernel
from vedette.errors import UsageError
from vedette.graph import Detector
from vedette.sources import Records
from vedette.sources.inputs import zstd
from vedette.sources.tables import Table, read_records

T = TypeVar("T")
_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?$)\s*[=+\-@\t\r]")
_COMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    # With no name or time in it, the same verdicts give the same bytes.
    ".gz": lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0),
    ".bz2": lambda file: bz2.open(file, "wb"),  # noqa: SIM115
    ".xz": lambda file: lzma.open(file, "wb", preset=1),  # noqa: SIM115
    ".zst": lambda file: zstd.open(file, "wb"),
}
# Other suffixes, such as .txt and .out, promise no format.
_NOT_WRITTEN = re.compile(
    r"\.(xls[xmb]?|ods|arff|arrow|feather|ipc|avro|orc|pq|h5|hdf5?|np[yz]|pkl|pickle|db|sqlite3?"
    r"|xml|html?|pdf|ya?ml|zip|7z|rar|tar|tgz|gz|gzip|bz2|xz|zst|zstd|lz4|lzma|br)"
)


@dataclass(frozen=True)
class OutputFormat:
    suffix: str  # Parquet, JSON Lines or TSV if it says so, otherwise CSV
    compression: str = ""

    @classmethod
    def of(cls, path: Path) -> "OutputFormat":
        name = Path(path.name.lower())
        compression = name.suffix if name.suffix in _COMPRESSORS else ""
        suffix = Path(name.stem).suffix if compression else name.suffix
        if _NOT_WRITTEN.fullmatch(suffix) or (compression and suffix == ".parquet"):
            raise UsageError(
                f"{path}: cannot write {suffix}{compression}; name a .parquet file, or a .csv, "
                f".tsv or .jsonl file, which may end in {', '.join(_COMPRESSORS)}"
            )
        return cls(suffix, compression)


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
    detector: Detector,
    verdicts: Kernel,
    tables: Sequence[Table],
    file: BinaryIO,
    form: OutputFormat,
) -> int:
    """Returns the row count."""
    if form.suffix == ".parquet":
        return _write_parquet(detector, verdicts, tables, file)
    with _COMPRESSORS.get(form.compression, nullcontext)(file) as stream:
        return _write_text(detector, verdicts, tables, stream, form.suffix)


def _write_text(
    detector: Detector, verdicts: Kernel, tables: Sequence[Table], file: BinaryIO, suffix: str
) -> int:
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
