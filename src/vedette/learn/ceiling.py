"""Thresholds that keep false alarms under a ceiling."""

import math

import numpy as np

from vedette.errors import VedetteError
from vedette.graph import Array

EVEN_ODDS = 0.5
_A_HAIR_ABOVE = 1 + 1e-6  # so that rows tied with a cut stay unflagged on every back end


def rows_to_confirm(rate: float) -> float:
    """With fewer benign rows than this, even no false alarm among them does not show the rate."""
    return math.ceil(1 / rate) - 1 if rate else math.inf


def cut_for(benign_scores: Array, rate: float) -> float:
    """The lowest cut above which a new benign row falls with probability at most `rate`.

    Of n rows and one more from the same source, each is as likely to have any rank. So allowing
    k of the n above the cut gives the new row a chance of (k + 1) / (n + 1).
    """
    allowed = max(0, math.floor(rate * (len(benign_scores) + 1)) - 1)
    return float(np.sort(benign_scores)[-1 - allowed])


def threshold_under(
    benign_scores: Array, ceiling: float | None, wanted: float = EVEN_ODDS
) -> float:
    """`wanted`, raised only if it would flag too many. The ceiling is not there to be used up."""
    if ceiling is None or not len(benign_scores):
        return wanted
    return min(1.0, max(wanted, cut_for(benign_scores, ceiling) * _A_HAIR_ABOVE))


def lowered(benign_scores: Array, threshold: float, extra: float) -> float:
    """The threshold that flags a further `extra` of benign rows."""
    if not extra:
        return threshold
    share = (benign_scores > threshold).mean() + extra
    return min(threshold, cut_for(benign_scores, share) * _A_HAIR_ABOVE)


def require_rows_for(ceiling: float | None, benign_rows: int) -> None:
    """A ceiling that the data cannot vouch for is refused, not promised. 0 means none seen."""
    if ceiling is None:
        return
    needed = rows_to_confirm(ceiling) if ceiling else 1
    if benign_rows < needed:
        raise VedetteError(
            f"holding false alarms to {ceiling:.3%} takes {needed:,.0f} benign validation "
            f"rows, and there are {benign_rows:,}; give more benign rows, or --max-fpr "
            f"{min(99.9, math.ceil(1e4 / (benign_rows + 1)) / 100):g}%"
        )
