"""The ceiling, the novelty detector, and training on benign rows alone."""

import numpy as np
import polars as pl
import pytest

import vedette
from vedette.graph import ops
from vedette.learn.ceiling import cut_for, threshold_under
from vedette.learn.split import evenly


def overlapping(rows, seed):
    """At even odds, 16% of the benign rows would be flagged."""
    random = np.random.default_rng(seed)
    label = random.integers(0, 2, rows)
    return pl.DataFrame(
        {"a": random.normal(2 * label), "b": random.normal(size=rows), "label": label}
    )


def own_directions(types, seed):
    """Each attack type stands out in a column of its own, so none teaches another."""
    random = np.random.default_rng(seed)
    kinds = random.choice([-1, *types], 8000, p=[0.8] + [0.2 / len(types)] * len(types))
    values = random.normal(size=(8000, 5)) + 9 * (kinds[:, np.newaxis] == np.arange(5))
    labels = ["benign" if kind < 0 else f"type {kind}" for kind in kinds]
    return pl.DataFrame(values, schema=list("abcde")).with_columns(label=pl.Series(labels))


def test_a_cut_leaves_room_for_the_next_row():
    # One of 99 is above it, so a hundredth row has 2 chances in 100.
    assert cut_for(np.arange(99.0), 0.02) == 97


def test_a_ceiling_is_not_used_up():
    assert threshold_under(np.linspace(0, 0.1, 1000), ceiling=0.05) == 0.5


@pytest.mark.parametrize("family", ["auto", "boosted", "tree", "knn", "logistic"])
def test_the_ceiling_holds_on_new_rows(family):
    trained = vedette.train(
        overlapping(20_000, 0), test=overlapping(40_000, 1), family=family, max_fpr="3%", epochs=5
    )
    # 2,000 benign validation rows: three standard errors are 1.1 points.
    assert trained.test.false_positive_rate < 0.041
    assert trained.test.detection_rate > 0.3


def test_a_ceiling_under_which_nothing_is_found_is_refused():
    table = overlapping(4000, 0).with_columns(pl.col("a").sign(), pl.col("b").sign())
    table = table.with_columns(c=pl.int_range(pl.len()) % 30 // 2 * 2)
    with pytest.raises(vedette.VedetteError, match="finds no attack"):
        vedette.train(table, family="tree", max_size="2KB", max_fpr=0)


def test_a_ceiling_too_low_for_the_rows_is_refused_with_one_that_works(flows):
    with pytest.raises(vedette.VedetteError, match=r"takes 9,999 benign .* --max-fpr 0\.17%"):
        vedette.train(flows, family="tree", max_fpr="0.01%")


def test_the_novelty_detector_finds_a_type_that_training_lacked():
    known, new = own_directions([0, 1, 2, 3], seed=0), own_directions([4], seed=1)
    plain = vedette.train(known, test=new, family="boosted", epochs=8)
    trained = vedette.train(known, test=new, max_fpr="2%", epochs=8)
    assert any(isinstance(node.op, ops.Doubt) for node in trained.detector.graph.nodes)
    assert plain.test.detection_rate < 0.5 < 0.95 < trained.test.detection_rate
    assert trained.test.false_positive_rate < 0.02


def test_no_false_alarm_is_spent_where_nothing_is_gained():
    table = overlapping(6000, 0).with_columns(pl.col("a") + 20 * pl.col("label"))
    trained = vedette.train(table[:4000], test=table[4000:], max_fpr="5%", epochs=8)
    assert (trained.test.false_positive_rate, trained.test.detection_rate) == (0, 1)


def test_benign_only_needs_no_label_and_keeps_to_one_percent(flows, new_flows):
    unlabelled = flows.filter(pl.col("label") == "benign").drop("label")
    trained = vedette.train(unlabelled, benign_only=True)
    assert trained.classes == ("benign", "anomaly")
    figures = trained.evaluate(new_flows)
    assert figures.false_positive_rate < 0.02
    assert figures.detection_rate > 0.8


def test_benign_only_does_not_learn_labelled_attacks_as_normal(flows, new_flows):
    assert vedette.train(flows, test=new_flows, benign_only=True).test.detection_rate > 0.8


@pytest.mark.parametrize("share", [0.015, 0.06])
@pytest.mark.parametrize("seed", [0, 1])
def test_the_ceiling_holds_when_one_benign_row_is_repeated_among_attacks(share, seed):
    def table(rows, seed):
        base = overlapping(rows, seed).with_columns(pl.col("a") + 9 * pl.col("label"))
        draws = np.random.default_rng(seed).random(rows)
        is_copy = pl.Series(draws < np.where(base["label"], 0.3, share))
        return base.with_columns(pl.when(is_copy).then(-9).otherwise(c).alias(c) for c in "ab")

    trained = vedette.train(table(6000, 0), family="boosted", max_fpr="1%", seed=seed)
    assert trained.evaluate(table(20_000, 1)).false_positive_rate < 0.01


def test_a_threshold_is_set_on_rows_that_each_stand_for_as_many():
    weights = np.repeat([10.0, 1.0], 5000)
    assert (evenly(weights) < 5000).mean() == pytest.approx(10 / 11, abs=0.01)


def test_benign_only_does_not_store_an_outlier_or_a_rare_word(flows):
    calm = flows.filter(pl.col("label") == "benign").select("src_bytes", "dst_bytes", "state")
    odd = pl.DataFrame({"src_bytes": 10**12, "dst_bytes": 10**13, "state": "alice"})
    for seed in range(3):
        trained = vedette.train(pl.concat([calm, odd]), benign_only=True, seed=seed)
        assert "alice" not in trained.inputs[2].vocabulary
        assert trained.predict(odd.with_columns(state=pl.lit("SF"))).tolist() == ["anomaly"]
