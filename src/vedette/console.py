"""What people see on a terminal: notes, progress bars and tables. Users' text stays text."""

import logging
import shutil
import sys
import textwrap
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from rich.progress import Progress

log = logging.getLogger("vedette")
_BARS_LOCK = threading.Lock()
_GAP, _PIPE_COLUMNS = 2, 10_000
_PATIENCE_S, _REFRESH_S = 1.0, 0.1


@contextmanager
def silenced() -> Iterator[None]:
    """This thread's notes are dropped."""
    thread = threading.get_ident()
    log.addFilter(of_others := lambda record: record.thread != thread)
    try:
        yield
    finally:
        log.removeFilter(of_others)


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
def _bars() -> Progress:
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
def _bar(task: str, total: int | None) -> Iterator[Callable[..., None]]:
    """Work on several threads shares one display, which stays up while any bar is in it."""
    with _BARS_LOCK:
        bars = _bars()
        bars.start()
        bar = bars.add_task(printable(task), total=total, status="")
    try:
        yield partial(bars.update, bar)
    finally:
        with _BARS_LOCK:
            bars.remove_task(bar)
            if not bars.tasks:
                bars.stop()


@contextmanager
def progress(task: str, total: int | None) -> Iterator[Callable[[str], None]]:
    """Yield a function that advances a bar by one step and shows a status beside it."""
    if not sys.stderr.isatty():
        yield lambda status: None
        return
    with _bar(task, total) as update:
        yield lambda status: update(advance=1, status=printable(status))


@contextmanager
def waiting(task: str, share: Callable[[], float | None] = lambda: None) -> Iterator[None]:
    """A bar for work that has no steps to count, if it lasts. `share` says how much is done."""
    done = threading.Event()

    def show() -> None:
        if not done.wait(_PATIENCE_S):
            with _bar(task, None) as update:
                while not done.wait(_REFRESH_S):
                    if known := share():
                        update(total=1, completed=known, status=f"{known:.0%}")

    with ExitStack() as undo:
        if sys.stderr.isatty():
            (watcher := threading.Thread(target=show)).start()
            undo.callback(watcher.join)
            undo.callback(done.set)
        yield


def print_table(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    text_columns: Sequence[int] = (0,),
    details: Sequence[str] = (),
    file: TextIO | None = None,
) -> None:
    """Other columns hold figures and align right. Each row's detail, if any, goes below it.

    No cell is folded. Figures that do not fit go in a further table, under the same first column.
    """
    from rich import box
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    stream = file or sys.stdout
    room = shutil.get_terminal_size().columns if stream.isatty() else _PIPE_COLUMNS
    names, *cells = ([printable(str(cell)) for cell in row] for row in (header, *rows))
    widths = [max(map(cell_len, column)) + _GAP for column in zip(names, *cells, strict=True)]
    parts = [[0]]
    for column in range(1, len(names)):
        overflows = sum(widths[c] for c in (*parts[-1], column)) - _GAP > room
        if overflows and column not in text_columns and len(parts[-1]) > 1:
            parts.append([0])
        parts[-1].append(column)

    console = Console(file=stream, width=sum(widths))
    for part in parts:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        table.show_header = any(names)
        for c in part:
            table.add_column(Text(names[c]), justify="left" if c in text_columns else "right")
        for row in cells:
            table.add_row(*(Text(row[c]) for c in part))
        with console.capture() as drawn:
            console.print(table)
        lines = [line.rstrip() for line in drawn.get().splitlines()]
        for at, detail in enumerate(details, start=len(lines) - len(cells)):
            wrapped = textwrap.fill(printable(detail), room - _GAP, break_long_words=False)
            lines[at] += "\n" + textwrap.indent(wrapped, " " * _GAP)
        print(*lines, "", sep="\n", file=stream, flush=True)
