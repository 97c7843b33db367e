import json
from typing import TYPE_CHECKING, TextIO

from vedette.api import check_report_destination, model_for, write_report
from vedette.cli.options import Benign, BuiltInOrModel, Inputs, Json, Label, Labels, Report
from vedette.console import print_table, waiting
from vedette.model import labelled

if TYPE_CHECKING:
    from vedette.evaluate import Metrics


def evaluate(
    inputs: Inputs,
    model: BuiltInOrModel = None,
    label: Label = None,
    labels: Labels = None,
    benign: Benign = None,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Judge a model on labelled data.

    \b
    Examples:
      vedette evaluate new-flows.csv -m model.vdt --report report.html
      vedette evaluate capture.pcap --labels rules.csv --json
    """
    if report:
        check_report_destination(report, inputs, model, labels)
    reading = labelled(inputs, label, labels, benign)
    loaded = model_for(reading, model)
    with reading.progress():
        judged = loaded.judge(reading)
    metrics = judged.metrics
    if report:
        from vedette.report import evaluation_report

        title = model.name if model else "The built-in detector"
        with waiting("Writing the report"):
            write_report(report, evaluation_report(loaded.detector, judged, title))
    if as_json:
        print(json.dumps(metrics.to_dict()))
        return
    show_summary(metrics)
    _show_classes(metrics)


def _share(share: float | None, interval: tuple[float, float] | None = None) -> str:
    if share is None:
        return "not measurable on these rows"
    return f"{share:.2%}" + (
        " (95% interval {:.2%} to {:.2%})".format(*interval) if interval else ""
    )


def show_summary(metrics: Metrics, title: str = "Rows", file: TextIO | None = None) -> None:
    rows = {
        title: f"{metrics.rows:,}",
        "Accuracy": _share(metrics.accuracy, metrics.accuracy_interval),
        "Macro-F1": f"{metrics.macro.f1:.3f}",
        "Attack or benign": _share(metrics.binary_accuracy),
        "Detection rate": _share(metrics.detection_rate),
        "False-positive rate": _share(metrics.false_positive_rate, metrics.false_positive_interval),
        "ROC AUC": _share(None) if metrics.roc_auc is None else f"{metrics.roc_auc:.4f}",
    }
    if metrics.detection_rate is None:  # with no attacks, the others would only flatter
        rows = {name: rows[name] for name in (title, "False-positive rate")}
    print_table(("", ""), rows.items(), text_columns=(0, 1), file=file)


def _show_classes(metrics: Metrics) -> None:
    figures = [(c.name, f"{c.rows:,}", c.precision, c.recall, c.f1) for c in metrics.classes]
    for name, mean in (("Weighted mean", metrics.weighted), ("Macro mean", metrics.macro)):
        figures.append((name, "", mean.precision, mean.recall, mean.f1))
    print_table(
        ("Class", "Rows", "Precision", "Recall", "F1"),
        ((name, rows, *(f"{share:.4f}" for share in shares)) for name, rows, *shares in figures),
    )
    numbers = [str(number) for number in range(1, len(metrics.classes) + 1)]
    rows = zip(numbers, metrics.classes, metrics.confusion, strict=True)
    print_table(
        ("True class, by verdict", *numbers),
        ((f"{number} {entry.name}", *counts) for number, entry, counts in rows),
    )
