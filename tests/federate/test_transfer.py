from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import vedette
from tests.federate.local import run_locally
from tests.federate.processes import documented
from vedette.cli import run
from vedette.errors import VedetteError
from vedette.federate.blend import is_clearly_better
from vedette.federate.gains import everyones_rows, judge, measure_gain, without_copies
from vedette.federate.head import Teacher
from vedette.federate.learner import Learner
from vedette.federate.partition import deal, partition, site_inputs
from vedette.federate.transfer import transfer
from vedette.graph import file, ops
from vedette.graph.signals import concat, record
from vedette.report.federation import federation_page


@pytest.fixture(scope="module")
def skewed(whole):
    """The first site has no port scan."""
    shares = np.ones((len(whole.rows.classes), 3))
    shares[whole.rows.classes.index("port scan"), 0] = 0
    return deal(whole, shares, 0)


@pytest.fixture(scope="module")
def history(skewed, tmp_path_factory):
    return run_locally(list(map(Learner, skewed)), tmp_path_factory.mktemp("run") / "checkpoint")


def test_the_backbone_is_frozen_and_a_site_detects_a_class_it_never_saw(history, skewed):
    shared = history.detector
    result = transfer(shared, skewed[0], 0, epochs=5)

    def dense_weights(graph):
        return {node.op.weights.tobytes() for node in graph.nodes if isinstance(node.op, ops.Dense)}

    assert dense_weights(Teacher.of(shared).backbone) < dense_weights(result.detector.graph)
    gain = measure_gain(skewed[0], shared, result, everyones_rows(skewed, shared))
    assert gain.unseen == ("port scan",)
    at = shared.classes.index("port scan")
    assert gain.on_all_rows.alone.classes[at].recall == 0
    assert gain.on_all_rows.site.classes[at].recall > 0.9

    page = federation_page(
        "m.vdt", history.record, [replace(gain, name="<b>x")], {"site-3": "noise"}
    )
    assert "&lt;b&gt;x: port scan" in page and "<b>x" not in page
    assert page.count('<svg class="plot"') == 2


def test_a_late_site_with_another_layout_gets_a_model_and_a_student(
    history, new_flows, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    file.save(history.detector, tmp_path / "shared.vdt")
    other = new_flows.rename({"src_bytes": "Src Bytes", "recent_flows_to_host": "fan_in"})
    other = other.drop("state").with_columns(
        pl.col("label").replace({"benign": "Normal", "SYN flood": "storm"})
    )
    other.gather_every(16).write_csv("other-flows.csv")
    assert run([*documented("transfer"), "--report", "r.html"]) == 0
    said = capsys.readouterr().err
    assert "shared columns that it lacks: recent_flows_to_host, state\n" in said
    assert "columns that only it has: fan_in\n" in said
    model, student = vedette.load("east.vdt"), vedette.load("east.student.vdt")
    assert model.benign == ("Normal",) and "storm" in model.classes
    assert min(model.evaluate(other).accuracy, student.evaluate(other).accuracy) > 0.95
    assert student.size_bytes <= 8 * 1024 < model.size_bytes


def test_a_binary_site_can_start_from_a_model_of_several_classes(history, skewed):
    assert transfer(history.detector, skewed[1], 0, binary=True, epochs=1).detector.classes == (
        "benign",
        "attack",
    )


def test_a_model_or_a_site_that_does_not_fit_is_refused(history, skewed):
    shared = history.detector
    with pytest.raises(VedetteError, match="has network rows, and the model table rows"):
        transfer(shared, replace(skewed[0], source="network"), 0)
    renamed = tuple(replace(entry, name=f"other {entry.name}") for entry in shared.inputs)
    with pytest.raises(VedetteError, match="has none of the shared model's columns"):
        transfer(replace(shared, inputs=renamed), skewed[0], 0)
    with pytest.raises(VedetteError, match="not the shared one of a federation"):
        Teacher.of(file.load(Path(__file__).parents[1] / "graph/stored/forest.vdt"))


def test_a_partition_gives_each_row_to_one_site_and_skew_makes_them_differ(whole):
    def counts(skew):
        sites = partition(whole, 5, skew, 0)
        return np.array([np.bincount(site.rows.labels, minlength=5) for site in sites])

    even, uneven = counts(None), counts(0.3)
    assert even.sum(0).tolist() == uneven.sum(0).tolist() == np.bincount(whole.rows.labels).tolist()
    assert np.ptp(even, axis=0).max() <= 2
    assert (uneven.max(0) / uneven.sum(0)).mean() > 0.4


def test_sites_are_named_after_what_tells_their_files_apart():
    def names(*paths):
        return list(site_inputs(list(map(Path, paths))))

    assert names("a/north.csv.xz", "a/south <1>.csv") == ["north", "south_1_"]
    assert names("north/flows.csv", "south/flows.csv") == ["north", "south"]
    assert names("a/x.1.csv", "a/x.2.csv") == ["site-1", "site-2"]


@pytest.mark.parametrize("only", ["benign", "SYN flood"])
@pytest.mark.parametrize("binary", [False, True])
def test_a_site_with_one_class_gets_the_others_from_the_teacher(history, whole, only, binary):
    rows = whole.rows.rows(np.flatnonzero(whole.rows.labels == whole.rows.classes.index(only))[:40])
    result = transfer(history.detector, replace(whole, rows=rows), 0, binary=binary, epochs=2)
    assert judge(result.detector, whole.validation.binary()).accuracy > 0.95


def test_a_benign_site_still_detects_with_a_teacher_that_raises_false_alarms(
    history, whole, caplog
):
    shared = history.detector
    *nodes, last, softmax = shared.graph.nodes
    benign = whole.rows.rows(~whole.rows.is_attack[whole.rows.labels])
    odds = np.log(vedette.Model(shared).scores(benign.features_for(shared.inputs)) + 1e-30)
    lean = np.quantile(odds[:, 0] - odds[:, 1:].max(axis=1), 0.1) * shared.is_attack
    last = replace(last, op=replace(last.op, bias=last.op.bias + lean))
    jumpy = replace(shared, graph=replace(shared.graph, nodes=(*nodes, last, softmax)))
    result = transfer(jumpy, replace(whole, rows=benign), 0, binary=True, epochs=1)
    metrics = judge(result.detector, whole.validation.binary())
    assert metrics.detection_rate > 0.7 and metrics.false_positive_rate < 0.03
    assert "only clear cases will be flagged" in caplog.text


def test_a_site_whose_traffic_is_new_to_the_shared_model_is_no_worse_than_alone(
    history, skewed, whole
):
    def own_and_alone(site):
        rows = site.rows
        inputs = [replace(e, name=f"x {e.name}") if at else e for at, e in enumerate(rows.inputs)]
        site = replace(site, rows=replace(rows, inputs=tuple(inputs)))
        result = transfer(history.detector, site, 0, epochs=1)
        assert not result.uses_head
        models = result.detector, result.alone
        return [vedette.Model(model).scores(result.rows.features) for model in models]

    assert np.array_equal(*own_and_alone(whole))
    own, alone = own_and_alone(skewed[1])  # it has too few rows of one class, and borrows that
    assert np.array_equal(own.argmax(axis=1), alone.argmax(axis=1))


def test_a_site_with_strange_benign_traffic_still_detects_a_class_it_never_saw(
    history, skewed, whole
):
    shared, rows = history.detector, skewed[0].rows
    flood, scan = (rows.classes.index(name) for name in ("SYN flood", "port scan"))
    benign = np.flatnonzero(~rows.is_attack[rows.labels])
    # Here, what other sites call a flood is harmless, and is most of the benign traffic.
    rows = rows.rows(~np.isin(np.arange(len(rows.labels)), benign[(rows.labels == flood).sum() :]))
    labels = np.where(rows.labels == flood, skewed[0].rows.labels[benign[0]], rows.labels)
    site = replace(skewed[0], rows=replace(rows, labels=labels, kinds=labels))
    result = transfer(shared, site, 0, epochs=1)
    assert judge(shared, site.validation.binary()).false_positive_rate > 0.25
    assert judge(result.detector, site.validation.binary()).false_positive_rate < 0.02
    scans = whole.validation.rows(whole.validation.labels == scan).binary()
    assert judge(result.detector, scans).detection_rate > 0.9


@pytest.mark.parametrize(
    ("wins", "losses", "is_clear"), [(4, 0, False), (5, 0, True), (12, 4, False), (13, 3, True)]
)
def test_a_model_is_clearly_better_past_two_standard_errors(whole, wins, losses, is_clear):
    rows = replace(
        whole.train,
        features=np.zeros((wins + losses, 1), np.float32),
        labels=np.repeat([0, 1], [wins, losses]),
    )
    zero = record(1)
    assert is_clearly_better(concat(1, zero), concat(zero, 1), rows) == is_clear


def test_a_row_that_only_another_site_trained_on_is_not_judged(history, whole):
    def site(learnt, held):
        rows = whole.train.rows(np.array([*learnt, *held]))
        held_out = np.arange(len(rows.labels)) >= len(learnt)
        return replace(whole, rows=replace(rows, held_out=held_out))

    north, south = without_copies([site([0, 1], [1, 2, 3]), site([1, 2], [4])], history.detector)
    assert np.array_equal(north.validation.features, whole.train.features[[1, 3]], equal_nan=True)
    assert (len(north.train.labels), len(south.rows.labels)) == (2, 3)
