"""What federating gained a site over training alone, on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vedette.evaluate import Metrics, Outcome, measure
from vedette.federate.site_data import SiteData, shared_classes, shared_features
from vedette.federate.transfer import Transfer
from vedette.graph import Detector
from vedette.learn.assemble import card_scores
from vedette.learn.encoding import in_blocks
from vedette.learn.split import duplicate_groups
from vedette.sources import Dataset
from vedette.sources.thinning import thin

_POOLED_ROWS = 30_000


@dataclass(frozen=True)
class Scores:
    alone: Metrics
    shared: Metrics
    site: Metrics


@dataclass(frozen=True)
class Gain:
    name: str
    transfer: Transfer
    training_rows: int
    on_own_rows: Scores | None
    on_all_rows: Scores | None  # only a simulation has every site's rows
    unseen: tuple[str, ...]  # classes of which it has no training row


def judge(detector: Detector, data: Dataset) -> Metrics:
    """In the classes of `data`, whose benign one is first. The model's other classes come last."""
    *_, chosen_class = detector.verdict_graph.outputs
    graph = replace(detector.verdict_graph, outputs=(chosen_class,))
    verdicts = in_blocks(graph, shared_features(data, detector.inputs))[:, 0].astype(int)
    theirs = replace(data, classes=detector.classes, benign=detector.benign)
    places = shared_classes(theirs, data.classes, len(data.classes) == 2)
    others = np.flatnonzero(places < 0)
    places[others] = len(data.classes) + np.arange(len(others))
    classes = (*data.classes, *(detector.classes[at] for at in others))
    is_attack, predicted = np.arange(len(classes)) > 0, places[verdicts]
    scores = is_attack[predicted].astype(float)
    metrics = measure(Outcome(classes, is_attack, data.labels, predicted, scores, data.weights))
    return replace(metrics, roc_auc=None)


def pooled(parts: Sequence[Dataset], shared: Detector) -> Dataset:
    """Several sites' rows under the shared model's columns and classes."""
    is_binary = shared.card.get("binary") is True
    labels = np.concatenate([shared_classes(p, shared.classes, is_binary)[p.labels] for p in parts])
    features = np.concatenate([shared_features(part, shared.inputs) for part in parts])
    weights = np.concatenate([part.weights for part in parts])
    rows = Dataset(features, labels, labels, weights, shared.inputs, shared.classes, shared.benign)
    return rows.rows(labels >= 0)


def without_copies(sites: Sequence[SiteData], shared: Detector) -> list[SiteData]:
    """Less the held-out rows that only another site has trained on, as where inputs overlap."""
    features = [shared_features(site.rows, shared.inputs) for site in sites]
    ends = np.cumsum(list(map(len, features)))
    groups = np.split(duplicate_groups(np.concatenate(features)), ends[:-1])
    learnt = [own[~site.held_out] for own, site in zip(groups, sites, strict=True)]
    is_learnt = np.bincount(np.concatenate(learnt), minlength=ends[-1]) > 0
    return [
        replace(site, rows=site.rows.rows(~is_learnt[own] | np.isin(own, learnt_here)))
        for site, own, learnt_here in zip(sites, groups, learnt, strict=True)
    ]


def everyones_rows(sites: Sequence[SiteData], shared: Detector) -> Dataset:
    return thin(pooled([site.validation for site in sites], shared), _POOLED_ROWS)


def measure_gain(
    site: SiteData, shared: Detector, result: Transfer, everyone: Dataset | None
) -> Gain:
    site = replace(site, rows=result.rows)
    train = site.train
    models = result.alone, shared, result.detector

    def scores(data: Dataset | None) -> Scores | None:
        return Scores(*(judge(m, data) for m in models)) if data and len(data.labels) else None

    unseen = tuple(name for at, name in enumerate(train.classes) if at not in train.labels)
    on_own_rows, on_all_rows = scores(site.validation), None if result.own else scores(everyone)
    if on_own_rows:
        card = result.detector.card | {"validation": card_scores(on_own_rows.site)}
        result = replace(result, detector=replace(result.detector, card=card))
    return Gain(site.name, result, len(train.labels), on_own_rows, on_all_rows, unseen)
