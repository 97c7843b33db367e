"""A reproduction's tables, and any ROC curves, as one page."""

from collections.abc import Sequence

from vedette.papers.sections import CurvesSection, RoundsSection, Section
from vedette.report.federation import rounds_plot
from vedette.report.figures import round_percent
from vedette.report.plot import Line, Plot, log_axis, share_axis
from vedette.report.render import template

_HIGHEST_FLOOR = 0.9


def cells(section: Section) -> list[list[str]]:
    return [[_cell(value) for value in row.values()] for row in section.rows]


def _cell(value: object) -> str:
    if isinstance(value, tuple):
        return " to ".join(map(_cell, value))
    if isinstance(value, int | float):
        return f"{value:,.2f}" if isinstance(value, float) else f"{value:,}"
    return "" if value is None else str(value)


def _roc(name: str, false_rates: Sequence[float], caught: Sequence[float]) -> Plot:
    """No false alarm at all is drawn at the left edge."""
    least = min(rate for rate in false_rates if rate) / 2
    x = log_axis("Benign flagged (log scale)", [least, 1], round_percent)
    start = max((y for rate, y in zip(false_rates, caught, strict=True) if not rate), default=0)
    points = [(x.low, start), *(p for p in zip(false_rates, caught, strict=True) if p[0])]
    y = share_axis("Attacks caught", min(start, _HIGHEST_FLOOR))
    return Plot(name, x, y, [Line("curve", "every threshold", points)])


def paper_report(paper: str, sections: Sequence[Section]) -> str:
    def plots(section: Section) -> list[Plot]:
        if isinstance(section, RoundsSection) and (rounds := rounds_plot(section.accuracies)):
            return [rounds]
        curves = section.curves if isinstance(section, CurvesSection) else {}
        return [_roc(name, *curve) for name, curve in curves.items()]

    page = template("paper.html.jinja", {"cells": cells, "plots": plots})
    return page.render(paper=paper, sections=sections)
