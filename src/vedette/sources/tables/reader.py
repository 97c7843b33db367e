"""Tables as batches of records. Blocks are parsed on several threads and yielded in order."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from vedette.console import counted, listing, log
from vedette.errors import VedetteError
from vedette.graph import Input
from vedette.sources.parallel import in_parallel
from vedette.sources.records import Records
from vedette.sources.tables.cells import BadCellError, CategoryCoder, as_numbers
from vedette.sources.tables.context import ContextReader
from vedette.sources.tables.formats import Block
from vedette.sources.tables.label_column import LabelRule
from vedette.sources.tables.table import Table

# By its rows: what a file of UNSW-NB15 is, and the word in its name if that is swapped.
_UNSW_SPLITS = {82_332: ("test", "train"), 175_341: ("training", "test")}


def read_records[T](
    tables: Sequence[Table],
    inputs: Sequence[Input],
    then: Callable[[Records], T],
    *,
    label: LabelRule | None = None,
    context: bool = False,
) -> Iterator[T]:
    """`then` takes each batch on the thread that parsed it, while it is still in the cache."""

    def job(reader: _Reader, parse: Callable[[], Block]) -> tuple[int, Counter[str], T]:
        block = parse()
        records = reader.records(block)
        return len(records.features), Counter(block.skipped), then(records)

    readers = [_Reader(table, inputs, label, context) for table in tables]
    total = 0
    for reader in readers:
        rows, skipped = 0, Counter[str]()
        for count, others, result in in_parallel(partial(job, reader, b) for b in reader.blocks()):
            rows, skipped = rows + count, skipped + others
            if count:
                yield result
        _report(reader.table, rows, skipped)
        if reader.context:
            reader.context.clock.report()
        total += rows
    if not total:
        raise no_rows(tables)


def no_rows(tables: Sequence[Table]) -> VedetteError:
    return VedetteError(f"{listing((table.name for table in tables), 3)}: has no data rows")


def _report(table: Table, rows: int, skipped: Counter[str]) -> None:
    for kind, count in skipped.items():
        log.info("%s: skipped %s", table.name, counted(count, kind))
    if table.profile and table.profile.name == "UNSW-NB15" and rows in _UNSW_SPLITS:
        truth, wrong_word = _UNSW_SPLITS[rows]
        if wrong_word in table.name.rpartition("/")[2].lower():
            log.warning(
                "%s: has %s rows, so it is UNSW-NB15's %s set; many copies swap the two names",
                *(table.name, f"{rows:,}", truth),
            )


class _Reader:
    def __init__(
        self, table: Table, inputs: Sequence[Input], label: LabelRule | None, context: bool
    ) -> None:
        self.table = table
        self.columns = table.require([entry.name for entry in inputs])
        self.coders = {
            i: CategoryCoder(entry.vocabulary, self.columns[i].recode)
            for i, entry in enumerate(inputs)
            if entry.vocabulary is not None
        }
        self.label = label.bind(table) if label else None
        self.context = ContextReader(table) if context else None

    def blocks(self) -> Iterator[Callable[[], Block]]:
        numbers = {c.position for i, c in enumerate(self.columns) if i not in self.coders}
        texts = {self.columns[i].position for i in self.coders}
        if self.context:  # a time needs more digits than float32 has
            texts |= (self.context.positions - numbers) | self.context.clock.positions
        texts |= self.label.positions if self.label else set()
        return self.table.raw.blocks(numbers - texts, texts)

    def records(self, block: Block) -> Records:
        rows = len(next(iter(block.columns.values())))
        features = np.empty((rows, len(self.columns)), np.float32, order="F")
        try:
            for i, column in enumerate(self.columns):
                cells = block.columns[column.position]
                marks = self.table.raw.decimal_marks.get(column.position, "")
                features[:, i] = (
                    self.coders[i](cells) if i in self.coders else as_numbers(cells, marks)
                )
                if column.scale != 1:
                    features[:, i] *= np.float32(column.scale)
            labels = None
            if self.label:
                column = self.label.column
                labels = self.label.read(block)
        except BadCellError as bad:
            raise VedetteError(
                f"{self.table.name}, {block.place(bad.row)}, column {column.title!r}: "
                f"{bad.text[:60]!r} {bad.cause}"
            ) from None
        context = self.context.read(block, rows) if self.context else None
        return Records(self.table.name, features, labels, context)
