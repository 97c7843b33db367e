"""The cnn families: the paper's steps, from windows to a graph."""

from dataclasses import replace

import numpy as np

from vedette.graph import Array, Detector, Graph
from vedette.learn.avtp import cnn_training
from vedette.learn.avtp.cnn import Network
from vedette.learn.avtp.cnn_training import Schedule, Teacher, remembering
from vedette.learn.avtp.graphs import float_graph, int8_graph
from vedette.learn.avtp.shapes import SHAPES, TEACHER
from vedette.learn.avtp.streams import scores_of
from vedette.learn.avtp.windows import Windows, windows_of
from vedette.learn.options import NO_TEACHER, TrainOptions
from vedette.sources.avtp.recordings import Recorded

# A short run: about two minutes of one core for the teacher.
QUICK = Schedule(epochs=8, batch_windows=32, epoch_windows=6400, anneal=True)
CHECKED_WINDOWS = 1000


def trained(
    family: str,
    train: Windows,
    validation: Windows,
    schedule: Schedule,
    seed: int,
    teacher: Teacher | None = None,
) -> Network:
    start = Network(SHAPES[family], seed)
    return cnn_training.fit(family, start, train, validation, schedule, seed, teacher)


def fit(
    train: list[Recorded], validation: list[Recorded], options: TrainOptions
) -> tuple[Graph, str]:
    """The graph and its name. A student learns from cnn-teacher unless told otherwise."""
    learning, seed = windows_of(train), options.seed
    judging = windows_of(validation).sample(CHECKED_WINDOWS * options.effort, seed)
    schedule = replace(QUICK, epochs=options.epochs or QUICK.epochs * options.effort)
    asked = options.teacher or (NO_TEACHER if options.family == TEACHER else TEACHER)
    teacher, traits = None, [options.family]
    if isinstance(asked, Detector):
        teacher = _given_teacher(asked, train, learning)
        traits.append("from the given model")
    elif asked != NO_TEACHER:
        teacher = remembering(trained(asked, learning, judging, schedule, seed), learning)
        traits.append(f"from {asked}")
    network = trained(options.family, learning, judging, schedule, seed, teacher)
    if options.prune:
        pruning = replace(schedule, sparsity=options.prune)
        network = cnn_training.fit("pruning", network, learning, judging, pruning, seed, teacher)
        traits.append(f"{options.prune:.0%} pruned")
    layers = network.layers()
    graph = int8_graph(layers, learning) if options.int8 else float_graph(layers)
    return graph, ", ".join(traits + ["int8"] * options.int8)


def _given_teacher(teacher: Detector, streams: list[Recorded], windows: Windows) -> Teacher:
    scores = np.zeros(len(windows.differences), np.float32)
    scores[windows.starts] = scores_of(teacher.graph, streams)

    def teach(batch: Windows) -> Array:
        return np.stack([1 - scores[batch.starts], scores[batch.starts]], axis=1)

    return teach
