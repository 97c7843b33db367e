"""A site's own model: the shared backbone, frozen, under a head that the site trains.

The backbone is all but the last two dense layers. The head reads its features and also the site's
own columns, and starts as a copy of those two layers with further neurons beside them.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from vedette.console import listing, log
from vedette.errors import VedetteError
from vedette.federate.site_data import SiteData, matching_columns, shared_classes
from vedette.graph import Array, Detector, Graph, Input, evaluate, ops
from vedette.graph.signals import Signal, concat, record, trace
from vedette.learn import assemble
from vedette.learn.ceiling import EVEN_ODDS
from vedette.learn.encoding import Encoding, log_encoding
from vedette.learn.layers import Layer, float_graph
from vedette.learn.network import Examples, Schedule, fit_network, initial_layers
from vedette.learn.results import Budget
from vedette.learn.split import duplicate_groups, held_out
from vedette.learn.vocabulary import trim_vocabularies
from vedette.sources import Dataset
from vedette.sources.labels import ATTACK
from vedette.sources.thinning import thin

_NEW_NEURONS = 48
_STEPS, _MOST_EPOCHS = 3_000, 60
_LEARNING_RATE = 4e-3
_STOPPING_SHARE = 0.15
_MAX_ROWS = 200_000
_ROWS_AT_ONCE = 4096
# With fewer rows of a class, a site leaves it to the teacher, unless that costs more false alarms.
_ROWS_TO_LEARN_A_CLASS = 30
_FALSE_ALARMS_FOR_A_CLASS = 0.01


@dataclass(frozen=True)
class Transfer:
    detector: Detector
    rows: Dataset  # the site's, in the detector's classes
    carried: tuple[str, ...]  # columns that the shared model reads and the site has
    lacking: tuple[str, ...]  # those that the site has not
    own: tuple[str, ...]  # those that only the head reads
    borrowed: tuple[str, ...]  # classes that the teacher answers for


def in_blocks(graph: Graph, features: Array) -> Array:
    blocks = np.split(features, range(_ROWS_AT_ONCE, len(features), _ROWS_AT_ONCE))
    return np.concatenate([evaluate(graph, block)[0] for block in blocks])


def split_teacher(shared: Detector) -> tuple[Graph, ops.Dense, ops.Dense]:
    """Its backbone, its last hidden layer and its output layer."""
    graph = shared.graph
    match [node.op for node in graph.nodes[-3:]]:
        case [ops.Dense(relu=True) as hidden, ops.Dense(relu=False) as last, ops.Softmax()]:
            end = len(graph.nodes)
            is_chain = [node.inputs for node in graph.nodes[-3:]] == [(end - n,) for n in (3, 2, 1)]
            if is_chain and not graph.states and len(shared.benign) == 1:
                return Graph(graph.input, graph.nodes[:-3], (end - 3,)), hidden, last
    raise VedetteError("the model is not the shared one of a federation")


def transfer(
    shared: Detector, site: SiteData, seed: int, *, binary: bool = False, epochs: int | None = None
) -> Transfer:
    backbone, hidden, last = split_teacher(shared)
    if shared.source != site.source:
        raise VedetteError(
            f"{site.name}: has {site.source} rows, and the model {shared.source} rows"
        )
    data, places = _in_site_classes(site.rows, shared, binary or shared.card.get("binary") is True)
    data = _in_site_inputs(data, shared)
    found = matching_columns(data.inputs, shared.inputs)
    if not any(column is not None for column in found):
        names = listing(entry.name for entry in shared.inputs)
        raise VedetteError(f"{site.name}: has none of the shared model's columns ({names})")
    train = thin(replace(site, rows=data).train, _MAX_ROWS, seed)
    if not len(train.labels):
        raise VedetteError(f"{site.name}: has no training rows")

    raw = record(len(data.inputs))
    padded = concat(raw, np.nan) if None in found else raw
    features = padded[[len(raw) if at is None else at for at in found]].then(backbone)
    teacher = features.then(hidden, last, ops.Softmax())
    if not np.array_equal(places, np.eye(len(data.classes))):
        teacher = teacher.then(ops.Dense(places, np.zeros(len(data.classes))))
    taught = in_blocks(trace(teacher), train.features)
    head = _train_head(
        site.name, raw, features, _warm_start(hidden, last, places), train, taught, seed, epochs
    )
    is_borrowed = _borrowed(train, taught) & places.any(axis=0)
    if is_borrowed.any():
        lent = teacher * is_borrowed
        head = head * (1 - lent.sum()) + lent

    blank = assemble.blank_detector(train, seed, Budget())
    card = {"model": "site head on a shared backbone", **blank.card}
    detector = replace(blank, graph=trace(head), threshold=EVEN_ODDS, source=site.source, card=card)
    return Transfer(
        detector,
        data,
        carried=tuple(data.inputs[at].name for at in found if at is not None),
        lacking=tuple(e.name for e, at in zip(shared.inputs, found, strict=True) if at is None),
        own=tuple(entry.name for at, entry in enumerate(data.inputs) if at not in found),
        borrowed=tuple(np.array(data.classes)[is_borrowed].tolist()),
    )


def describe(name: str, result: Transfer) -> None:
    if result.lacking or result.own:
        log.info("%s: columns that carry over: %s", name, listing(result.carried, 60))
    if result.lacking:
        log.info("%s: shared columns that it lacks: %s", name, listing(result.lacking, 60))
    if result.own:
        log.info("%s: columns that only its head reads: %s", name, listing(result.own, 60))


def _in_site_classes(data: Dataset, shared: Detector, is_binary: bool) -> tuple[Dataset, Array]:
    """The shared classes, then the site's others. Also a matrix from the teacher's to these."""
    attacks = [name for name in shared.classes if name not in shared.benign]
    classes = [*(data.benign or shared.benign)[:1], *attacks]
    if is_binary:
        is_named = len(attacks) == 1 and data.is_attack.sum() <= 1
        classes[1:] = attacks if is_named else [ATTACK]
    labels = shared_classes(data, classes, is_binary)
    for own in np.flatnonzero(labels < 0):
        labels[own] = len(classes)
        classes.append(data.classes[own])
    columns = np.minimum(np.cumsum(shared.is_attack), 1 if is_binary else len(classes))
    data = replace(
        data,
        labels=labels[data.labels],
        classes=tuple(classes),
        benign=tuple(classes[:1]),
        benign_labels=data.benign_labels or tuple(classes[:1]),
    )
    return data, np.eye(len(classes))[columns * shared.is_attack]


def _in_site_inputs(data: Dataset, shared: Detector) -> Dataset:
    """A shared category keeps its index, and the backbone takes any later one as unseen."""
    data = trim_vocabularies(data)
    found = dict(zip(matching_columns(data.inputs, shared.inputs), shared.inputs, strict=True))
    inputs = []
    for at, entry in enumerate(data.inputs):
        if at in found and entry.vocabulary is not None:
            texts = dict.fromkeys([*(found[at].vocabulary or ()), *entry.vocabulary])
            inputs.append(Input(entry.name, tuple(texts)))
        elif at in found or len(np.unique(data.features[:, at])) > 1:
            inputs.append(entry)
    return replace(data, features=data.features_for(inputs), inputs=tuple(inputs))


def _warm_start(hidden: ops.Dense, last: ops.Dense, places: Array) -> tuple[Layer, Layer]:
    mix = places / np.maximum(places.sum(axis=0), 1)
    return Layer(hidden.weights, hidden.bias), Layer(last.weights @ mix, last.bias @ mix)


def _train_head(
    name: str,
    raw: Signal,
    features: Signal,
    warm: tuple[Layer, Layer],
    train: Dataset,
    taught: Array,
    seed: int,
    epochs: int | None,
) -> Signal:
    """The head is an ordinary network, on rows that have the backbone's features added."""
    own = log_encoding(train)
    widened = concat(raw, features, raw.then(*own.steps))
    rows = in_blocks(trace(widened), train.features)
    # Features that are large on these rows, as another network's traffic can make them, are scaled.
    scale = np.maximum(1, np.sqrt(np.square(rows[:, len(raw) :][:, : len(features)]).mean(axis=0)))
    encoding = Encoding(
        len(widened),
        (ops.Slice(len(raw), len(widened)),),
        np.concatenate([0 * scale, own.mean]),
        np.concatenate([scale, own.deviation]),
        own.categories,
    )
    width, (hidden, last) = encoding.numeric_width + encoding.one_hot_width, warm
    (new,) = initial_layers([width, _NEW_NEURONS], seed)
    copied = np.pad(hidden.weights * scale[:, np.newaxis], ((0, width - len(features)), (0, 0)))
    start = [
        Layer(np.hstack([copied, new.weights]), np.concatenate([hidden.bias, new.bias])),
        Layer(np.pad(last.weights, ((0, _NEW_NEURONS), (0, 0))), last.bias),
    ]
    # On another network's traffic the teacher is often wrong, and there it is not followed.
    is_right = taught.argmax(axis=1) == train.labels
    soft = np.where(is_right[:, np.newaxis], taught, np.eye(len(train.classes))[train.labels])
    learning, stopping = (
        Examples(rows[part], train.labels[part], train.weights[part], soft[part])
        for part in stopping_split(train, seed)
    )
    batch_rows = min(256, max(32, len(rows) // 32))
    epochs = epochs or min(_MOST_EPOCHS, math.ceil(_STEPS * batch_rows / len(rows)))
    schedule = Schedule(epochs, batch_rows, _LEARNING_RATE, patience=max(3, epochs // 3))
    layers, _ = fit_network(name, encoding, start, learning, stopping, schedule, seed)
    return widened.then(float_graph(encoding, layers))


def stopping_split(train: Dataset, seed: int) -> tuple[Array, Array]:
    """Masks of the rows to learn from, and of those that say when to stop."""
    stops = held_out(train.kinds, duplicate_groups(train.features), _STOPPING_SHARE, seed)
    return (~stops, stops) if stops.any() and not stops.all() else (stops | ~stops,) * 2


def _borrowed(train: Dataset, taught: Array) -> Array:
    """A head would unlearn a class that it never meets, so the teacher's word on it stands."""
    count, is_benign = len(train.classes), train.labels == 0
    is_scarce = np.bincount(train.labels, minlength=count) < _ROWS_TO_LEARN_A_CLASS
    alarms = np.bincount(taught[is_benign].argmax(axis=1), minlength=count)
    alarms[0] = 0
    return is_scarce & (alarms <= _FALSE_ALARMS_FOR_A_CLASS * is_benign.sum())
