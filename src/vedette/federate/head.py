"""A site's head on the frozen backbone, which is all but the shared model's last two layers.

The head reads the backbone's features and also the site's own columns. It starts as a copy of those
two layers, with further neurons beside them.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from vedette.errors import VedetteError
from vedette.federate.alone import Stopping
from vedette.federate.learner import presence_offsets
from vedette.graph import Array, Detector, Graph, ops
from vedette.graph.signals import Signal, concat, record, trace
from vedette.learn.encoding import Encoding, in_blocks, log_encoding
from vedette.learn.neural.layers import Layer, float_graph
from vedette.learn.neural.network import Examples, Schedule, fit_network, initial_layers
from vedette.sources import Dataset

_NEW_NEURONS = 48
_STEPS, _MOST_EPOCHS = 3_000, 60
_LEARNING_RATE = 4e-3
_LEAST_SHARE = 1e-9


@dataclass(frozen=True)
class Teacher:
    """The shared model, in parts."""

    backbone: Graph
    hidden: ops.Dense
    last: ops.Dense
    shares: Array  # of its classes in the federation

    @classmethod
    def of(cls, shared: Detector) -> Teacher:
        graph, end = shared.graph, len(shared.graph.nodes)
        tail = graph.nodes[-3:]
        match [node.op for node in tail], shared.card.get("shares"):
            case [ops.Dense() as hidden, ops.Dense() as last, ops.Softmax()], [*shares]:
                sources = [tuple(node.inputs) for node in tail]
                is_chain = sources == [(end - 3,), (end - 2,), (end - 1,)] and not graph.states
                has_shares = [type(share) for share in shares] == [float] * len(shared.classes)
                if is_chain and has_shares and shared.benign == shared.classes[:1]:
                    backbone = Graph(graph.input, graph.nodes[:-3], (end - 3,))
                    return cls(backbone, hidden, last, np.clip(shares, _LEAST_SHARE, 1))
        raise VedetteError(
            "the model is not the shared one of a federation; give what `federate server` or "
            "`simulate` wrote to -o, or a site's NAME.shared.vdt"
        )

    def at_site(self, train: Dataset, places: Array) -> Teacher:
        """Expecting the site's mix of classes. `places` maps its own classes to the site's."""
        own = np.bincount(train.labels, train.weights, len(train.classes)) / train.weights.sum()
        offsets = presence_offsets(places @ own / (places @ (self.shares @ places)))
        return replace(self, last=replace(self.last, bias=self.last.bias + offsets))

    def verdict(self, features: Signal, places: Array) -> Signal:
        probabilities = features.then(self.hidden, self.last, ops.Softmax())
        if np.array_equal(places, np.eye(len(places))):
            return probabilities
        return probabilities.then(ops.Dense(places, np.zeros(places.shape[1])))


def train_head(
    raw: Signal,
    features: Signal,
    teacher: Teacher,
    places: Array,
    train: Dataset,
    parts: Stopping,
    seed: int,
    epochs: int | None,
) -> Signal:
    """The head is an ordinary network, on rows that have the backbone's `features` added."""
    own, teacher = log_encoding(train), teacher.at_site(train, places)
    widened = concat(raw, features, raw.then(*own.steps))
    rows = in_blocks(trace(widened), train.features)
    found = rows[:, len(raw) : len(raw) + len(features)]
    # Features that are large on these rows, as another network's traffic can make them, are scaled.
    scale = np.maximum(1, np.sqrt(np.square(found).mean(axis=0)))
    encoding = Encoding(
        len(widened),
        (ops.Slice(len(raw), len(widened)),),
        np.concatenate([0 * scale, own.mean]),
        np.concatenate([scale, own.deviation]),
        own.categories,
    )
    width = encoding.numeric_width + encoding.one_hot_width
    start = _warm_start(teacher, places, scale, width, seed)
    taught = in_blocks(trace(teacher.verdict(record(len(features)), places)), found)
    # On another network's traffic the teacher is often wrong, and there it is not followed.
    is_right = taught.argmax(axis=1) == train.labels
    soft = np.where(is_right[:, np.newaxis], taught, np.eye(len(train.classes))[train.labels])
    learning, stopping = (
        Examples(rows[part], train.labels[part], train.weights[part], soft[part]) for part in parts
    )
    batch_rows = min(256, max(32, len(rows) // 32))
    epochs = epochs or min(_MOST_EPOCHS, math.ceil(_STEPS * batch_rows / len(rows)))
    schedule = Schedule(epochs, batch_rows, _LEARNING_RATE, patience=max(3, epochs // 3))
    layers, _ = fit_network("head", encoding, start, learning, stopping, schedule, seed)
    return widened.then(float_graph(encoding, layers))


def _warm_start(
    teacher: Teacher, places: Array, scale: Array, width: int, seed: int
) -> list[Layer]:
    """The new neurons and the site's own columns count for nothing at first."""
    hidden, last, mix = teacher.hidden, teacher.last, places / np.maximum(places.sum(axis=0), 1)
    (new,) = initial_layers([width, _NEW_NEURONS], seed)
    copied = np.pad(hidden.weights * scale[:, np.newaxis], ((0, width - len(scale)), (0, 0)))
    return [
        Layer(np.hstack([copied, new.weights]), np.concatenate([hidden.bias, new.bias])),
        Layer(np.pad(last.weights @ mix, ((0, _NEW_NEURONS), (0, 0))), last.bias @ mix),
    ]
