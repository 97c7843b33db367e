import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from vedette import api
from vedette.cli.evaluate import show_summary
from vedette.cli.options import (
    Benign,
    Epochs,
    Inputs,
    Label,
    Labels,
    Report,
    Seed,
    Source,
    check_outputs,
)
from vedette.console import log, waiting
from vedette.errors import UsageError
from vedette.units import format_seconds, format_size

_NOTABLE_GAIN = 0.002
_MANY_FALSE_ALARMS = 0.02


def _text(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def _flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


def _refuse_stray_test_files(arguments: list[str], inputs: list[Path]) -> None:
    """In `a.csv --test b*.csv`, all but the first match would be taken for training data."""
    paths = list(map(Path, arguments))
    for at, argument in enumerate(arguments):
        if argument.partition("=")[0] != "--test":
            continue
        after = at + (2 if argument == "--test" else 1)
        if after < len(paths) and paths[after] in inputs and inputs[0] in paths[:at]:
            raise UsageError(
                f"is {paths[after]} for training or for the test? Put --test before each test "
                "file, and the training files together"
            )


def train(
    context: typer.Context,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The .vdt to write.")
    ],
    inputs: Inputs = [],  # noqa: B006
    interface: Annotated[
        str | None,
        typer.Option(
            "--interface", "-i", metavar="NAME", help="Learn from this until Ctrl-C or SIGTERM."
        ),
    ] = None,
    test: Annotated[
        list[Path] | None, _text("INPUT", "Judged at the end; never used to choose.")
    ] = None,
    label: Label = None,
    labels: Labels = None,
    source: Source = None,
    benign: Benign = None,
    binary: Annotated[bool, _flag("--binary", "Only attack against benign.")] = False,
    benign_only: Annotated[
        bool, _flag("--benign-only", "Learn what is normal; needs no labels.")
    ] = False,
    families: Annotated[
        bool | None, typer.Option(help="Group a known data set's attacks into families.")
    ] = None,
    features: Annotated[
        str | None, _text("COLUMN,...", "Use just these columns, or `shared`.")
    ] = None,
    keep: Annotated[
        str | None, _text("COLUMN,...", "Use these although they would be dropped.")
    ] = None,
    drop: Annotated[str | None, _text("COLUMN,...", "Leave these out too.")] = None,
    family: Annotated[
        str,
        _text(
            "NAME",
            "auto, mlp, boosted, blend, tree, forest, knn, logistic, bayes, svm; "
            "cnn-teacher, cnn-student or cnn-ultra for automotive Ethernet.",
        ),
    ] = "auto",
    max_size: Annotated[
        str | None, _text("64KB", "Of the model file; 64KB for auto, else none.")
    ] = None,
    max_latency: Annotated[
        str | None, _text("1us", "For one record, in native code on this machine.")
    ] = None,
    max_fpr: Annotated[
        str | None, _text("1%", "A ceiling on the share of benign records flagged.")
    ] = None,
    max_flash: Annotated[str | None, _text("64KB", "Of its export, on a Cortex-M4.")] = None,
    max_ram: Annotated[str | None, _text("8KB", "The same, for stack and state.")] = None,
    effort: Annotated[int, _text("N", "Try N times as many candidates.")] = 1,
    epochs: Epochs = None,
    seed: Seed = 0,
    select: Annotated[str | None, _text("N|auto", "Select this many features first.")] = None,
    teacher: Annotated[
        str | None, _text("NAME|MODEL", "Distil from this family or file, or none.")
    ] = None,
    hidden: Annotated[str | None, _text("32,16", "The network's layers.")] = None,
    leaves: Annotated[int | None, _text("N", "The most leaves in a tree.")] = None,
    balance: Annotated[float | None, _text("0..1", "Weigh rare classes: 0 not, 1 fully.")] = None,
    prune: Annotated[str, _text("80%", "Remove this share of the network's weights.")] = "0",
    prune_neurons: Annotated[str, _text("50%", "Remove this share of its neurons.")] = "0",
    int8: Annotated[bool, _flag("--int8", "Run its layers in 8-bit integers.")] = False,
    from_model: Annotated[
        Path | None, typer.Option("--from", metavar="MODEL", help="Adapt this model to the inputs.")
    ] = None,
    report: Report = None,
) -> None:
    """Train the best detector that fits a budget.

    \b
    Examples:
      vedette train flows.csv --max-size 32KB --max-fpr 1% -o model.vdt --report report.html
      vedette train week.pcap --benign-only -o home.vdt
      vedette train confirmed.csv --from model.vdt -o adapted.vdt
    """
    settings = dict(locals())
    del settings["context"], settings["inputs"], settings["output"], settings["report"]
    _refuse_stray_test_files(context.obj, inputs)
    teacher_file = teacher if teacher and Path(teacher).is_file() else None
    check_outputs(output, report, inputs, test, labels, from_model, teacher_file)
    with nullcontext() if interface else waiting("Training"):
        model = api.train(inputs or None, **settings)
    model.save(output)
    show_training(model)
    log.info("Wrote %s (%s)", output, format_size(model.size_bytes))
    if report:  # last, so that its failure does not cost the model
        with waiting("Writing the report"):
            model.save_report(report)
        log.info("Wrote %s", report)


def show_training(model: api.TrainedModel) -> None:
    training = model.training
    if chosen := training.chosen:
        log.info("Chose %s", chosen.name)
        best = max(training.candidates, key=lambda candidate: candidate.metrics.accuracy)
        gain = best.metrics.accuracy - chosen.metrics.accuracy
        if not best.fits and gain >= _NOTABLE_GAIN:
            cost = f"{format_size(best.size_bytes)} and {format_seconds(best.latency_s)}"
            cost = str(best.footprint or cost)
            log.info("A budget of %s would add %.1f points of accuracy", cost, 100 * gain)
    if unseen := training.unseen:
        spent = unseen.spent_on_threshold + unseen.spent_on_novelty
        after = (
            f", and {unseen.recall_after:.0%} for {spent:.2%} more false alarms" if spent else ""
        )
        log.info(
            "Attack types held out of training: %.0f%% found%s", 100 * unseen.recall_before, after
        )
    if model.detector.holds_training_rows:
        log.warning("this model holds training rows: share it only as you would share them")
    print(file=sys.stderr)
    validation = training.metrics
    show_summary(validation, "Validation rows", sys.stderr)
    if model.test:
        show_summary(model.test, "Test rows", sys.stderr)
    is_noisy = (validation.false_positive_rate or 0) > _MANY_FALSE_ALARMS
    if is_noisy and chosen and training.budget.false_positive_rate is None:
        log.info("To trade some detection for fewer false alarms, add --max-fpr 1%")
