"""FedTransKD-IDS: a CNN federated on BoT-IoT, and each node's head on it, also on UNSW-NB15."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from vedette.errors import VedetteError, needs_extra
from vedette.evaluate import Metrics
from vedette.graph import Array, Detector, Input
from vedette.learn.split import duplicate_groups
from vedette.papers import protocol
from vedette.papers.sections import RoundsSection, Row, Section, accuracy_cells, percent
from vedette.sources import Dataset
from vedette.sources.labels import class_key
from vedette.sources.options import TableOptions
from vedette.sources.tables import Table
from vedette.sources.tables.dataset import load_dataset

with needs_extra("federate"):
    from vedette.federate.gains import judge
    from vedette.federate.partition import deal, partition
    from vedette.federate.settings import Settings
    from vedette.federate.simulation import simulate
    from vedette.federate.site_data import TABLE, SiteData, with_held_out
    from vedette.federate.transfer import transfer

NODES = 5
# The abstract's peak figures. Those of each node are only drawn.
PUBLISHED_ACCURACY, PUBLISHED_RECALL = 99.18, 99.99
# Each input under UNSW-NB15's name, and BoT-IoT's where that differs.
_NUMBERS = (
    *("srcip", "sport", "dstip", "dsport"),
    *("spkts", "dpkts", "sbytes", "dbytes", "stime", "ltime", "dur"),
)
_IN_BOT_IOT = {"srcip": "saddr", "dstip": "daddr", "dsport": "dport"}
_ONE_HOT = {
    "proto": ("tcp", "udp", "icmp", "arp", "igmp"),
    "state": ("rst", "req", "int", "fin", "con", "eco", "acc", "par"),
}
_LEAKS = ("srcip", "dstip", "stime", "ltime")
_TRAINED_CLASSES = ("normal", "generic", "exploits", "dos", "reconnaissance")
# The nodes that have reconnaissance.
_SPLITS = {
    "uniform": (1, 1, 1, 1, 1),
    "imbalance 1": (1, 0, 1, 0, 1),
    "imbalance 2": (1, 0, 0, 0, 1),
}
_ROUNDS, _STEPS, _HEAD_EPOCHS = 20, 40, 20
_TEST_SHARE = 0.2


def paper_inputs(tables: Sequence[Table]) -> Dataset:
    """The 24 inputs, in the rows whose protocol and state the paper knows."""
    titles = [name if tables[0].find(name) else _IN_BOT_IOT.get(name, name) for name in _NUMBERS]
    data = load_dataset(
        tables, TableOptions(features=(*titles, *_ONE_HOT), max_rows=protocol.EVERY_ROW)
    )
    named = {entry.name: (entry, data.features[:, at]) for at, entry in enumerate(data.inputs)}
    found = [named[column.name] for column in tables[0].require([*titles, *_ONE_HOT])]
    columns = {name: _as_number(*column) for name, column in zip(_NUMBERS, found, strict=False)}
    is_known = np.ones(len(data.labels), bool)
    for (name, texts), (entry, codes) in zip(_ONE_HOT.items(), found[len(titles) :], strict=True):
        code_of = {text: code for code, text in enumerate(entry.vocabulary or ())}
        flags = {f"{name}_{text}": codes == code_of.get(text, np.nan) for text in texts}
        columns, is_known = columns | flags, is_known & np.any(list(flags.values()), axis=0)
    features = np.column_stack(list(columns.values())).astype(np.float32)
    return replace(data, features=features, inputs=tuple(map(Input, columns))).rows(is_known)


def _as_number(entry: Input, values: Array) -> Array:
    """An address counts as its last group, which is hexadecimal in IPv6."""
    if entry.vocabulary is None:
        return values

    def last_group(text: str) -> float:
        try:
            return int(text.replace(":", ".").rpartition(".")[2], 16 if ":" in text else 0)
        except ValueError:
            return np.nan

    numbers = np.array([*map(last_group, entry.vocabulary), np.nan])
    return numbers[np.nan_to_num(values, nan=-1).astype(int)]


def _bot_iot(tables: Sequence[Table], seed: int) -> tuple[list[SiteData], Dataset, list[str]]:
    found = sorted(protocol.of_profile(tables, "BoT-IoT"), key=lambda table: table.name)
    tests = [table for table in found if "test" in Path(table.name).name.lower()]
    parts = [table for table in found if table not in tests]
    if not (parts and tests):
        raise VedetteError("--data needs BoT-IoT's partitions, and a file with `test` in its name")
    notes = [f"Nodes: {protocol.file_names(parts)}. Test: {protocol.file_names(tests)}."]
    if len(parts) == NODES:
        nodes = [
            SiteData(f"node {at}", TABLE, with_held_out(paper_inputs([part]), seed))
            for at, part in enumerate(parts)
        ]
    else:
        notes.append("NOT COMPARABLE: these are not the five partitions, so they are split anew.")
        nodes = partition(
            SiteData("", TABLE, with_held_out(paper_inputs(parts), seed)), NODES, None, seed
        )
    return nodes, paper_inputs(tests).binary(), notes


def _unsw(tables: Sequence[Table], seed: int) -> tuple[Dataset, Dataset]:
    """As in the paper's DET_TEST, the test has kinds of attack that no node trains on."""
    data = paper_inputs(tables)
    data = data.rows(np.unique(duplicate_groups(data.features)))  # the files may overlap
    is_test = protocol.stratified(_without_leaks(data), _TEST_SHARE, seed, leak_free=True)
    unknown = [name for name in data.classes if class_key(name) not in _TRAINED_CLASSES]
    train = protocol.without_classes(data.rows(~is_test), unknown)
    return with_held_out(train, seed), data.rows(is_test).binary()


def _without_leaks(data: Dataset) -> Dataset:
    return data.columns([at for at, entry in enumerate(data.inputs) if entry.name not in _LEAKS])


def _row(
    name: str, metrics: Metrics, alone: Metrics | None = None, both: Metrics | None = None
) -> Row:
    (true_negatives, false_positives), (false_negatives, true_positives) = metrics.confusion
    attack = metrics.classes[1]
    return {
        "Model": name,
        **accuracy_cells(metrics),
        "Precision": percent(attack.precision),
        "Recall": percent(attack.recall),
        "F1": percent(attack.f1),
        "TP": true_positives,
        "FN": false_negatives,
        "FP": false_positives,
        "TN": true_negatives,
        "Alone": alone and percent(alone.accuracy),
        "Both": both and percent(both.accuracy),
        "Gain": both and alone and percent(both.accuracy - alone.accuracy),
    }


def _rows(
    shared: Detector, nodes: Sequence[SiteData], test: Dataset, epochs: int, seed: int
) -> list[Row]:
    rows = [_row("Shared CNN", judge(shared, test))]
    for at, node in enumerate(nodes):
        result = transfer(shared, node, seed, epochs=epochs)
        models = result.head, result.alone, result.detector
        rows.append(_row(f"Node {at}", *(judge(model, test) for model in models)))
    return rows


def reproduce(folder: Path, epochs: int | None, seed: int) -> Iterator[Section]:
    tables = protocol.known_tables(folder)
    nodes, test, notes = _bot_iot(tables, seed)
    notes += [
        f"The paper's best figures: accuracy {PUBLISHED_ACCURACY}, recall {PUBLISHED_RECALL}.",
        "A node's figures are its head's, as in the paper. Alone is the accuracy of boosted "
        "trees on its rows only, and Both that of Vedette's site model, made from the two.",
    ]
    if not (raw := protocol.of_profile(tables, "UNSW-NB15 raw")):
        notes.append("No transfer: the folder has no raw UNSW-NB15 file (49 columns).")
    unsw = _unsw(raw, seed) if raw else None
    settings = Settings(
        network="cnn", binary=True, rounds=epochs or _ROUNDS, steps=_STEPS, seed=seed
    )
    variants = {"24 inputs": lambda data: data, "no addresses or times": _without_leaks}
    for variant, view in variants.items():
        sites = [replace(node, rows=view(node.rows)) for node in nodes]
        history = simulate(sites, settings)
        shared, heads = history.detector, (epochs or _HEAD_EPOCHS, seed)
        title = f"FedTransKD-IDS on BoT-IoT, {variant}"
        yield RoundsSection(title, notes, _rows(shared, sites, test, *heads), history.record.curve)
        if not unsw:
            continue
        train, unsw_test = unsw
        said = [
            f"{len(train.labels):,} rows for the nodes and {len(unsw_test.labels):,} for the "
            f"test, from {protocol.file_names(raw)}.",
            "NOT COMPARABLE: the paper's partitions and its DET_TEST are other rows.",
        ]
        is_scan = np.array([[class_key(name) == "reconnaissance"] for name in train.classes])
        for name, has_scans in _SPLITS.items():
            sites = deal(SiteData("", TABLE, view(train)), np.where(is_scan, has_scans, 1), seed)
            title = f"FedTransKD-IDS on UNSW-NB15, {name}, {variant}"
            yield Section(title, said, _rows(shared, sites, unsw_test, *heads))
