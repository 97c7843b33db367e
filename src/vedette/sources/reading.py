"""What to read, as the user asked for it, before its kind is known."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from vedette.console import listing
from vedette.errors import UsageError, VedetteError
from vedette.sources.inputs import Stream, find_files, open_streams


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
    def of(cls, data: Any, **settings: Any) -> "Reading":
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
        return cls(list(open_streams(find_files(paths, quiet=False))), **settings)

    @property
    def name(self) -> str:
        return self.interface or listing((s.name for s in self.streams), 3) or "the frame"

    @property
    def is_live(self) -> bool:
        """It may never end, so results must be given as they come."""
        return bool(self.interface or self.follow or any(s.pipe for s in self.streams))
