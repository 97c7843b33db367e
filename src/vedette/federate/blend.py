"""Whose word counts at a site: its trees', its head's, or the shared model's."""

import math

import numpy as np

from vedette.console import listing, log
from vedette.graph import Array
from vedette.graph.signals import Signal, trace
from vedette.learn.encoding import in_blocks
from vedette.sources import Dataset

_ROWS_TO_LEARN_A_CLASS = 30
_ALARMS_FOR_A_CLASS, _MISTAKES_FOR_A_CLASS = 0.01, 0.005
_ALARMS_OF_A_STRANGER = 0.25
_STANDARD_ERRORS = 2


def is_stranger(taught: Array, train: Dataset, *, lacks_most_columns: bool) -> bool:
    """Whether the site's traffic is new to the shared model, and the site can do without it."""
    is_benign = train.labels == 0
    if min(is_benign.sum(), (~is_benign).sum()) < _ROWS_TO_LEARN_A_CLASS:
        return False
    alarms = np.mean(taught[is_benign].argmax(axis=1) > 0)
    return lacks_most_columns or bool(alarms > _ALARMS_OF_A_STRANGER)


def is_clearly_better(model: Signal, other: Signal, rows: Dataset) -> bool:
    """By McNemar's test, on the rows that only one of them gets right."""
    right, other_right = (
        in_blocks(trace(each), rows.features).argmax(axis=1) == rows.labels
        for each in (model, other)
    )
    wins, losses = (right & ~other_right).sum(), (other_right & ~right).sum()
    return bool(wins - losses > _STANDARD_ERRORS * math.sqrt(wins + losses))


def _mistakes(taught: Array, train: Dataset) -> tuple[Array, Array]:
    """For each class, how many rows the teacher wrongly gives it: in all, and benign ones."""
    verdicts, count = taught.argmax(axis=1), len(train.classes)
    is_wrong = verdicts != train.labels
    alarms = verdicts[is_wrong & (train.labels == 0)]
    return np.bincount(verdicts[is_wrong], minlength=count), np.bincount(alarms, minlength=count)


def classes_to_borrow(taught: Array, places: Array, train: Dataset, *, is_stranger: bool) -> Array:
    """A mask of the teacher's classes that the site meets too seldom to learn.

    A stranger takes only those that the teacher wrongly gives to none of its rows.
    """
    rows = np.bincount(train.labels, minlength=len(train.classes))
    is_scarce = places.any(axis=0) & (rows < _ROWS_TO_LEARN_A_CLASS)
    if not is_stranger:
        return is_scarce
    mistakes, _ = _mistakes(taught, train)
    return is_scarce & (mistakes == 0)


def with_borrowed(
    name: str, own: Signal, teacher: Signal, taught: Array, is_borrowed: Array, train: Dataset
) -> Signal:
    """The teacher's word on the borrowed classes stands. `taught` is its word on `train`.

    If it often takes the site's attacks for such a class, its word counts only against the verdict
    of benign. If it often takes the site's benign rows for it, it must also be very sure.
    """
    is_benign = train.labels == 0
    mistakes, alarms = _mistakes(taught, train)
    is_noisy = is_borrowed & (alarms > _ALARMS_FOR_A_CLASS * is_benign.sum())
    is_contested = is_noisy | (is_borrowed & (mistakes > _MISTAKES_FOR_A_CLASS * len(taught)))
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
        own = own + moved - moved.sum() * (np.arange(len(own)) == 0)
    if (is_whole := is_borrowed & ~is_contested).any():
        lent = teacher * is_whole
        own = own * (1 - lent.sum()) + lent
    return own
