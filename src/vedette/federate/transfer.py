"""A site's own model: its own trees, averaged with its head on the shared backbone."""

from dataclasses import dataclass, replace

import numpy as np

from vedette.console import listing, log
from vedette.errors import VedetteError
from vedette.federate import blend
from vedette.federate.alone import stopping_split, trial_and_final
from vedette.federate.head import Teacher, train_head
from vedette.federate.site_data import (
    SiteData,
    lacks_most,
    matching_columns,
    misfit,
    shared_classes,
)
from vedette.graph import Array, Detector, Input
from vedette.graph.signals import concat, record, trace
from vedette.learn import assemble
from vedette.learn.ceiling import EVEN_ODDS
from vedette.learn.encoding import in_blocks
from vedette.learn.results import Budget
from vedette.learn.vocabulary import trim_vocabularies
from vedette.sources import Dataset
from vedette.sources.labels import ATTACK
from vedette.sources.thinning import thin

_MAX_ROWS = 200_000


@dataclass(frozen=True)
class Transfer:
    detector: Detector
    head: Detector
    alone: Detector
    uses_head: bool
    rows: Dataset  # the site's, in the detector's classes
    carried: tuple[str, ...]  # columns that the shared model reads and the site has
    lacking: tuple[str, ...]  # those that the site has not
    own: tuple[str, ...]  # those that the shared model does not read


def transfer(
    shared: Detector, site: SiteData, seed: int, *, binary: bool = False, epochs: int | None = None
) -> Transfer:
    teacher = Teacher.of(shared)
    if error := misfit(site, shared.source, shared.inputs):
        raise error
    data, places = _in_site_classes(site.rows, shared, binary or shared.card.get("binary") is True)
    data = _in_site_inputs(data, shared)
    found = matching_columns(data.inputs, shared.inputs)
    train = thin(replace(site, rows=data).train, _MAX_ROWS, seed)
    if not len(train.labels):
        raise VedetteError(f"{site.name}: has no training rows")

    raw = record(len(data.inputs))
    padded = concat(raw, np.nan) if None in found else raw
    features = padded[[len(raw) if at is None else at for at in found]].then(teacher.backbone)
    verdict = teacher.verdict(features, places)
    taught = in_blocks(trace(verdict), train.features)
    parts = stopping_split(train, seed)
    head = train_head(raw, features, teacher, places, train, parts, seed, epochs)
    trial, alone = trial_and_final(train, parts, seed)

    # The head may know other sites' attacks, which no row here can test, so it wins a close call.
    # Where the traffic is new to the shared model, the trees win it.
    is_stranger = blend.is_stranger(taught, train, lacks_most_columns=lacks_most(found))
    trees, stopping = raw.then(trial), train.rows(parts[1])
    if is_stranger:
        uses_head = blend.is_clearly_better(head + trees, trees, stopping)
    else:
        uses_head = not blend.is_clearly_better(trees, head + trees, stopping)
    own = (head + raw.then(alone.graph)) * 0.5 if uses_head else raw.then(alone.graph)
    borrowed = blend.classes_to_borrow(taught, places, train, is_stranger=is_stranger)
    own = blend.with_borrowed(site.name, own, verdict, taught, borrowed, train)

    blank = assemble.blank_detector(train, seed, Budget())
    model = "head on a shared backbone, and trees" if uses_head else "trees of one site"
    card = {"model": model, **blank.card}
    detector = replace(blank, graph=trace(own), threshold=EVEN_ODDS, source=site.source, card=card)
    return Transfer(
        detector,
        replace(detector, graph=trace(head)),
        alone,
        uses_head,
        data,
        carried=tuple(data.inputs[at].name for at in found if at is not None),
        lacking=tuple(e.name for e, at in zip(shared.inputs, found, strict=True) if at is None),
        own=tuple(entry.name for at, entry in enumerate(data.inputs) if at not in found),
    )


def describe(name: str, result: Transfer) -> None:
    if result.lacking or result.own:
        log.info("%s: columns that carry over: %s", name, listing(result.carried, 60))
    if result.lacking:
        log.info("%s: shared columns that it lacks: %s", name, listing(result.lacking, 60))
    if result.own:
        log.info("%s: columns that only it has: %s", name, listing(result.own, 60))
    if not result.uses_head:
        log.info("%s: does no better with its head than with its own trees, so it has none", name)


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
    places = shared.is_attack * (1 if is_binary else np.cumsum(shared.is_attack))
    data = replace(
        data,
        labels=labels[data.labels],
        classes=tuple(classes),
        benign=tuple(classes[:1]),
        benign_labels=data.benign_labels or tuple(classes[:1]),
    )
    return data, np.eye(len(classes))[places]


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
