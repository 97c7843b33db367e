"""Evidence to HTML."""

from collections.abc import Callable

from vedette.evaluate.audit import SHORTCUT_GAIN
from vedette.evaluate.labelled import Judged
from vedette.evaluate.robustness import FACTORS
from vedette.graph import Detector
from vedette.learn.results import Training
from vedette.report import charts, figures, verdict
from vedette.report.evidence import Evidence, gather
from vedette.report.render import template
from vedette.units import format_seconds, format_size


def training_report(training: Training, test: Judged | None, model_name: str) -> str:
    """The figures are those of `test`, or without it, of the validation rows."""
    return _render(gather(training.detector, training, test), model_name)


def evaluation_report(detector: Detector, judged: Judged, model_name: str) -> str:
    return _render(gather(detector, None, judged), model_name)


def _left_out(training: Training | None) -> dict[str, list[str]]:
    """The columns that the model does not use, by reason."""
    if training is None:
        return {}
    used = {entry.name for entry in training.detector.inputs}
    unused = [(e.name, "not needed") for e in training.train.inputs if e.name not in used]
    columns: dict[str, list[str]] = {}
    for name, reason in [*training.train.dropped, *unused]:
        columns.setdefault(reason, []).append(name)
    return columns


def _render(evidence: Evidence, model_name: str) -> str:
    filters: dict[str, Callable[..., str]] = {
        "fixed": "{:.3f}".format,
        "percent_range": figures.percent_range,
        "round_percent": figures.round_percent,
        "seconds": format_seconds,
        "significant": figures.significant,
        "size": format_size,
        "standing": charts.standing,
    }
    return template("page.html.jinja", filters).render(
        vars(evidence),
        model_name=model_name,
        attack_rows=evidence.attack_rows,
        benign_rows=evidence.benign_rows,
        headline=verdict.headline(evidence),
        findings=verdict.findings(evidence),
        trade_off_plots=charts.trade_off_plots(evidence.training),
        threshold_plots=charts.threshold_plots(evidence),
        evasion_plot=charts.evasion_plot(evidence),
        left_out=_left_out(evidence.training),
        FACTORS=FACTORS,
        MISSING=figures.MISSING,
        SHORTCUT_GAIN=SHORTCUT_GAIN,
        WEAK_RECALL=verdict.WEAK_RECALL,
    )
