"""All that a site tells of its rows before training. Each part rests on a crowd of them."""

import math
from collections import Counter
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from vedette.federate.site_data import DeclinedError, SiteData
from vedette.graph import Array
from vedette.graph.detector import MAX_INPUTS
from vedette.sources import Dataset
from vedette.sources.labels import ATTACK

CROWD = 5
QUANTILES = 64
MAX_CATEGORIES, MAX_CLASSES = 64, 48
_MAX_NAME_LENGTH = 200
_LARGEST = 1e29
_STEPS_PER_OCTAVE = 2
_ROWS_FOR_QUANTILES = 50
_FINEST_SHARE_OF_SPAN = 1 / 8

Name = Annotated[str, Field(max_length=_MAX_NAME_LENGTH)]
Number = Annotated[float, Field(ge=-2 * _LARGEST, le=2 * _LARGEST)]


class Checked(BaseModel):
    """What comes from another party is checked as it is parsed."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class ColumnSummary(Checked):
    name: Name
    categories: Annotated[tuple[Name, ...], Field(max_length=MAX_CATEGORIES)] | None = None
    quantiles: (
        Annotated[tuple[Number, ...], Field(min_length=QUANTILES, max_length=QUANTILES)] | None
    ) = None
    has_gaps: bool = False


class ClassSummary(Checked):
    name: Name
    is_benign: bool
    share: Annotated[float, Field(ge=1e-12, le=1)]


class Summary(Checked):
    source: Literal["table", "network"]
    profile: Name | None
    label: Name | None
    families: bool | None
    columns: Annotated[tuple[ColumnSummary, ...], Field(max_length=MAX_INPUTS)]
    classes: Annotated[tuple[ClassSummary, ...], Field(min_length=1, max_length=MAX_CLASSES)]


def summarise(site: SiteData, is_binary: bool) -> Summary:
    data = site.train
    if not (classes := _classes(data, is_binary)):
        raise DeclinedError(f"no class has {CROWD} training rows")
    return Summary(
        source=site.source,  # type: ignore[arg-type]
        profile=data.profile,
        label=data.label_column,
        families=data.families,
        columns=tuple(_column(data, at) for at in range(len(data.inputs))),
        classes=classes,
    )


def _classes(data: Dataset, is_binary: bool) -> tuple[ClassSummary, ...]:
    rows, records = Counter[str](), Counter[str]()
    has_one_attack = data.is_attack.sum() == 1
    for at, name in enumerate(data.classes):
        if is_binary and data.is_attack[at] and not has_one_attack:
            name = ATTACK
        rows[name] += int((data.labels == at).sum())
        records[name] += round(data.weights[data.labels == at].sum())
    named = [name for name, count in rows.most_common(MAX_CLASSES) if count >= CROWD]
    total = sum(records[name] for name in named)
    return tuple(
        ClassSummary(name=n, is_benign=n in data.benign, share=float(f"{records[n] / total:.2g}"))
        for n in named
    )


def _column(data: Dataset, at: int) -> ColumnSummary:
    entry, values = data.inputs[at], data.features[:, at]
    if entry.vocabulary is None:
        has_gaps = np.isnan(values).sum() >= CROWD
        return ColumnSummary(name=entry.name, quantiles=_quantiles(values), has_gaps=has_gaps)
    counts = np.bincount(values[values >= 0].astype(int))
    commonest = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
    texts = (entry.vocabulary[code] for code in commonest if counts[code] >= CROWD)
    short = sorted(text for text in texts if len(text) <= _MAX_NAME_LENGTH)
    return ColumnSummary(name=entry.name, categories=tuple(short))


def _quantiles(column: Array) -> tuple[float, ...] | None:
    """Without the most extreme rows, and moved to a coarse grid, so that none is a row's value."""
    values = np.sort(column[np.abs(column) < _LARGEST].astype(np.float64))
    if len(values) < _ROWS_FOR_QUANTILES:
        return None
    picked = values[np.linspace(CROWD - 1, len(values) - CROWD, QUANTILES).round().astype(int)]
    origin, span = 0.0, picked[-1] - picked[0]
    if 0 < span < np.abs(picked).min():  # a grid around zero would show such a column as constant
        unit = 2.0 ** math.ceil(math.log2(span))
        origin = math.floor(picked[0] / unit) * unit
        picked = np.where(picked - origin < _FINEST_SHARE_OF_SPAN * unit, origin, picked)
    with np.errstate(divide="ignore"):
        steps = np.rint(np.log2(np.abs(picked - origin)) * _STEPS_PER_OCTAVE)
    return tuple(origin + np.sign(picked - origin) * 2 ** (steps / _STEPS_PER_OCTAVE))
