"""A site's own model: its head on the shared backbone, averaged with its own trees."""

from dataclasses import dataclass, replace

import numpy as np

from vedette.console import listing, log
from vedette.errors import VedetteError
from vedette.federate.alone import train_alone
from vedette.federate.head import Teacher, in_blocks, train_head
from vedette.federate.site_data import SiteData, matching_columns, shared_classes
from vedette.graph import Array, Detector, Input
from vedette.graph.signals import Signal, concat, record, trace
from vedette.learn import assemble
from vedette.learn.ceiling import EVEN_ODDS
from vedette.learn.results import Budget
from vedette.learn.vocabulary import trim_vocabularies
from vedette.sources import Dataset
from vedette.sources.labels import ATTACK
from vedette.sources.thinning import thin

_MAX_ROWS = 200_000
_ROWS_TO_LEARN_A_CLASS = 30
_ALARMS_FOR_A_CLASS, _MISTAKES_FOR_A_CLASS = 0.01, 0.005


@dataclass(frozen=True)
class Transfer:
    detector: Detector
    # Its two halves.
    head: Detector
    alone: Detector
    rows: Dataset  # the site's, in the detector's classes
    carried: tuple[str, ...]  # columns that the shared model reads and the site has
    lacking: tuple[str, ...]  # those that the site has not
    own: tuple[str, ...]  # those that the shared model does not read


def transfer(
    shared: Detector, site: SiteData, seed: int, *, binary: bool = False, epochs: int | None = None
) -> Transfer:
    teacher = Teacher.of(shared)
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
    features = padded[[len(raw) if at is None else at for at in found]].then(teacher.backbone)
    head = train_head(raw, features, teacher, places, train, seed, epochs)
    alone = train_alone(train, seed)
    both = (head + raw.then(alone.graph)) * 0.5
    both = _with_borrowed(site.name, both, teacher.verdict(features, places), places, train)

    blank = assemble.blank_detector(train, seed, Budget())
    card = {"model": "head on a shared backbone, and trees", **blank.card}
    detector = replace(blank, graph=trace(both), threshold=EVEN_ODDS, source=site.source, card=card)
    return Transfer(
        detector,
        replace(detector, graph=trace(head)),
        alone,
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


def _with_borrowed(
    name: str, own: Signal, teacher: Signal, places: Array, train: Dataset
) -> Signal:
    """A site cannot learn a class that it hardly meets, so the teacher's word on it stands.

    If the teacher often takes the site's attacks for that class, its word counts only against the
    verdict of benign. If it often takes the site's benign rows for it, it must also be very sure.
    """
    count, is_benign = len(train.classes), train.labels == 0
    taught = in_blocks(trace(teacher), train.features)
    verdicts = taught.argmax(axis=1)
    is_wrong = verdicts != train.labels
    is_scarce = places.any(axis=0) & (
        np.bincount(train.labels, minlength=count) < _ROWS_TO_LEARN_A_CLASS
    )
    mistakes, alarms = (
        np.bincount(verdicts[is_wrong & rows], minlength=count) for rows in (True, is_benign)
    )
    is_noisy = is_scarce & (alarms > _ALARMS_FOR_A_CLASS * is_benign.sum())
    is_contested = is_noisy | (is_scarce & (mistakes > _MISTAKES_FOR_A_CLASS * len(verdicts)))
    is_contested[0] = False
    if is_noisy.any():
        log.warning(
            "%s: too few rows of %s, which the shared model also sees in its benign rows; "
            "only clear cases will be flagged",
            *(name, listing(np.array(train.classes)[is_noisy])),
        )
        cuts = np.quantile(taught[is_benign], 1 - _ALARMS_FOR_A_CLASS, axis=0)
        teacher = teacher * (teacher > cuts * is_noisy)
    if is_contested.any():
        moved = teacher * is_contested * own[0]
        own = own + moved - moved.sum() * (np.arange(count) == 0)
    if (is_whole := is_scarce & ~is_contested).any():
        lent = teacher * is_whole
        own = own * (1 - lent.sum()) + lent
    return own
