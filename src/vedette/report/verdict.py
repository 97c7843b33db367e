"""What the evidence comes to, in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass

from vedette.console import counted, listing
from vedette.evaluate.robustness import FACTORS
from vedette.report.evidence import Evidence
from vedette.report.figures import percent, points, round_count_for, round_percent, significant
from vedette.units import format_seconds, format_size

WEAK_RECALL = 0.8
_FEW_ROWS = 30
_NOTABLE_SHARE = 0.01
_NOTABLE_FALL = 0.05
_REALISTIC_ATTACK_RATE = 0.001
_MOST_NAMED = 5
_TIMING_NOISE = 1.25


@dataclass(frozen=True)
class Finding:
    section: str  # where the page gives the detail
    lead: str
    text: str
    is_warning: bool = False


def headline(evidence: Evidence) -> str:
    metrics = evidence.metrics
    caught, false_rate = metrics.detection_rate, metrics.false_positive_rate
    catches = f"Catches {percent(caught)} of attacks"
    if false_rate is None:
        return f"{catches}. With no benign rows, false alarms could not be measured."
    if false_rate:
        records = round_count_for(false_rate)
        amount = significant(false_rate * records)
        alarms = f"{amount} false alarm{'s' * (amount != '1')} per {records:,} benign records"
    else:
        alarms = f"no false alarm in {counted(evidence.benign_rows, 'benign row')}"
    if caught is None:
        return f"Raises {alarms}. With no attack rows, detection could not be measured."
    return f"{catches}, with {alarms}."


def findings(evidence: Evidence) -> list[Finding]:
    topics = _basis, _budget, _more_room, _classes, _rare_attacks, _evasion, _data
    return [finding for topic in topics for finding in topic(evidence)]


def _basis(evidence: Evidence) -> Iterator[Finding]:
    text = {
        "validation": "They come from the training data and helped to tune the model, so expect "
        "worse on other traffic. Give --test for an independent figure.",
        "test": "They played no part in choosing the model or its threshold.",
        "evaluation": "The figures are a fair test only if the model did not learn from them.",
    }[evidence.role]
    rows = counted(evidence.metrics.rows, f"{evidence.role} row")
    yield Finding("classes", f"Measured on {rows}.", text)
    if evidence.training and evidence.role == "test":
        validation, test = evidence.training.metrics, evidence.metrics
        if validation.accuracy_interval[0] - test.accuracy_interval[1] >= _NOTABLE_SHARE:
            yield Finding(
                "classes",
                "The test rows are unlike the training data.",
                f"Accuracy falls from {percent(validation.accuracy)} on the validation rows to "
                f"{percent(test.accuracy)}. A false-alarm ceiling holds only for traffic like "
                "that in training.",
                is_warning=True,
            )


def _budget(evidence: Evidence) -> Iterator[Finding]:
    if evidence.training is None:
        return
    budget, metrics = evidence.training.budget, evidence.metrics
    size, latency = format_size(evidence.size_bytes), format_seconds(evidence.latency_s)
    parts, is_over = [], not budget.admits(evidence.size_bytes, evidence.latency_s)
    is_clearly_over = not budget.admits(evidence.size_bytes, evidence.latency_s / _TIMING_NOISE)
    if budget.size_bytes is not None:
        parts.append(f"Size is {size} of {format_size(budget.size_bytes)} allowed.")
    if budget.latency_s is not None:
        parts.append(f"Latency is {latency} of {format_seconds(budget.latency_s)} allowed.")
    ceiling, false_rate = budget.false_positive_rate, metrics.false_positive_rate
    if ceiling is not None and false_rate is not None and metrics.false_positive_interval:
        if false_rate > ceiling:
            is_over = True
            is_clearly_over |= metrics.false_positive_interval[0] > ceiling
        parts.append(
            f"False alarms are {percent(false_rate, 2)} of benign records, "
            f"{'above' if false_rate > ceiling else 'within'} the ceiling of "
            f"{round_percent(ceiling)}."
        )
    if parts:
        state = "met" if not is_over else "exceeded, but within the error of measuring"
        lead = f"The budget is {'not met' if is_clearly_over else state}."
        yield Finding("cost", lead, " ".join(parts), is_over)


def _more_room(evidence: Evidence) -> Iterator[Finding]:
    training = evidence.training
    if not (training and training.chosen):
        return
    over = [candidate for candidate in training.candidates if not candidate.fits]
    if not over:
        return
    best, chosen = max(over, key=lambda c: c.metrics.accuracy), training.chosen.metrics
    gain = best.metrics.accuracy - chosen.accuracy
    is_clear = best.metrics.accuracy > chosen.accuracy_interval[1] + 1e-12
    comparison = f"{points(gain)} more accurate" if gain > 0 else "no more accurate"
    bought = points(gain) if is_clear else "no clear gain"
    yield Finding(
        "cost",
        f"More size or time would buy {bought} in accuracy.",
        f"The best model over the budget, “{best.name}” ({format_size(best.size_bytes)}, "
        f"{format_seconds(best.latency_s)}), is {comparison} on the validation rows, with a "
        f"macro-F1 of {best.metrics.macro.f1:.3f} against {chosen.macro.f1:.3f}.",
    )


def _classes(evidence: Evidence) -> Iterator[Finding]:
    present = [entry for entry in evidence.metrics.classes if entry.rows]
    unknown = {*evidence.outcome.classes[len(evidence.detector.classes) :]}
    weak = [entry for entry in present if entry.recall < WEAK_RECALL and entry.name not in unknown]
    if weak:
        named = (f"{c.name} ({percent(c.recall)})" for c in sorted(weak, key=lambda c: c.recall))
        yield Finding(
            "classes",
            f"Weak on {len(weak)} of {len(present)} classes." if present[1:] else "Weak recall.",
            f"Under {round_percent(WEAK_RECALL)} of records get the right name in: "
            f"{listing(named, _MOST_NAMED)}.",
            is_warning=True,
        )
    if unknown:
        yield Finding(
            "classes",
            "Some classes are new to the model.",
            f"It may flag these, but cannot name them: {listing(sorted(unknown), _MOST_NAMED)}.",
            is_warning=True,
        )
    if rare := [entry.name for entry in present if entry.rows < _FEW_ROWS]:
        yield Finding(
            "classes",
            "Some classes are too rare to judge.",
            f"These have under {_FEW_ROWS} rows: {listing(rare, _MOST_NAMED)}.",
        )


def _rare_attacks(evidence: Evidence) -> Iterator[Finding]:
    for entry in evidence.precision_at_rates:
        if entry.attack_rate != _REALISTIC_ATTACK_RATE:
            continue
        premise = f"If 1 record in {1 / entry.attack_rate:,.0f} is an attack"
        if entry.precision is None:
            lead = "Seeing no false alarm does not prove there are none."
            text = f"these rows show only that at least {percent(entry.interval[0])}"
        else:
            share = "most" if entry.precision < 0.5 else "few" if entry.precision > 0.9 else "many"
            lead = f"Where attacks are rare, {share} alerts will be false."
            text = f"about {percent(entry.precision)}"
        is_poor = entry.precision is not None and entry.precision < 0.5
        yield Finding("rates", lead, f"{premise}, {text} of alerts will be real.", is_poor)


def _evasion(evidence: Evidence) -> Iterator[Finding]:
    if not (evidence.robustness and evidence.robustness.evasions):
        return
    worst = min(evidence.robustness.evasions, key=lambda evasion: min(evasion.detection_rates))
    rates = worst.detection_rates
    if rates[0] - min(rates) >= _NOTABLE_FALL:
        tactic = "padding and delay" if worst.name == "both" else worst.name
        yield Finding(
            "evasion",
            f"An attacker can hide by {tactic}.",
            f"At a factor of {FACTORS[rates.index(min(rates))]:g}, the share of attacks caught "
            f"falls from {percent(rates[0])} to {percent(min(rates))}.",
            is_warning=True,
        )


def _data(evidence: Evidence) -> Iterator[Finding]:
    audit = evidence.audit
    if (overlap := audit.overlap) and overlap.shared >= _NOTABLE_SHARE * overlap.rows:
        rest = overlap.accuracy_on_rest
        yield Finding(
            "audit",
            f"{percent(overlap.shared / overlap.rows)} of {evidence.role} rows repeat a "
            "training row.",
            "None is new." if rest is None else f"On the others, accuracy is {percent(rest, 2)}.",
            is_warning=True,
        )
    for role, repeats in audit.repeats.items():
        if repeats.accuracy_ceiling <= 1 - _NOTABLE_SHARE:
            yield Finding(
                "audit",
                f"Labels conflict in the {role} rows.",
                "Identical rows carry different labels, so no model can be more than "
                f"{percent(repeats.accuracy_ceiling)} accurate on them all.",
                is_warning=True,
            )
    if audit.single_columns and (shortcuts := audit.single_columns.shortcuts):
        yield Finding(
            "audit",
            "One column is nearly enough to predict the label.",
            "Check that this reflects the attacks, and not how the data was recorded: "
            f"{listing((rule.name for rule in shortcuts), _MOST_NAMED)}.",
            is_warning=True,
        )
