"""A small model under a budget, taught by a site's own."""

from dataclasses import replace

import numpy as np

from vedette.console import listing, log
from vedette.errors import VedetteError
from vedette.federate.site_data import SiteData
from vedette.federate.transfer import Transfer
from vedette.graph import Detector, join, ops, pipeline
from vedette.learn.options import TrainOptions
from vedette.learn.results import Budget
from vedette.learn.supervised import train_supervised


def distil(result: Transfer, budget: Budget, seed: int) -> Detector:
    """It learns on the site's training rows, so it knows only the classes that are among them."""
    teacher = result.detector
    data = SiteData("", teacher.source, result.rows).train
    present = np.unique(data.labels)
    classes = tuple(data.classes[at] for at in present)
    if len(present) < 2 or present[0]:
        raise VedetteError("a student needs benign rows and attack rows")
    if lost := [name for name in teacher.classes if name not in classes]:
        log.warning("the student will not know %s, of which the site has no row", listing(lost))
    data = replace(data, labels=np.searchsorted(present, data.labels), classes=classes)
    graph = join(teacher.graph, pipeline(len(teacher.classes), ops.Take(present)))
    options = TrainOptions(
        budget=budget, seed=seed, teacher=replace(teacher, graph=graph, classes=classes)
    )
    options.load_families()
    training = train_supervised(data, options)
    log.info(
        "The student is %s: %.2f%% right on its validation rows, with %.2f%% false alarms",
        training.detector.card["model"],
        100 * training.metrics.accuracy,
        100 * (training.metrics.false_positive_rate or 0),
    )
    return replace(training.detector, source=teacher.source)
