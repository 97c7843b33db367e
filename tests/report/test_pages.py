import html
import re
from dataclasses import replace

import numpy as np
import pytest

from tests.report import cases
from tests.report.cases import flows, judge
from vedette.graph import Input
from vedette.learn.results import Budget
from vedette.learn.testing import with_test_scores
from vedette.report import evaluation_report, training_report
from vedette.report.figures import percent
from vedette.report.plot import accuracy_axis, log_axis

pytestmark = pytest.mark.filterwarnings("error")

DETECTOR = cases.small_flow_detector()


def text_of(page):
    text = " ".join(html.unescape(re.sub("<[^>]*>", " ", page.split("</style>")[1])).split())
    assert not re.search(r"\b(nan|inf|None(?! of| is|:))\b", page)
    return text


def evaluated(data, detector=DETECTOR, name="m.vdt"):
    return text_of(evaluation_report(detector, judge(detector, data), name))


@pytest.fixture(autouse=True)
def steady_latency(monkeypatch):
    monkeypatch.setattr("vedette.compiler.timing.latency_s", lambda graph, records: 2e-7)


@pytest.fixture(scope="module")
def training():
    return cases.training(DETECTOR, flows(), flows(serial_from=1000))


@pytest.mark.parametrize(
    "sentence",
    [
        "Catches 90.0% of attacks, with 5 false alarms per 1,000 benign records.",
        "Attacks caught 90.0% 85.1% to 93.4%",
        "Measured on 1,000 validation rows.",
        "The budget is met.",
        "More size or time would buy 2 points in accuracy.",
        "If 1 record in 1,000 is an attack, about 15.3% of alerts will be real.",
        "At a factor of 2, the share of attacks caught falls from 90.0% to 0%.",
        "No input is named like a timing",
        "None of 1,000 validation rows repeats a training row.",
        "By the classifier alone 61.0%",
    ],
)
def test_a_training_report_says(training, sentence):
    assert sentence in text_of(training_report(training, None, "m.vdt"))


def test_the_same_training_gives_the_same_page(training):
    assert training_report(training, None, "m") == training_report(training, None, "m")


def test_test_rows_take_over_the_figures_and_are_checked_against_training(training):
    # Rows 0 to 19 (missed), 100 to 199 (caught) and 200 to 203 (false alarms) are in training.
    test = flows(missed=100, caught=100, false_alarms=100, passed=0)
    judged = judge(DETECTOR, test)
    text = text_of(training_report(with_test_scores(training, judged), judged, "m.vdt"))
    assert "Measured on 300 test rows." in text
    assert "Accuracy falls from 97.6% on the validation rows to 33.3%." in text
    assert "The budget is not met." in text
    assert "Also in training 124 (41.3%) 80.65% New 176 (58.7%) 0%" in text


def test_a_rate_just_over_the_ceiling_is_not_passed_off_as_under_it(training):
    text = text_of(training_report(replace(training, budget=Budget(None, None, 0.004)), None, "m"))
    assert "The budget is exceeded, but within the error of measuring." in text


@pytest.mark.parametrize(
    ("budget", "state"),
    [(Budget(10), "not met"), (Budget(None, 1e-7), "not met"), (Budget(None, 1.9e-7), "exceeded")],
)
def test_the_saved_model_is_held_to_the_budget(training, budget, state):
    page = training_report(replace(training, budget=budget), None, "m")
    assert f"The budget is {state}" in text_of(page)


def test_a_model_may_take_only_some_of_the_training_columns(training):
    def widened(data):
        features = np.column_stack([data.labels, data.features])
        inputs, dropped = (Input("spare"), *data.inputs), (("id", "row number"),)
        return replace(data, features=features, inputs=inputs, dropped=dropped)

    wide = replace(training, train=widened(training.train), validation=widened(training.validation))
    text = text_of(training_report(wide, None, "m"))
    assert "row number id not needed spare" in text
    assert "spare shortcut" in text
    assert "falls from 90.0% to 0%" in text


def test_a_benign_only_model_has_no_candidates_and_no_attack_rows():
    benign = flows(missed=0, caught=0)
    training = cases.training(DETECTOR, benign, benign)
    training = replace(training, candidates=(), chosen=None, unseen=None)
    text = text_of(training_report(training, None, "m"))
    assert "Raises 5 false alarms per 1,000 benign records. With no attack rows" in text
    assert "Accuracy against size" not in text


def test_no_benign_rows_means_no_claim_about_false_alarms():
    assert "false alarms could not be measured" in evaluated(flows(false_alarms=0, passed=0))


def test_no_false_alarm_is_reported_as_a_bound():
    text = evaluated(flows(false_alarms=0))
    assert "with no false alarm in 796 benign rows." in text
    assert "at least 15.1% of alerts will be real" in text


def test_one_row_is_enough():
    assert "Catches 0% of attacks" in evaluated(flows(missed=1, caught=0, false_alarms=0, passed=0))


def test_thinned_rows_count_for_those_they_stand_for():
    data = flows()
    data.weights[:20] = 9
    assert "Catches 50.0% of attacks" in evaluated(data)


def test_a_class_that_the_model_lacks_is_named():
    data = replace(flows(), classes=("benign", "attack", "worm"))
    data.labels[:40] = 2
    text = evaluated(data)
    assert "cannot name them: worm." in text
    assert "worm new to the model 40 0% – 0.000 50.0%" in text


def test_control_characters_in_names_are_spelt_out():
    assert r"a\u202eb\udcff" in evaluated(flows(), name="a\u202eb\udcff")


def test_rounding_never_gives_all_or_nothing():
    shares = [0, 0.00002, 0.5, 0.99996, 1, None]
    assert list(map(percent, shares)) == ["0%", "0.002%", "50.0%", "99.996%", "100%", "–"]


@pytest.mark.parametrize(
    "accuracies", [[1], [0], [0.8, 0.8], [0.71, 0.86], [0.4, 0.999], [0, 0.99999, 1], [0.99, 1]]
)
def test_an_accuracy_axis_holds_its_values_and_spaces_its_ticks(accuracies):
    axis = accuracy_axis("", accuracies)
    places = sorted(axis.fraction(value) for value, _ in axis.ticks)
    assert len(places) >= 2
    assert min(np.diff(places)) > 0.06
    assert len({axis.fraction(value) for value in accuracies}) == len(set(accuracies))


def test_a_log_axis_runs_between_whole_powers():
    axis = log_axis("", [3, 700], str)
    assert [axis.fraction(value) for value in (0, 1, 10, 1000)] == pytest.approx([0, 0, 1 / 3, 1])
