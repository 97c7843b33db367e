"""One training run of device baselines."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vedette.compiler.timing import latency_s
from vedette.console import counted, log
from vedette.errors import VedetteError
from vedette.evaluate import measure
from vedette.graph import Array, Detector, Input
from vedette.learn import assemble
from vedette.learn.baselines.choice import choose_baselines
from vedette.learn.baselines.measures import ALLOWANCES, limits_for
from vedette.learn.baselines.survey import MOST_HABITS_SEEN, Survey, read_survey
from vedette.learn.ceiling import EVEN_ODDS, require_rows_for, threshold_under
from vedette.learn.novelty.benign_only import ANOMALY
from vedette.learn.options import TrainOptions
from vedette.learn.recipe import probabilities
from vedette.learn.results import Training
from vedette.learn.screening import Batches, screened
from vedette.sources import Dataset
from vedette.sources.labelling import Labels, joined
from vedette.sources.labels import BENIGN
from vedette.sources.network import habits
from vedette.sources.network.habits import HABIT, HabitFinder
from vedette.sources.network.leases import sole_macs
from vedette.sources.network.limits import limits_graph
from vedette.sources.network.traffic import described_looks
from vedette.sources.reading import Reading
from vedette.units import format_seconds, format_size

_VALIDATION_SHARE = 0.3


def _by_label(reading: Reading, labels: Sequence[Labels]) -> Batches:
    harmless = len(joined(labels).benign)
    for looks, rows in described_looks(reading, labels):
        yield looks.flows, rows, looks.flows["mark"] < harmless


def _fit(
    survey: Survey, flows: Array, values: Array, seen: int, total: int, options: TrainOptions
) -> tuple[Detector, Dataset]:
    """The largest that fits, and the sample as it takes it. `survey` covers its first `seen`."""
    budget, times = options.limits, flows["look_clock_us"]
    most_habits = MOST_HABITS_SEEN
    while True:
        rows = choose_baselines(survey, int(times[seen // 2]), most_habits)
        limits = np.array([limits_for(habit, row.most) for habit, row in rows.items()])
        graph = limits_graph(limits, np.array([row.is_foreign for row in rows.values()]))
        vocabulary = habits.vocabulary_of(rows, sole_macs(survey.claimed))
        data = Dataset(
            np.c_[values, HabitFinder(vocabulary).codes(flows).astype(np.float32)],
            labels=np.zeros(len(flows), np.int64),
            kinds=np.zeros(len(flows), np.int64),
            weights=np.full(len(flows), total / len(flows)),
            inputs=(*map(Input, ALLOWANCES), Input(HABIT, vocabulary)),
            classes=(BENIGN, ANOMALY),
            benign=(BENIGN,),
            held_out=np.arange(len(flows)) >= seen,
        )
        blank = assemble.blank_detector(data, options.seed, budget)
        detector = replace(blank, graph=graph, threshold=EVEN_ODDS, source="network")
        size, latency = assemble.finished_size(detector), latency_s(graph, data.features)
        if budget.admits(size, latency) and budget.device_room(detector) >= 1:
            return detector, data
        if len(rows) <= len(habits.SIDES):
            budget.require_device_room(detector, "the smallest model")
            raise VedetteError(
                f"no model fits the budget: the smallest needs {format_size(size)} and "
                f"{format_seconds(latency)}"
            )
        most_habits = min(most_habits, len(rows)) * 3 // 4


def train_baselines(
    reading: Reading, labels: Sequence[Labels], options: TrainOptions, built_in: Detector
) -> Training:
    """A model of the first 70% is judged on the rest. The one returned has seen it all."""
    together = joined(labels)
    is_labelled = reading.labels or len(together.names) > len(together.benign)
    batches = _by_label(reading, labels) if is_labelled else screened(reading, built_in)
    survey, flows, values, total = read_survey(reading.name, batches)
    seen, early = int((1 - _VALIDATION_SHARE) * len(flows)), Survey(survey.homes)
    early.add(flows[:seen], values[:seen])
    validated, data = _fit(early, flows, values, seen, total, options)
    train, validation = data.rows(np.arange(seen)), data.rows(np.arange(seen, len(flows)))
    ceiling = options.budget.false_positive_rate
    require_rows_for(ceiling, len(validation.labels))
    threshold = threshold_under(probabilities(validated.graph, validation.features)[:, 1], ceiling)
    validated = replace(validated, threshold=threshold)
    outcome = assemble.outcome_on(validated, validation)

    detector, _ = _fit(survey, flows, values, len(flows), total, options)
    detector = replace(detector, threshold=threshold)
    devices = {text.partition(" ")[0] for text in detector.inputs[-1].vocabulary or ()} - {"any"}
    log.info(
        "Learnt the habits of %s from %s", counted(len(devices), "device"), counted(total, "look")
    )
    detector = assemble.with_card(detector, "device baselines", measure(outcome))
    return Training(detector, options.limits, train, validation, outcome, validated=validated)
