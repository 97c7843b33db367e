"""Labelled streams held in memory: splitting them, and running a model over them."""

from collections.abc import Iterator, Sequence

import numpy as np

from vedette.compiler import Streams
from vedette.evaluate import Outcome
from vedette.graph import Array, Detector, Graph
from vedette.learn.ceiling import EVEN_ODDS
from vedette.learn.split import VALIDATION_SHARE
from vedette.sources.avtp import INPUTS, layout
from vedette.sources.avtp.recordings import Recorded
from vedette.sources.labels import BENIGN

CLASSES = (BENIGN, layout.INJECTED)
_FRAMES_AT_ONCE = 1 << 16
_ENOUGH_STREAMS = 10


def as_detector(graph: Graph) -> Detector:
    return Detector(graph, INPUTS, CLASSES, CLASSES[:1], threshold=EVEN_ODDS, source="avtp")


def split_streams(streams: Sequence[Recorded], seed: int) -> tuple[list[Recorded], list[Recorded]]:
    """Neighbouring frames are alike, so validation gets whole streams, or else the end of each."""
    if len(streams) < _ENOUGH_STREAMS:
        cuts = [(stream, round((1 - VALIDATION_SHARE) * len(stream))) for stream in streams]
        return [s[:cut] for s, cut in cuts], [s[cut:] for s, cut in cuts if cut < len(s)]
    shuffled = [streams[at] for at in np.random.default_rng(seed).permutation(len(streams))]
    shuffled.sort(key=lambda stream: not stream.injected.any())  # so each side gets its share
    every = round(1 / VALIDATION_SHARE)
    return [s for at, s in enumerate(shuffled) if at % every != 1], shuffled[1::every]


def run_over(graph: Graph, streams: Sequence[Recorded]) -> Iterator[tuple[Recorded, list[Array]]]:
    """A graph's outputs, for a piece of a stream at a time."""
    running = Streams(graph)
    for stream in streams:
        running.restart()
        for start in range(0, len(stream), _FRAMES_AT_ONCE):
            piece = stream[start : start + _FRAMES_AT_ONCE]
            yield piece, running(piece.headers)


def scores_of(graph: Graph, streams: Sequence[Recorded]) -> Array:
    return np.concatenate([outputs[0][:, 1] for _, outputs in run_over(graph, streams)])


def outcome_of(is_attack: Array, scores: Array, threshold: float = EVEN_ODDS) -> Outcome:
    truth, predicted = is_attack.astype(np.int8), (scores > threshold).astype(np.int8)
    return Outcome(CLASSES, np.array([False, True]), truth, predicted, scores)
