"""Writes a row for every record, in input order, in memory that does not grow with the input."""

import bz2
import gzip
import io
import lzma
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from vedette.detect.verdicts import Verdicts
from vedette.errors import UsageError
from vedette.graph import Detector
from vedette.sources.parallel import in_parallel

_FORMULA_START = r"^\s*[=+\-@\t\r]"
_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?$)" + _FORMULA_START)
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
    def of(cls, path: Path) -> OutputFormat:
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


def write_frames(frames: Iterable[pl.DataFrame], file: BinaryIO, form: OutputFormat) -> int:
    """Returns the row count."""
    if form.suffix == ".parquet":
        return _write_parquet(frames, file)
    with _COMPRESSORS.get(form.compression, nullcontext)(file) as stream:
        return _write_text(frames, stream, form.suffix)


def _as_spreadsheet(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Enum):
        safe = pl.Series(column.name, [*map(spreadsheet_text, column.dtype.categories)], pl.String)
        return safe.gather(column.to_physical())
    if column.dtype == pl.String:
        risky = column.filter(column.str.contains(_FORMULA_START)).unique()
        return column.replace(risky, [*map(spreadsheet_text, risky)]) if len(risky) else column
    return column


def _write_text(frames: Iterable[pl.DataFrame], file: BinaryIO, suffix: str) -> int:
    is_json, separator = suffix in (".jsonl", ".ndjson", ".json"), "\t" if suffix == ".tsv" else ","

    def encode(position: int, frame: pl.DataFrame) -> tuple[int, io.BytesIO]:
        text = io.BytesIO()
        if is_json:
            frame.write_ndjson(text)
        else:
            frame = pl.DataFrame([*map(_as_spreadsheet, frame)])
            frame.write_csv(text, include_header=not position, separator=separator)
        return len(frame), text

    total = 0
    for rows, text in in_parallel(partial(encode, *each) for each in enumerate(frames)):
        file.write(text.getbuffer())
        total += rows
    return total


def _write_parquet(frames: Iterable[pl.DataFrame], file: BinaryIO) -> int:
    """Polars cannot append to Parquet, so batches wait on disk and are joined as a stream.

    They wait beside the output, since the temporary folder is often in memory.
    """
    output = Path(str(getattr(file, "name", "")))
    beside = output.parent if output.is_file() else None
    with tempfile.TemporaryDirectory(prefix=".vedette-", dir=beside) as folder:
        parts, total = list[Path](), 0
        for frame in frames:
            # Through Python's own writes, which report a full disk as such.
            packed = frame.cast({pl.selectors.enum(): pl.String}).write_ipc(None, compression="lz4")
            parts.append(Path(folder, f"{len(parts)}.arrow"))
            parts[-1].write_bytes(packed.getbuffer())
            total += len(frame)
        try:
            (pl.scan_ipc(parts, glob=False) if parts else pl.LazyFrame()).sink_parquet(file)
        except pl.exceptions.ComputeError as error:
            raise OSError(str(error).rpartition(": ")[2]) from None
    return total


def predictions(detector: Detector, batches: Iterable[Verdicts]) -> Iterator[pl.DataFrame]:
    names = pl.Series("class", detector.classes, pl.Enum(detector.classes))
    for batch in batches:
        score = pl.Series("score", batch.scores)
        # With no benign class, there is nothing for a score to mean.
        score = score if detector.benign else score.clear(len(score))
        context = [] if batch.context is None else batch.context.get_columns()
        yield pl.DataFrame([names.gather(batch.classes), score, *context])
