"""Automotive Ethernet: a 2D-CNN for AVTP replay, then pruned, quantized, and distilled twice."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedKFold

from vedette.compiler import Streams
from vedette.compiler.timing import best_seconds
from vedette.console import log
from vedette.evaluate import Outcome, measure
from vedette.evaluate.curves import trace_curves
from vedette.graph import Array, Graph
from vedette.graph.file import to_bytes
from vedette.learn.avtp.cnn import Network
from vedette.learn.avtp.cnn_training import LAST_SPARSITY, Schedule, fit, remembering, side_by_side
from vedette.learn.avtp.graphs import float_graph, int8_graph
from vedette.learn.avtp.shapes import STUDENT, TEACHER, ULTRA
from vedette.learn.avtp.streams import as_detector, outcome_of, scores_of
from vedette.learn.avtp.windowed import CHECKED_WINDOWS, QUICK, trained
from vedette.learn.avtp.windows import ROWS, Windows, windows_of
from vedette.papers import automotive_data
from vedette.papers.sections import CurvesSection, Row, Section, percent
from vedette.sources.avtp.recordings import Recorded

FOLDS = 5
FIGURES = ("accuracy", "precision", "recall", "F1", "AUC")
MODELS = ("Full", "Pruned", "Pruned and int8", "Student", "Ultra-light")
# Tables 2, 3 and 4, as FIGURES: for each fold and then their mean, and for each of MODELS.
PUBLISHED_VALIDATION = (
    (99.91, 99.97, 99.90, 99.93, 99.99),
    (99.59, 99.44, 99.93, 99.68, 99.67),
    (99.86, 99.97, 99.84, 99.90, 99.99),
    (99.69, 99.89, 99.72, 99.81, 99.95),
    (99.87, 99.93, 99.91, 99.92, 99.99),
    (99.78, 99.84, 99.86, 99.85, 99.92),
)
PUBLISHED_TEST = (
    (99.85, 99.89, 99.59, 99.74, 99.93),
    (99.84, 99.88, 99.55, 99.72, 99.95),
    (99.87, 99.93, 99.62, 99.78, 99.94),
    (99.85, 99.93, 99.52, 99.72, 99.92),
    (99.82, 99.94, 99.42, 99.68, 99.90),
    (99.84, 99.91, 99.54, 99.73, 99.93),
)
PUBLISHED_MODELS = (
    PUBLISHED_TEST[-1],
    (99.80, 99.89, 99.48, 99.63, 99.90),
    (99.80, 99.89, 99.48, 99.63, 99.90),
    (99.81, 99.90, 99.49, 99.72, 99.90),
    (98.65, 99.53, 95.62, 97.54, 98.90),
)
# Tables 5 and 6: each machine's watts, and its microseconds a sample for each of MODELS.
PUBLISHED_TIMES = {
    "RTX 3060": (170, (78.36, 79.88, 78.69, 62.45, 47.83)),
    "Jetson Nano": (10, (21301.0, 20204.0, 20142.0, 2904.0, 727.51)),
    "Raspberry Pi 4": (10, (17259.0, 17043.0, 16550.0, 3006.0, 849.78)),
}
_PRUNING_EPOCHS, _PRUNING_BATCH = 6, 256
_QUICK_FOLD_WINDOWS = 4000
_FALSE_POSITIVE_RATES = (0, 0.0001, 0.001, 0.01, 0.1)
_TIMED_FRAMES = 200

Figures = Sequence[float | None]


class _Fold(NamedTuple):
    network: Network
    train: Windows
    validation: Windows
    validated: Figures
    tested: Outcome


class _Test:
    """Scores whole windows with the compiled model that takes one frame at a time."""

    def __init__(self, captures: Sequence[Recorded], *, balanced: bool = False) -> None:
        self.captures, self.truth = captures, windows_of(captures).labels
        self.rows = np.flatnonzero(np.concatenate([np.arange(len(c)) >= ROWS for c in captures]))
        if balanced:
            random, is_attack = np.random.default_rng(0), self.truth[self.rows]
            sides = self.rows[is_attack], self.rows[~is_attack]
            count = min(map(len, sides))
            self.rows = np.concatenate([random.permutation(side)[:count] for side in sides])

    def __call__(self, graph: Graph) -> Outcome:
        return outcome_of(self.truth[self.rows], scores_of(graph, self.captures)[self.rows])


def _figures(outcome: Outcome) -> Figures:
    metrics = measure(outcome)
    attack = metrics.classes[1]
    return metrics.accuracy, attack.precision, attack.recall, attack.f1, metrics.roc_auc


def _with_mean(folds: list[Figures]) -> list[Figures]:
    columns = zip(*folds, strict=True)
    return [*folds, [None if None in each else float(np.mean(each)) for each in columns]]


def _beside(
    title: str, names: Sequence[str], ours: Sequence[Figures], published: Sequence[Figures]
) -> list[Row]:
    rows: list[Row] = [{title: name} for name in names]
    for row, figures, papers in zip(rows, ours, published, strict=True):
        for name, figure, paper in zip(FIGURES, figures, papers, strict=True):
            row |= {name[0].upper() + name[1:]: percent(figure), f"Paper's {name}": paper}
    return rows


def _cross_validate(
    windows: Windows, test: _Test, schedule: Schedule, seed: int, *, is_quick: bool
) -> list[_Fold]:
    def run_fold(fold: tuple[int, tuple[Array, Array]]) -> _Fold:
        number, (learnt, held) = fold
        judged = windows[held].sample(_QUICK_FOLD_WINDOWS if is_quick else len(held), seed)
        checked = judged.sample(CHECKED_WINDOWS, seed) if is_quick else judged
        network = trained(TEACHER, windows[learnt], checked, schedule, seed + number)
        validated = _figures(outcome_of(judged.labels, network.probabilities(judged)[:, 1]))
        tested = test(float_graph(network.layers()))
        log.info("Fold %d: test accuracy %.2f%%", number + 1, 100 * measure(tested).accuracy)
        return _Fold(network, windows[learnt], checked, validated, tested)

    splitter = StratifiedKFold(FOLDS, shuffle=True, random_state=seed)
    return side_by_side(run_fold, [*enumerate(splitter.split(windows.starts, windows.labels))])


def _compress(
    fold: _Fold, schedule: Schedule, seed: int, *, is_quick: bool
) -> tuple[list[Graph], list[int]]:
    """Each of MODELS, from that fold's network, and their numbers of parameters."""
    log.info("Pruning and distilling")
    teacher, train, validation = fold.network, fold.train, fold.validation
    pruning = replace(
        schedule,
        epochs=min(_PRUNING_EPOCHS, schedule.epochs),
        batch_windows=schedule.batch_windows if is_quick else _PRUNING_BATCH,
        sparsity=LAST_SPARSITY,
    )

    def prune() -> list[Network]:
        return [fit("pruning", teacher, train, validation, pruning, seed)]

    def distil() -> list[Network]:
        teach = remembering(teacher, train)
        return [trained(n, train, validation, schedule, seed, teach) for n in (STUDENT, ULTRA)]

    (pruned,), students = side_by_side(lambda job: job(), [prune, distil])
    graphs = [float_graph(network.layers()) for network in (teacher, pruned, *students)]
    graphs.insert(2, int8_graph(pruned.layers(), train))
    return graphs, [network.parameter_count for network in (teacher, pruned, pruned, *students)]


def reproduce(
    folder: Path | None, epochs: int | None, seed: int, *, quick: bool, watts: float | None
) -> Iterator[Section]:
    data = automotive_data.find(folder, seed)
    is_quick, notes = quick or data.is_generated, list(data.notes)
    schedule = QUICK if is_quick else Schedule()
    schedule = replace(schedule, epochs=epochs or schedule.epochs)
    if is_quick:
        notes.append(
            f"Quick setting: {schedule.epochs} epochs of {schedule.epoch_windows:,} windows."
        )
    else:
        log.info("The paper's full protocol takes days on a CPU; --quick takes minutes.")
    log.info("%s", " ".join(notes))
    is_cut = is_quick and not data.is_generated
    captures = automotive_data.stretches(data.test) if is_cut else data.test
    test = _Test(captures, balanced=data.is_generated)

    folds = _cross_validate(windows_of(data.train), test, schedule, seed, is_quick=is_quick)
    names = [*map(str, range(1, FOLDS + 1)), "Mean"]
    leak = "Windows overlap, so these folds share frames. The test's figures have no such leak."
    rows = _beside("Fold", names, _with_mean([f.validated for f in folds]), PUBLISHED_VALIDATION)
    yield Section("Table 2: cross-validation of the full model", [*notes, leak], rows)
    notes.append(f"{len(test.rows):,} test windows; one is an attack if any of its 45 frames is.")
    tested = _with_mean([_figures(fold.tested) for fold in folds])
    rows = _beside("Fold", names, tested, PUBLISHED_TEST)
    yield Section("Table 3: each fold's model on the test", notes, rows)

    graphs, parameters = _compress(folds[0], schedule, seed, is_quick=is_quick)
    outcomes = [folds[0].tested, *map(test, graphs[1:])]
    rows = _beside("Model", MODELS, [tested[-1], *map(_figures, outcomes[1:])], PUBLISHED_MODELS)
    one_fold = "The full model's row is the mean of the folds. The others come from the first."
    yield Section("Table 4: the models on the test", [*notes, one_fold], rows)
    yield _roc(outcomes)
    if data.samples:
        yield _on_real_samples(graphs, data.samples)
    yield from _costs(graphs, parameters, data.test[0], watts)


def _on_real_samples(graphs: Sequence[Graph], samples: Sequence[Recorded]) -> Section:
    test = _Test(automotive_data.stretches(samples))
    rows = _beside("Model", MODELS, [_figures(test(graph)) for graph in graphs], PUBLISHED_MODELS)
    share = test.truth[test.rows].mean()
    note = f"NOT COMPARABLE: {len(test.rows):,} windows, {share:.0%} of them attacks."
    return Section("The same models on the real captures in the folder", [note], rows)


def _roc(outcomes: Sequence[Outcome]) -> Section:
    traced = zip(MODELS, map(trace_curves, outcomes), strict=True)
    curves = {
        name: (c.false_positive_rates.tolist(), c.detection_rates.tolist())
        for name, c in traced
        if c
    }
    rows: list[Row] = []
    for rate in _FALSE_POSITIVE_RATES:
        caught = {
            name: max((y for x, y in zip(*curve, strict=True) if x <= rate), default=0.0)
            for name, curve in curves.items()
        }
        rows.append(
            {"Benign flagged": f"{100 * rate:g}%"}
            | {name: percent(share) for name, share in caught.items()}
        )
    note = "Attack windows caught. --report draws the whole curves."
    return CurvesSection("Figure 5: ROC curves", [note], rows, curves)


def _costs(
    graphs: Sequence[Graph], parameters: Sequence[int], capture: Recorded, watts: float | None
) -> Iterator[Section]:
    frames = capture.headers[:_TIMED_FRAMES]
    times_us = [
        1e6 * best_seconds(partial(Streams(graph), frames), 1) / len(frames) for graph in graphs
    ]
    rows: list[Row] = [
        {
            "Model": name,
            "Parameters": parameters[at],
            "File KB": len(to_bytes(as_detector(graphs[at]))) // 1024,
            "Here": times_us[at],
        }
        | {f"Paper's {machine}": times[at] for machine, (_, times) in PUBLISHED_TIMES.items()}
        for at, name in enumerate(MODELS)
    ]
    note = "Here, one core takes a frame at a time and reuses the window's earlier rows."
    yield Section("Table 5: microseconds a sample", [note], rows)

    machines = {"Here": (watts, times_us)} | {
        f"Paper's {name}": each for name, each in PUBLISHED_TIMES.items()
    }
    rows = []
    for name, (power, times) in machines.items():
        rates = {model: 1e6 / time for model, time in zip(MODELS[-2:], times[-2:], strict=True)}
        rows.append(
            {"Machine": name, "Watts": power}
            | {f"{model} a second": round(rate) for model, rate in rates.items()}
            | {f"{model} per watt": power and rate / power for model, rate in rates.items()}
        )
    notes = [] if watts else ["Give this machine's power with --watts."]
    yield Section("Table 6: samples a second, and per watt", notes, rows)
