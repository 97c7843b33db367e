"""Every family trains, fits a budget, survives its file, and can be compressed."""

import numpy as np
import polars as pl
import pytest

import vedette
from vedette.errors import UsageError
from vedette.graph import evaluate, ops
from vedette.learn.families import FAMILIES

every_family = pytest.mark.parametrize("family", FAMILIES)
QUICK = {"epochs": 8, "teacher": "none"}


def operations(model, kind):
    return [node.op for node in model.detector.graph.nodes if isinstance(node.op, kind)]


@every_family
def test_a_family_learns_and_its_file_scores_as_the_evaluator_does(
    family, flows, new_flows, tmp_path
):
    trained = vedette.train(flows, test=new_flows, family=family, **QUICK)
    assert trained.test.accuracy > 0.98  # calling every flow benign gives 0.77
    trained.save(tmp_path / "m.vdt")
    loaded = vedette.load(tmp_path / "m.vdt")
    rows = loaded.features(new_flows.head(300))
    np.testing.assert_array_equal(loaded.scores(rows), trained.scores(rows))
    expected = evaluate(loaded.detector.graph, rows)[0]
    np.testing.assert_allclose(loaded.scores(rows), expected, atol=1e-4)
    assert loaded.detector.holds_training_rows == (family == "knn")


@pytest.mark.parametrize("family", ["boosted", "forest", "knn"])
def test_a_family_shrinks_to_fit_the_size(family, flows, new_flows):
    assert vedette.train(flows, family=family).size_bytes > 4096
    small = vedette.train(flows, test=new_flows, family=family, max_size="4KB")
    assert small.size_bytes <= 4096
    assert small.test.accuracy > 0.9


@every_family
def test_selection_keeps_the_columns_that_matter(family):
    random = np.random.default_rng(0)
    table = pl.DataFrame(random.normal(size=(600, 6)), schema=list("abcdef"))
    table = table.with_columns(label=(pl.col("b") + pl.col("e") > 0).cast(int))
    trained = vedette.train(table, family=family, select=2, **QUICK)
    assert [entry.name for entry in trained.inputs] == ["b", "e"]


@pytest.mark.parametrize("family", [n for n, f in FAMILIES.items() if f.takes_soft_labels])
def test_a_student_learns_from_a_teacher_what_the_labels_do_not_say(family):
    """The labels are coin tosses, so any leaning towards large x comes from the teacher."""
    random = np.random.default_rng(0)
    x = pl.DataFrame({"x": random.integers(0, 40, 3000), "y": random.integers(0, 2, 3000)})
    teacher = vedette.train(x.with_columns(label=(pl.col("x") >= 20).cast(int)), family="tree")
    tosses = x.with_columns(label=random.integers(0, 2, 3000))
    student = vedette.train(tosses, family=family, teacher=teacher, epochs=10)
    scores = student.scores(student.features(x))[:, 1]
    assert scores[x["x"] >= 20].mean() - scores[x["x"] < 20].mean() > 0.08  # 0 without it


def test_a_teacher_with_other_classes_is_refused(flows, model):
    with pytest.raises(vedette.VedetteError, match="teacher's classes"):
        vedette.train(flows, binary=True, family="tree", teacher=model)


def test_a_family_that_cannot_take_soft_labels_says_so(flows):
    with pytest.raises(UsageError, match="knn cannot learn from a teacher"):
        vedette.train(flows, family="knn", teacher="boosted")


@pytest.fixture(scope="module")
def train(flows, new_flows):
    return lambda **how: vedette.train(
        flows, test=new_flows, family="mlp", hidden=(128, 128), **QUICK, **how
    )


@pytest.fixture(scope="module")
def whole(train):
    return train()


def test_pruning_zeroes_that_share_and_shrinks_the_file(train, whole):
    pruned = train(prune="80%")
    assert (operations(pruned, ops.Dense)[1].weights == 0).mean() == pytest.approx(0.8, abs=0.01)
    assert pruned.size_bytes < 0.4 * whole.size_bytes
    assert pruned.test.accuracy > whole.test.accuracy - 0.01


def test_structured_pruning_removes_neurons(train, whole):
    pruned = train(prune_neurons="75%")
    assert operations(pruned, ops.Dense)[1].weights.shape == (32, 32)
    assert pruned.test.accuracy > whole.test.accuracy - 0.01


def test_int8_runs_every_layer_in_integers(train, whole):
    quantized = train(int8=True)
    assert len(operations(quantized, ops.IntDense)) == 3
    assert not operations(quantized, ops.Dense)
    assert quantized.size_bytes < 0.65 * whole.size_bytes  # the floats take two bytes each
    assert quantized.test.accuracy > whole.test.accuracy - 0.005


@pytest.mark.parametrize("family", ["mlp", "logistic"])
def test_int8_keeps_each_class_with_tiny_columns_beside_huge_ones(family):
    random = np.random.default_rng(0)
    labels = random.choice(3, 4000, p=[0.9, 0.08, 0.02])
    table = pl.DataFrame(
        {
            "tiny": 1e-8 * (random.uniform(1, 2, 4000) + 2 * (labels == 1)),
            "huge_bytes": 1e10 * (random.uniform(1, 2, 4000) + 2 * (labels == 2)),
            "label": np.array(["benign", "tiny attack", "huge attack"])[labels],
        }
    )
    trained = vedette.train(table[:3000], test=table[3000:], family=family, int8=True, **QUICK)
    assert [entry.recall for entry in trained.test.classes] == [1, 1, 1]


def test_numbered_classes_keep_their_names():
    sizes = np.arange(300) % 97
    table = pl.DataFrame({"size": sizes, "label": np.array([2, 5, 9])[sizes // 33]})
    trained = vedette.train(table, benign=2, family="tree")
    assert trained.predict(np.float32([[0], [45], [90]])).tolist() == ["2", "5", "9"]


@every_family
def test_scores_stay_finite_on_missing_infinite_and_unseen_values(family, flows):
    odd = pl.when(pl.int_range(pl.len()) % 50 == 0)
    table = flows[::4].with_columns(
        duration=odd.then(np.inf).otherwise("duration"),
        src_bytes=odd.then(None).otherwise("src_bytes"),
        state=odd.then(None).otherwise("state"),
    )
    trained = vedette.train(table, family=family, epochs=2, teacher="none")
    values = np.float32([np.nan, np.inf, -np.inf, -1, 3e38])
    scores = trained.scores(np.repeat(values[:, np.newaxis], len(trained.inputs), axis=1))
    np.testing.assert_allclose(scores.sum(axis=1), 1, atol=1e-5)


def test_small_trees_part_hundreds_of_categories():
    random = np.random.default_rng(0)
    apps, is_hostile = random.integers(0, 400, 8000), random.random(400) < 0.4
    table = pl.DataFrame({"app": [f"a{app}" for app in apps], "label": is_hostile[apps]})
    table = table.with_columns(noise=random.random(8000))
    trained = vedette.train(table[:6000], test=table[6000:], keep="app", family="tree", leaves=4)
    assert trained.test.accuracy > 0.99


@pytest.mark.parametrize(("in_benign", "in_attacks"), [(0.3, 0.3), (0, 1)])
def test_a_gap_counts_as_a_usual_value_unless_it_tells_the_class(in_benign, in_attacks):
    random = np.random.default_rng(0)
    label = random.integers(0, 2, 2000)
    values = random.normal(4 * label[:, np.newaxis] * (in_benign > 0), size=(2000, 4))
    values[random.random((2000, 4)) < np.where(label, in_attacks, in_benign)[:, np.newaxis]] = (
        np.nan
    )
    table = pl.DataFrame(values).with_columns(label=label, noise=random.random(2000))
    assert vedette.train(table, family="logistic").evaluate(table).accuracy > 0.98
