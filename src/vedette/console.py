"""What people see on a terminal: notes, progress bars and tables. Users' text stays text."""

import logging
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from rich.progress import Progress

log = logging.getLogger("vedette")
_BARS_LOCK = threading.Lock()


def printable(text: str) -> str:
    """Spell out control characters, so that a label cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def listing(names: Iterable[object], most: int = 12) -> str:
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


@cache
def _bars() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[status]}", markup=False),
    )
    return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)


@contextmanager
def progress(task: str, total: int | None) -> Iterator[Callable[[str], None]]:
    """Yield a function that advances a bar by one step and shows a status beside it.

    Work on several threads shares one display, which stays up while any bar is in it.
    """
    if not sys.stderr.isatty():
        yield lambda status: None
        return
    with _BARS_LOCK:
        bars = _bars()
        bars.start()
        bar = bars.add_task(printable(task), total=total, status="")
    try:
        yield lambda status: bars.update(bar, advance=1, status=printable(status))
    finally:
        with _BARS_LOCK:
            bars.remove_task(bar)
            if not bars.tasks:
                bars.stop()


def print_table(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    text_columns: Sequence[int] = (0,),
    file: TextIO | None = None,
) -> None:
    """Print a table whose other columns hold figures and align right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=any(header))
    for index, name in enumerate(header):
        side = "left" if index in text_columns else "right"
        table.add_column(Text(printable(name)), justify=side, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    stream = file or sys.stdout
    # A pipe has no width to fit.
    console = Console(file=stream, width=None if stream.isatty() else 10_000)
    with console.capture() as drawn:
        console.print(table)
    print(
        *(line.rstrip() for line in drawn.get().splitlines()), "", sep="\n", file=stream, flush=True
    )
