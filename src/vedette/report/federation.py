"""The report of a federation: its rounds, and what each site gained over training alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import mean, median
from typing import TYPE_CHECKING

from vedette.console import listing
from vedette.report.figures import MISSING, percent
from vedette.report.plot import Axis, Line, Mark, Plot, accuracy_axis
from vedette.report.render import template
from vedette.units import format_size

if TYPE_CHECKING:
    from vedette.evaluate import Metrics
    from vedette.federate.gains import Gain, Scores
    from vedette.federate.history import Record

Table = tuple[str, list[str], list[list[str]]]
_MOST_TICKS = 6
_SCORES = ["Alone", "Shared", "Site's model", "Gain, points", "False alarms"]


def gain_tables(gains: Sequence[Gain]) -> Iterator[Table]:
    """A title, headings and rows, for the terminal and the page alike."""
    own = [(gain, gain.on_own_rows) for gain in gains if gain.on_own_rows]
    everyones = [(gain, gain.on_all_rows) for gain in gains if gain.on_all_rows]
    if own:
        rows = [[gain.name, f"{gain.training_rows:,}", *_cells(scores)] for gain, scores in own]
        yield "Accuracy on each site's own held-out rows", ["Site", "Training rows", *_SCORES], rows
    if everyones:
        rows = [[gain.name, *_cells(scores)] for gain, scores in everyones]
        yield "Accuracy on the held-out rows of all sites", ["Site", *_SCORES], rows
    if unseen := [
        [f"{gain.name}: {entry.name}", f"{entry.rows:,}"]
        + [percent(flagged_share(m, at)) for m in (scores.alone, scores.shared, scores.site)]
        + [percent(entry.recall)]
        for gain, scores in everyones
        for at, entry in enumerate(scores.site.classes)
        if at and entry.rows and entry.name in gain.unseen
    ]:
        yield (
            "Attacks that a site has no row of: the share flagged",
            ["Site and class", "Rows", *_SCORES[:3], "Named rightly"],
            unseen,
        )


def unjudged_note(gains: Sequence[Gain]) -> str | None:
    """Names the sites that the table of all sites' rows lacks."""
    lacking = [f"{g.name} ({listing(g.transfer.own, 3)})" for g in gains if g.transfer.own]
    if not (lacking and any(gain.on_all_rows for gain in gains)):
        return None
    return f"Not judged on all sites' rows, for columns that are not shared: {listing(lacking)}"


def flagged_share(metrics: Metrics, class_index: int) -> float:
    """The benign class is first."""
    verdicts = metrics.confusion[class_index]
    return 1 - verdicts[0] / sum(verdicts)


def _cells(scores: Scores) -> list[str]:
    accuracies = [percent(m.accuracy, 2) for m in (scores.alone, scores.shared, scores.site)]
    gain = f"{100 * (scores.site.accuracy - scores.alone.accuracy):+z.2f}"
    return [*accuracies, gain, percent(scores.site.false_positive_rate, 2)]


def federation_page(
    title: str, record: Record | None, gains: Sequence[Gain], poisons: Mapping[str, str]
) -> str:
    on_all_rows = [(g.name, g.on_all_rows) for g in gains if g.on_all_rows]
    judged = on_all_rows or [(g.name, g.on_own_rows) for g in gains if g.on_own_rows]
    changes = [scores.site.accuracy - scores.alone.accuracy for _, scores in judged]
    plots = [
        record and rounds_plot(record.curve, [round_.left_out for round_ in record.rounds]),
        _gains_plot(judged) if judged else None,
    ]
    return template("federation.html.jinja", {"percent": percent, "size": format_size}).render(
        title=title,
        record=record,
        gains=gains,
        poisons=poisons,
        accuracy=median(record.accuracies.values()) if record and record.accuracies else None,
        mean_gain=f"{100 * mean(changes):+z.2f}" if changes else MISSING,
        worse=sum(change < 0 for change in changes),
        judged=len(judged),
        rows_judged="all sites'" if on_all_rows else "its own",
        unjudged=unjudged_note(gains),
        plots=[plot for plot in plots if plot],
        tables=list(gain_tables(gains)),
        absences=_absences(record) if record else {},
    )


def _absences(record: Record) -> dict[tuple[str, str], list[int]]:
    rounds = defaultdict(list)
    for number, round_ in enumerate(record.rounds, start=1):
        for absence in round_.left_out.items():
            rounds[absence].append(number)
    return rounds


def _count_axis(title: str, first: float, last: float) -> Axis:
    steps = (digit * 10**power for power in range(9) for digit in (1, 2, 5))
    step = next(step for step in steps if last <= step * _MOST_TICKS)
    ticks = (n for n in range(0, int(last) + 1, step) if n >= first)
    return Axis(title, first, last, tuple((n, str(n)) for n in ticks))


def rounds_plot(
    accuracies: Sequence[Sequence[float]], absent: Sequence[Iterable[str]] = ()
) -> Plot | None:
    """From each round's accuracies, and the names of the sites left out of it."""
    scored = [(number, values) for number, values in enumerate(accuracies, start=1) if values]
    if not scored:
        return None
    lines = [
        Line(style, legend, [(number, pick(values)) for number, values in scored])
        for style, legend, pick in (
            ("both", "worst site", min),
            ("delay", "best site", max),
            ("curve", "median site", median),
        )
    ]
    marks = [
        Mark("teacher", "a site left out", n, y, f"Round {n}: without {', '.join(left_out)}")
        for n, y in lines[-1].points
        if absent and (left_out := absent[int(n) - 1])
    ]
    y_axis = accuracy_axis("Accuracy", [y for line in lines for _, y in line.points])
    x_axis = _count_axis("Round", 0, len(accuracies))
    return Plot("The shared model, round by round", x_axis, y_axis, lines, marks)


def _gains_plot(judged: Sequence[tuple[str, Scores]]) -> Plot:
    marks = [
        Mark(style, legend, number, accuracy, f"{name}, {legend}: {percent(accuracy, 2)}")
        for number, (name, scores) in enumerate(judged, start=1)
        for style, legend, accuracy in (
            ("chosen", "site's model", scores.site.accuracy),
            ("over", "alone", scores.alone.accuracy),
        )
    ]
    shared = judged[0][1].shared.accuracy
    x = _count_axis("Site, in the order of the tables", 0.5, len(judged) + 0.5)
    lines = [Line("chance", "shared model", [(x.low, shared), (x.high, shared)])]
    y = accuracy_axis("Accuracy", [shared, *(mark.y for mark in marks)])
    is_one_figure = all(scores.shared.accuracy == shared for _, scores in judged)
    return Plot("Each site, alone and federated", x, y, lines if is_one_figure else [], marks)
