"""What to read, as the user asked for it, before its kind is known."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from math import inf
from os import PathLike
from pathlib import Path
from typing import Any

from vedette.console import listing, log, waiting
from vedette.errors import UsageError, VedetteError
from vedette.sources.inputs import Stream, find_files, open_streams
from vedette.sources.packets import MAGIC_BYTES, is_capture


@dataclass(frozen=True)
class Reading:
    streams: Sequence[Stream] = ()
    frame: Any = None  # a Polars or pandas frame, in place of streams
    interface: str | None = None  # a live source, in place of streams
    bpf: str | None = None
    follow: bool = False  # keep reading as the files grow
    labelled: bool = False  # records must come with their labels
    labels: Path | None = None  # rules, or a label per packet
    label_column: str | None = None
    benign: tuple[str, ...] = ()  # labels that are harmless although their names do not say so

    def __post_init__(self) -> None:
        if self.bpf and not self.interface:
            raise UsageError(
                "a filter needs -i; for a file, run: tcpdump -r FILE -w - FILTER | vedette detect -"
            )

    @classmethod
    def of(cls, data: Any, **settings: Any) -> Reading:
        """`data` is a path, several paths, or a Polars or pandas frame."""
        if hasattr(type(data), "columns") or hasattr(data, "columns"):
            return cls(frame=data, **settings)
        paths = [data] if isinstance(data, str | PathLike) else data
        if not (
            isinstance(paths, Sequence)
            and paths
            and all(isinstance(path, str | PathLike) for path in paths)
        ):
            raise VedetteError(f"expected paths or a data frame, not {type(data).__name__}")
        streams = list(open_streams(find_files(paths, quiet=False)))
        return cls(_without_strays(streams, {*map(Path, paths)}), **settings)

    @property
    def name(self) -> str:
        return self.interface or listing((s.name for s in self.streams), 3) or "the frame"

    @property
    def is_live(self) -> bool:
        """It may never end, so results must be given as they come."""
        return bool(self.interface or self.follow or any(s.pipe for s in self.streams))

    def progress(self) -> AbstractContextManager[None]:
        """Shows how far the files have been read, if that takes a while."""

        def share() -> float:
            stored_bytes = sum(stream.stored_bytes for stream in self.streams) or inf
            return min(1, sum(stream.reached_bytes for stream in self.streams) / stored_bytes)

        return nullcontext() if self.is_live else waiting(f"Reading {self.name}", share)


def _without_strays(streams: list[Stream], named: set[Path]) -> list[Stream]:
    """Captures lie among notes and labels, and the newest of a rotation may still be empty."""
    heads = [stream.head(MAGIC_BYTES) for stream in streams] if len(streams) > 1 else []
    if not any(map(is_capture, heads)):
        return streams
    strays = [
        stream
        for stream, head in zip(streams, heads, strict=True)
        if not (is_capture(head) or (head and (stream.pipe or stream.file in named)))
    ]
    if left_out := set(strays):
        log.info("Not captures, so not read: %s", listing(stream.name for stream in strays))
    return [stream for stream in streams if stream not in left_out]
