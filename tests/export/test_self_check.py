"""What the self-check tries, and what it lets pass."""

from dataclasses import replace

import numpy as np
import pytest

import vedette
from tests import graphs
from tests.export import devices
from vedette.compiler.lower import tree_branches
from vedette.errors import VedetteError
from vedette.export import c, export, probe_rows
from vedette.export.probes import leaf_rows
from vedette.export.verify import verify
from vedette.graph import INPUT, GraphBuilder, evaluate, ops, pipeline
from vedette.sources.network.limits import limits_graph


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


def numbered_leaves(trees):
    """Each tree gives the number of the leaf that a row reaches, in an output of its own."""
    count, leaves = len(trees.targets), np.arange(len(trees.leaves))[:, np.newaxis]
    return replace(trees, leaves=leaves, targets=range(count), bias=np.zeros(count))


@pytest.mark.parametrize("name", ["builtin:avtp", "builtin:uav"])
def test_every_leaf_of_a_built_in_detector_is_probed_and_agrees_on_a_device(tmp_path, name):
    # In the detector itself these trees read computed features, which no probe can choose.
    graph = vedette.load(name).detector.graph
    node = next(node for node in graph.nodes if isinstance(node.op, ops.Trees))
    detector = graphs.around(pipeline(graph.types[node.inputs[0]].size, node.op, ops.Softmax()))
    (rows,) = leaf_rows(detector)
    assert len(np.unique(numbered_leaves(node.op).evaluate(rows))) == len(node.op.leaves)
    devices.runner("cortex-m4")
    assert export(detector, "object", tmp_path / "m", target="cortex-m4").check.probe_rows > len(
        rows
    )


def test_rounding_excuses_only_the_rows_in_which_large_terms_cancel(monkeypatch):
    monkeypatch.undo()
    layer = ops.Dense([[0, 1], [0, 1], [0, -1]], [0, 0])
    detector = graphs.around(
        pipeline(3, ops.Clamp([0] * 3, [0] * 3, [1e5] * 3), layer, ops.Softmax())
    )
    cancelling, plain = np.float32([[0.3, 1e5, 1e5]]), np.float32([[0.3, 0.25, 0.25]])

    def in_float32(rows):
        x = detector.graph.nodes[0].op.evaluate(rows)
        x = np.pad((x[:, :1] + x[:, 1:2]) - x[:, 2:], [(0, 0), (0, 2)])
        return evaluate(detector.verdict_graph, np.hstack([x.clip(0)[:, :2], (-x).clip(0)[:, :1]]))

    def off_by(amount, where):
        def run(rows):
            probabilities, *others = in_float32(rows)
            return [probabilities + amount * (rows == where).all(axis=1, keepdims=True), *others]

        return run

    # A float32 near 1e5 has steps of 1/128, so 0.3 comes back as 38/128.
    assert verify(detector, in_float32, cancelling).largest_difference == pytest.approx(
        7.6e-4, 0.02
    )
    for amount, row in ((2e-5, plain), (0.05, cancelling)):
        with pytest.raises(VedetteError, match="on 1 of 1 rows of your data"):
            verify(detector, off_by(amount, row), row)


def assert_refused_if_a_little_off(graph, row):
    detector, given = graphs.around(graph), np.float32([row])

    def faulty(rows):
        probabilities, *others = evaluate(detector.verdict_graph, rows)
        return [probabilities + 1e-3 * (rows == given).all(axis=1, keepdims=True), *others]

    with pytest.raises(VedetteError, match="rows of your data"):
        verify(detector, faulty, given)


def test_one_huge_limit_excuses_no_difference_in_a_model_of_baselines(monkeypatch):
    monkeypatch.undo()
    assert_refused_if_a_little_off(limits_graph(np.array([[2, 1e12]]), np.zeros(1)), [1, 1, 0])


def test_a_huge_leaf_excuses_no_difference_in_a_row_that_does_not_reach_it(monkeypatch):
    monkeypatch.undo()
    stump = ops.Trees([1, 0, 0], [1], [5], [False], [[0.5], [1e6]], [0], [0, 0])
    assert_refused_if_a_little_off(pipeline(2, stump, ops.Softmax()), [0, 1])
