"""What the self-check tries, and what it lets pass."""

import numpy as np
import pytest

from tests import graphs
from vedette.compiler.lower import tree_branches
from vedette.errors import VedetteError
from vedette.export import c, export, probe_rows
from vedette.export.verify import verify
from vedette.graph import INPUT, GraphBuilder, evaluate, ops, pipeline


def test_probes_meet_each_side_of_a_threshold_and_every_odd_value():
    builder = GraphBuilder(3)
    moved = builder.add(ops.Concat(), builder.add(ops.Take([2]), INPUT), INPUT)
    stump = ops.Trees([1, 0, 0], [0], [12345.678], [False], [[1, 0], [0, 1]], [0], [0, 0])
    rows = probe_rows(graphs.around(builder.build(builder.add(stump, moved))))
    tie = np.float32(12345.678)
    assert {tie, *np.nextafter(tie, np.float32([0, np.inf]))} <= set(rows[:, 2])
    assert {-1, 0, 1, 2, 3} <= set(rows[:, 0])
    assert np.isnan(rows).any(axis=0).all()
    assert np.isinf(rows).any()


def test_probes_of_a_model_without_usual_values_follow_its_scaling():
    scaled = pipeline(2, ops.Affine([0, 1e10], [1, 1e-6]), ops.Softmax())
    column = probe_rows(graphs.around(scaled), odd_values=False)[:, 1]
    assert 1e10 - 3e6 < column.min() < 1e10 < column.max() < 1e10 + 3e6


@pytest.mark.skipif(not c.find_compiler(), reason="no C compiler")
@pytest.mark.parametrize(
    ("build", "right", "wrong"),
    [
        (lambda: graphs.detector("boosted"), b"< limits_1[", b">= limits_1["),
        (graphs.frame_detector, b"frame[type_at_1 + byte_2]", b"frame[16 + byte_2]"),
    ],
    ids=["tables of a 32-bit device", "untagged frames"],
)
def test_a_fault_in_code_that_only_a_device_meets_is_found(
    tmp_path, monkeypatch, build, right, wrong
):
    def faulty(detector, stem, to_c=c.to_c):
        files = to_c(detector, stem)
        assert right in files["ids.c"]
        return files | {"ids.c": files["ids.c"].replace(right, wrong)}

    monkeypatch.setattr(tree_branches, "_MAX_BOOSTED_SPLITS_IN_FLASH", 0)
    export(build(), "c", tmp_path / "ids")
    monkeypatch.setattr(c, "to_c", faulty)
    with pytest.raises(VedetteError, match="disagrees"):
        export(build(), "c", tmp_path / "ids")


@pytest.mark.skipif(not c.find_compiler(), reason="no C compiler")
def test_a_model_named_find_that_reads_no_input_builds_without_warnings(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", " ".join(["cc", *graphs.STRICT_C]))
    leaf = ops.Trees([0], [], [], [], [[0.25, 0.75]], [0], [0, 0])
    assert export(graphs.around(pipeline(1, leaf)), "c", tmp_path / "find").check


@pytest.mark.skipif(not c.find_compiler(), reason="no C compiler")
@pytest.mark.parametrize(("width", "classes"), [(48, 2), (77, 3), (300, 8)])
def test_both_forms_of_a_wide_layer_agree(tmp_path, monkeypatch, width, classes):
    monkeypatch.setenv("CC", " ".join(["cc", *graphs.STRICT_C]))
    assert export(graphs.detector("linear", 0, width, classes), "c", tmp_path / "wide").check
    assert "partial_sums" in (tmp_path / "wide.c").read_text()


@pytest.mark.skipif(not c.find_compiler(), reason="no C compiler")
def test_a_wide_layer_keeps_its_addends_and_its_activation(tmp_path):
    random, builder = np.random.default_rng(0), GraphBuilder(50)
    x = builder.add(ops.Clamp(np.zeros(50), np.full(50, -3), np.full(50, 3)), INPUT)
    layer = ops.Dense(graphs.weights(random, 50, 3), graphs.weights(random, 3), relu=True)
    logits = builder.add(layer, x, builder.add(ops.Slice(4, 7), x))
    graph = builder.build(builder.add(ops.Softmax(), logits))
    assert export(graphs.around(graph), "c", tmp_path / "wide").check


def test_a_folder_that_is_not_there_is_not_taken_for_a_name(tmp_path):
    with pytest.raises(VedetteError, match="does not exist"):
        export(graphs.detector("linear"), "c", f"{tmp_path}/ids/")


def test_a_fault_that_only_the_users_rows_reach_is_found():
    detector, given = graphs.detector("linear"), np.full((1000, 5), 1, np.float32)
    given[123, 4] = 777

    def faulty(rows):
        return evaluate(detector.verdict_graph, np.where(rows == 777, -777, rows))

    assert verify(detector, faulty, given[:100]).given_rows == 100
    with pytest.raises(VedetteError, match="on 1 of 1,000 rows of your data"):
        verify(detector, faulty, given)


@pytest.mark.parametrize("is_rounded", [False, True])
@pytest.mark.parametrize("wrong", [lambda best: (best + 1) % 3, lambda best: best - 7])
def test_a_wrong_class_beside_right_probabilities_is_found(wrong, is_rounded):
    detector = graphs.detector("linear")

    def faulty(rows):
        probabilities, scores, best = evaluate(detector.verdict_graph, rows)
        return [probabilities, scores, wrong(best)]

    with pytest.raises(VedetteError, match="disagrees"):
        verify(detector, faulty, None, is_rounded)
