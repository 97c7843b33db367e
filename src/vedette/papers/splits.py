"""The data sets of KD-IDS and LiteShield, split as those papers do, and again without leaks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vedette.graph import Array
from vedette.learn.vocabulary import trim_vocabularies
from vedette.papers import protocol
from vedette.sources import Dataset
from vedette.sources.tables import Table

# Of the official training and test files.
_NSL_KDD_ROWS, _UNSW_ROWS = (125_973, 22_544), (175_341, 82_332)
_TEST_SHARE, _UAV_TEST_SHARE = 0.2, 0.45
_PLACE_OR_TIME = re.compile(r"(time|lat|lon|ref_|alt|terrain_alt|dist_bottom).*|[xyz]")


@dataclass(frozen=True)
class LeakFree:
    data: Dataset
    folds: Sequence[Array]  # each a mask of test rows
    closed: str  # what makes it so
    name: str = "leak-free"

    @property
    def note(self) -> str:
        return f"{self.name.capitalize()}: {self.closed}."


@dataclass(frozen=True)
class Split:
    tables: Sequence[Table]
    data: Dataset
    is_test: Array
    how: str
    leak_free: LeakFree | None
    is_papers: bool = True

    @property
    def note(self) -> str:
        return f"{len(self.is_test):,} rows from {protocol.file_names(self.tables)}; {self.how}."


def sides(data: Dataset, is_test: Array) -> tuple[Dataset, Dataset]:
    """The training rows, with only their own categories, and the test rows."""
    return trim_vocabularies(data.rows(~is_test), min_rows=1), data.rows(is_test)


def _at_random(
    tables: Sequence[Table], data: Dataset, seed: int, share: float = _TEST_SHARE
) -> Split:
    honest = protocol.without_identities(data, tables[0])
    leak_free = LeakFree(
        honest,
        [protocol.stratified(honest, share, seed, leak_free=True)],
        "identity columns dropped, duplicates kept on one side",
    )
    how = f"a stratified {1 - share:.0%} to {share:.0%} split"
    return Split(tables, data, protocol.stratified(data, share, seed), how, leak_free)


def _official(
    tables: Sequence[Table], rows: tuple[int, int], without: str, seed: int
) -> Split | None:
    """The two files are known by their lengths, as names get swapped. Else the longest is split."""
    if not (by_length := {protocol.count_rows(table): table for table in tables}):
        return None
    if not set(rows) <= set(by_length):
        longest = [by_length[max(by_length)]]
        data = protocol.read_as_published(longest, without)
        return replace(_at_random(longest, data, seed), is_papers=False)
    pair = [by_length[length] for length in rows]
    data, is_test = protocol.read_as_published(pair, without), np.arange(sum(rows)) >= rows[0]
    honest = protocol.without_identities(data, pair[0])
    leak_free = LeakFree(honest, [is_test], "identity columns dropped")
    leaks = honest.inputs != data.inputs
    return Split(pair, data, is_test, "the official split", leak_free if leaks else None)


def _finite_rows(data: Dataset) -> Dataset:
    """The paper's class counts are those left after dropping rows with NaN or infinity."""
    return data.rows(np.asarray(np.isfinite(data.features).all(axis=1)))


def nsl_kdd(tables: Sequence[Table], seed: int) -> Split | None:
    # Only the text files have the attack names; the ARFF copies are binary.
    found = [t for t in protocol.of_profile(tables, "NSL-KDD") if t.find("label")]
    return _official(found, _NSL_KDD_ROWS, "difficulty", seed)


def unsw_nb15(tables: Sequence[Table], seed: int) -> Split | None:
    return _official(protocol.of_profile(tables, "UNSW-NB15"), _UNSW_ROWS, "id", seed)


def cic_ids2017(tables: Sequence[Table], seed: int) -> Split | None:
    # The paper's MachineLearningCSV files, not the labelled flows or the corrected release.
    found = [t for t in protocol.of_profile(tables, "CIC-IDS2017") if not t.find("flow_id")]
    if not found:
        return None
    data = _finite_rows(protocol.read_as_published(found, "", families=True))
    return _at_random(found, protocol.without_classes(data, ["Infiltration", "Heartbleed"]), seed)


def iotid20(tables: Sequence[Table], seed: int) -> Split | None:
    if not (found := protocol.of_profile(tables, "IoTID20")):
        return None
    widest = [max(found, key=lambda table: table.raw.width)]
    data = protocol.read_as_published(widest, "flow_id src_ip dst_ip timestamp")
    return _at_random(widest, _finite_rows(data), seed)


def uav(flights: Sequence[Table], seed: int) -> Split | None:
    """The merged tables of the two attack flights, whose labels say only `malicious`."""
    if not flights:
        return None
    data = protocol.read_as_published(flights, "")
    flight = (np.arange(len(data.labels)) >= protocol.count_rows(flights[0])).astype(int)
    labels = np.where(data.row_is_attack, 1 + flight, 0)
    classes = ("Benign", "Jamming", "Spoofing")
    data = replace(data, labels=labels, kinds=labels, classes=classes, benign=classes[:1])
    kept = [i for i, entry in enumerate(data.inputs) if not _PLACE_OR_TIME.fullmatch(entry.name)]
    closed = (
        "no clock or position; each flight is judged by a model of the other, and the two are "
        "pooled. With one flight for each attack, that can only tell attack from benign"
    )
    folds = [flight == 0, flight == 1]
    leak_free = LeakFree(data.columns(kept).binary(), folds, closed, "flight-wise")
    return replace(_at_random(flights, data, seed, _UAV_TEST_SHARE), leak_free=leak_free)
