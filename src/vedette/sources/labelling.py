"""Labels for inputs that have no label column: rules, one label per packet, or folder names."""

import os
import re
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain, compress
from pathlib import Path, PurePath

import numpy as np

from vedette.console import counted, listing, log
from vedette.errors import VedetteError
from vedette.graph import Array
from vedette.graph.detector import MAX_CLASSES
from vedette.sources.inputs import LABELS_SUFFIX, PACKING, Stream, label_files
from vedette.sources.labels import BENIGN, class_key, guess_benign, is_benign_word, plain_text
from vedette.sources.reading import Reading
from vedette.sources.rules import (
    COLUMNS,
    Line,
    Rule,
    RuleSet,
    column_name,
    parse_rules,
    read_lines,
)

_NUMBER_TITLE = re.compile(r"(frame|packet)?_?(number|no_?|index|id)?|#")
_MOST_SPELLINGS = 60_000


class Labels:
    """One input's labels. `names` has the harmless ones first, so a larger index is never safer."""

    def __init__(self, names: Iterable[str], asked_benign: Sequence[str], source: str) -> None:
        spellings = {class_key(name): name for name in reversed([*names])}
        if len(spellings) > MAX_CLASSES:
            raise VedetteError(f"{source}: has over {MAX_CLASSES} classes")
        harmless = {*map(class_key, [*asked_benign, *guess_benign([*spellings.values()])])}
        order = sorted(spellings, key=lambda key: (key not in harmless, key))
        self.names = tuple(spellings[key] for key in order)
        self.benign = tuple(spellings[key] for key in order if key in harmless)
        self.source, self._indices = source, {key: index for index, key in enumerate(order)}

    def index(self, name: str) -> int:
        return self._indices[class_key(name)]

    def of(self, places: Array, numbers: Array | None = None) -> Array:
        """Indices into `names`. `places` is a record array with `time_us`, and with addresses if
        the input has them. `numbers` are the records' positions in the input, from 0."""
        return np.zeros(len(places), np.int64)

    def finish(self, count: int) -> None:
        """Once the input, of `count` packets, has been read whole."""


@dataclass
class _Unused:
    """The rules of one file that no input has matched yet."""

    path: Path
    lines: set[int]
    inputs_left: int


class _ByRule(Labels):
    def __init__(self, rules: Sequence[Rule], benign: Sequence[str], unused: _Unused) -> None:
        labels = [rule.label for rule in rules]
        self.unmatched = next(iter([*benign, *guess_benign(labels)]), BENIGN)
        super().__init__([*labels, self.unmatched], benign, str(unused.path))
        self.unused = unused
        self.rules, self.used = RuleSet(rules, both_ways=True), np.zeros(len(rules) + 1, bool)
        self.by_rule = np.array([*map(self.index, [*labels, self.unmatched])])

    def of(self, places: Array, numbers: Array | None = None) -> Array:
        if "src_low" not in (places.dtype.names or ()):
            for rule in filter(lambda rule: rule.needs_addresses, self.rules.rules):
                raise VedetteError(f"{self.source}, line {rule.line}: the input has no addresses")
        matched = self.rules.first_match(places)
        self.used[matched] = True
        return self.by_rule[matched]

    def finish(self, count: int) -> None:
        unused = self.unused
        unused.lines -= {rule.line for rule in compress(self.rules.rules, self.used)}
        unused.inputs_left -= 1
        if unused.lines and not unused.inputs_left:
            log.warning(
                "%s: nothing matches line %s", self.source, listing(sorted(unused.lines), 5)
            )


class _ByPacket(Labels):
    def __init__(
        self, first: Line, rest: Iterable[Line], benign: Sequence[str], path: Path, labelled: str
    ) -> None:
        texts, marks = dict[str, int](), array("H")
        width, first_number = len(first[1]), int(first[1][0] != "0")
        for position, (line, cells) in enumerate(chain([first], rest), first_number):
            if len(cells) != width or not cells[-1] or cells[:-1] not in ([], [str(position)]):
                expected = "one label" if width == 1 else f"packet number {position} and its label"
                raise VedetteError(f"{path}, line {line}: expected {expected}")
            marks.append(texts.setdefault(cells[-1], len(texts)))
            if len(texts) > _MOST_SPELLINGS:
                break  # there are too many classes, which is said below
        names = [*map(plain_text, texts)]
        super().__init__(names, benign, str(path))
        self.marks = np.array([*map(self.index, names)], np.int16)[np.asarray(marks)]
        self.labelled = labelled

    def of(self, places: Array, numbers: Array | None = None) -> Array:
        if numbers is None:
            raise VedetteError(f"{self.source}: labels packets, and {self.labelled} needs rules")
        return self.marks.take(numbers, mode="clip").astype(np.int64)

    def finish(self, count: int) -> None:
        if count != len(self.marks):
            raise VedetteError(
                f"{self.source}: has {counted(len(self.marks), 'label')}, and {self.labelled} has "
                f"{counted(count, 'packet')}"
            )


def joined(labels: Sequence[Labels]) -> Labels:
    """The names of all."""
    benign = [name for own in labels for name in own.benign]
    return Labels((name for own in labels for name in own.names), benign, "the labels")


def labels_of(reading: Reading, *, required: bool = True) -> list[Labels]:
    """For each stream: from --labels, else the FILE.labels.csv beside it, else its folder's name.

    Where none is `required`, a stream without is benign.
    """
    if reading.label_column is not None:
        raise VedetteError(f"{reading.name}: has no columns for --label; did you mean --labels?")
    if reading.labels:
        return _from_file(reading.labels, reading.streams, reading.benign)
    folders, found = _folder_classes(reading), []
    for stream in reading.streams:
        if stream.file and (beside := next(filter(Path.is_file, label_files(stream.file)), None)):
            found += _from_file(beside, [stream], reading.benign)
        elif required and stream not in folders:
            raise VedetteError(
                f"{stream.name}: has no labels. Give --labels FILE, or put the inputs in folders "
                "named by class; `train --benign-only` needs none"
            )
        else:
            has_benign = any(_is_benign(name, reading) for name in folders.values())
            name = folders.get(stream, BENIGN) if required or has_benign else BENIGN
            found.append(Labels([name], reading.benign, stream.name))
    return found


def _is_benign(name: str, reading: Reading) -> bool:
    return is_benign_word(name) or class_key(name) in map(class_key, reading.benign)


def _folder_classes(reading: Reading) -> dict[Stream, str]:
    """An input's own folder, unless it lies deeper in one whose name says benign."""
    folders = {s: Path(s.name).absolute().parent for s in reading.streams if not s.pipe}
    if not folders:
        return {}
    common = Path(os.path.commonpath([*folders.values()]))
    below = {stream: folder.relative_to(common).parts for stream, folder in folders.items()}
    has_benign_folder = any(_is_benign(name, reading) for parts in below.values() for name in parts)
    if _is_benign(common.name, reading) and not has_benign_folder:
        return dict.fromkeys(folders, common.name)
    return {
        stream: next((name for name in parts if _is_benign(name, reading)), parts[-1])
        for stream, parts in below.items()
        if parts
    }


def _from_file(path: Path, streams: Sequence[Stream], benign: Sequence[str]) -> list[Labels]:
    lines = read_lines(path)
    if (first := next(lines, None)) is None:
        raise VedetteError(f"{path}: is empty")
    titles = [column_name(cell) for cell in first[1]]
    if not set(titles) & (set(COLUMNS) - {"label"}):
        has_header = titles[-1] == "label" and all(map(_NUMBER_TITLE.fullmatch, titles[:-1]))
        first_row = next(lines, None) if has_header else first
        if len(titles) > 2 or not first_row:
            raise VedetteError(
                f"{path}: is neither one label per packet nor rules, whose first line names "
                f"columns among {listing(COLUMNS)}"
            )
        if len(streams) > 1:
            raise VedetteError(
                f"{path}: labels the packets of one input; for several, put each one's labels "
                f"beside it as FILE{LABELS_SUFFIX}"
            )
        return [_ByPacket(first_row, lines, benign, path, streams[0].name)]
    rules = parse_rules(path, first[1], lines)
    for rule in filter(lambda rule: not rule.label, rules):
        raise VedetteError(f"{path}, line {rule.line}: the rule has no label")
    own = [[rule for rule in rules if _names(rule.file, stream)] for stream in streams]
    # A capture with no rules is benign. But with rules left over too, a name may be mistyped.
    if not all(own) and (strays := set(rules).difference(*own)):
        rule, stream = min(strays, key=lambda rule: rule.line), streams[own.index([])]
        raise VedetteError(
            f"{path}, line {rule.line}: no input is named {rule.file}, and no rule is for "
            f"{stream.name}; correct the name, or add a rule that labels that input benign"
        )
    unused = _Unused(path, {rule.line for rules in own for rule in rules}, len(own))
    return [_ByRule(each, benign, unused) for each in own]


def _names(pattern: str, stream: Stream) -> bool:
    """By the end of its path, or a folder on it. The compression's suffix may be left out."""
    wanted = PurePath(PACKING.sub("", pattern.replace("\\", "/"))).parts
    path = Path(PACKING.sub("", stream.name)).absolute()
    return not wanted or any(
        all(a == b or fnmatchcase(a, b) for a, b in zip(tail, wanted, strict=True))
        for place in (path, path.with_suffix(""), *path.parents)
        if len(tail := place.parts[-len(wanted) :]) == len(wanted)
    )
