"""One training run, from captures."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vedette.compiler.timing import latency_s
from vedette.console import counted, log
from vedette.errors import UsageError, VedetteError, needs_extra
from vedette.evaluate import measure
from vedette.graph import Detector
from vedette.learn import assemble
from vedette.learn.avtp import causal
from vedette.learn.avtp.streams import CLASSES, as_detector, outcome_of, scores_of, split_streams
from vedette.learn.avtp.tracker import on_raw_frames
from vedette.learn.avtp.windows import FRAMES, injected_per_window
from vedette.learn.ceiling import require_rows_for, threshold_under
from vedette.learn.options import AUTO, CNN_FAMILIES
from vedette.learn.results import Training
from vedette.learn.supervised.search import Entry
from vedette.learn.task import Task
from vedette.sources import Dataset
from vedette.sources.avtp import INPUTS
from vedette.sources.avtp.layout import WINDOW_FRAMES
from vedette.sources.avtp.recordings import Recorded, by_stream, labelled_inputs, read_whole
from vedette.sources.reading import Reading
from vedette.units import format_seconds, format_size

_ROWS_SHOWN = 50_000


def train(reading: Reading, task: Task) -> Training:
    options, is_windowed = task.options, task.options.family in CNN_FAMILIES
    _refuse_what_would_be_ignored(task)
    if not is_windowed:
        options.load_families()
    learning, judging = split_streams(_read(reading, task), options.seed)
    if not judging:
        raise VedetteError(f"{reading.name}: has too few AVTP frames to train on")
    truth = np.concatenate(
        [injected_per_window(s.injected) > 0 if is_windowed else s.injected for s in judging]
    )
    ceiling = options.budget.false_positive_rate
    require_rows_for(ceiling, int((~truth).sum()))

    chosen, entries = None, list[Entry]()
    if is_windowed:
        if not any(stream.injected.any() for stream in learning):
            raise VedetteError(
                f"{reading.name}: {options.family} needs injected frames to learn from"
            )
        with needs_extra("train"):
            from vedette.learn.avtp import windowed
        graph, name = windowed.fit(learning, judging, options)
        _require_within_budget(as_detector(graph), task, judging[0])
    else:
        chosen, entries = causal.search(learning, judging, options)
        graph, name = on_raw_frames(chosen.fitted.graph), f"causal {chosen.fitted.name}"

    scores = scores_of(graph, judging)
    threshold = threshold_under(scores[~truth], ceiling)
    outcome = outcome_of(truth, scores, threshold)
    rarer_share = min(truth.mean(), 1 - truth.mean())
    if 0 < rarer_share <= (outcome.predicted != truth).mean():
        log.warning("the model is no better than a constant answer; give more frames or --epochs")
    shown, validation = _as_rows(learning, _ROWS_SHOWN), _as_rows(judging, len(truth))
    card = assemble.blank_detector(shown, options.seed, options.limits).card
    card["rows"] = sum(map(len, [*learning, *judging]))
    if is_windowed:
        card[WINDOW_FRAMES] = FRAMES
    detector = replace(as_detector(graph), threshold=threshold, card=card)
    detector = assemble.with_card(detector, name, measure(outcome))
    candidates = tuple(entry.candidate for entry in entries)
    return Training(
        detector,
        options.limits,
        shown,
        validation,
        outcome,
        candidates,
        chosen.candidate if chosen else None,
    )


def _refuse_what_would_be_ignored(task: Task) -> None:
    unused = [name for name in ("features", "keep", "drop") if getattr(task.columns, name)]
    unused += ["from"] if task.base else []
    unused += ["select"] if task.options.select is not None else []
    teacher, family = task.options.teacher, task.options.family
    if unused:
        raise UsageError(f"--{unused[0]} does not go with automotive Ethernet")
    if teacher and family == AUTO:
        raise UsageError("for automotive Ethernet, --teacher needs --family")
    is_cnn = family in CNN_FAMILIES
    if isinstance(teacher, Detector) and not (is_cnn and WINDOW_FRAMES in teacher.card):
        raise UsageError(
            "for automotive Ethernet, a model can teach only if both are of a cnn family"
        )


def _read(reading: Reading, task: Task) -> list[Recorded]:
    inputs = labelled_inputs(reading, required=not task.columns.benign_only)
    streams = [stream for each in inputs for stream in by_stream(read_whole(*each))]
    injected = sum(int(stream.injected.sum()) for stream in streams)
    if task.columns.benign_only:
        streams, injected = [s[~s.injected] for s in streams if not s.injected.all()], 0
    total = counted(sum(map(len, streams)), "AVTP frame")
    log.info("Read %s in %s: %s injected", total, counted(len(streams), "stream"), f"{injected:,}")
    return streams


def _require_within_budget(detector: Detector, task: Task, stream: Recorded) -> None:
    budget, size = task.options.limits, assemble.finished_size(detector)
    latency = latency_s(detector.graph, stream.headers) if budget.latency_s else 0
    if not budget.admits(size, latency):
        time = f" and {format_seconds(latency)}" if latency else ""
        raise VedetteError(
            f"{task.options.family} does not fit the budget, at {format_size(size)}{time}; "
            "try --prune, --int8 or a smaller family"
        )


def _as_rows(streams: Sequence[Recorded], most: int) -> Dataset:
    step = math.ceil(sum(map(len, streams)) / most)
    headers = np.concatenate([stream.headers[::step] for stream in streams])
    labels = np.concatenate([stream.injected[::step] for stream in streams]).astype(np.int64)
    rows = headers.astype(np.float32), labels, labels, np.ones(len(labels))
    return Dataset(*rows, INPUTS, CLASSES, CLASSES[:1], held_out=np.zeros(len(labels), bool))
