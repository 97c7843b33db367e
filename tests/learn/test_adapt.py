from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import vedette


@pytest.fixture(scope="module")
def backups(new_flows):
    """A nightly backup to port 873, which the model takes for exfiltration."""
    rows = new_flows.filter(pl.col("label") == "exfiltration")
    return rows.with_columns(dst_port=873, label=pl.lit("benign"))


def recalls(model, data):
    return {entry.name: entry.recall for entry in model.evaluate(data).classes}


def test_confirmed_false_alarms_stop_and_no_class_is_forgotten(model, backups, new_flows, tmp_path):
    confirmed, later = backups[:80], backups[80:]
    assert (model.predict(later) == "benign").mean() < 0.1
    vedette.train(confirmed, from_model=model).save(tmp_path / "adapted.vdt")
    adapted = vedette.load(tmp_path / "adapted.vdt")
    assert adapted.classes == model.classes
    assert (adapted.predict(later) == "benign").mean() > 0.85
    assert recalls(adapted, new_flows) == pytest.approx(recalls(model, new_flows), abs=0.02)


def test_false_alarms_need_no_label_column(model, backups):
    adapted = vedette.train(backups.drop("label"), from_model=model, benign_only=True)
    assert (adapted.predict(backups) == "benign").mean() > 0.95


def test_a_new_label_becomes_a_new_class(model, backups, new_flows):
    theft = backups.with_columns(label=pl.lit("rsync theft"))
    adapted = vedette.train(theft[:80], from_model=model)
    assert adapted.classes == (*model.classes, "rsync theft")
    assert (adapted.predict(theft[80:]) == "rsync theft").mean() > 0.85
    assert adapted.evaluate(new_flows).accuracy > model.evaluate(new_flows).accuracy - 0.002


@pytest.mark.parametrize(("label", "ceiling"), [("benign", 0.01), ("rsync theft", None)])
def test_a_ceiling_stays_on_the_card_unless_more_is_flagged(model, backups, label, ceiling):
    promising = vedette.Model(replace(model.detector, card={"max_fpr": 0.01}))
    adapted = vedette.train(backups[:3].with_columns(label=pl.lit(label)), from_model=promising)
    assert adapted.card.get("max_fpr") == ceiling


def test_a_correction_made_from_one_row_is_declared_to_hold_it(model, backups):
    adapted = vedette.train(pl.concat([backups[:1]] * 5), from_model=model)
    assert adapted.predict(backups[:1]).tolist() == ["benign"]
    assert adapted.detector.holds_training_rows


def test_an_adapted_model_over_the_budget_is_refused(model, backups):
    with pytest.raises(vedette.VedetteError, match="does not fit the budget"):
        vedette.train(backups, from_model=model, max_size=model.size_bytes)


def blobs(rows, seed, centres):
    """Sixteen noisy counts around each class's centre."""
    random = np.random.default_rng(seed)
    labels = random.choice(list(centres), rows)
    logs = np.array([centres[label] for label in labels]) + random.normal(3, 0.6, (rows, 16))
    return pl.DataFrame(np.exp(logs)).with_columns(label=pl.Series(labels))


@pytest.mark.parametrize("mistaken", ["benign", "dos"])
def test_scattered_errors_between_overlapping_classes_are_fixed_at_no_cost(mistaken):
    centres = {"benign": np.zeros(16), "dos": np.full(16, 0.3)}
    old, seen, new = (blobs(3000, seed, centres) for seed in range(3))
    model = vedette.train(old, family="boosted", epochs=20)
    errors = seen.filter(pl.col("label") == mistaken, model.predict(seen) != mistaken).head(100)
    adapted = vedette.train(errors, from_model=model)
    assert (adapted.predict(errors) == mistaken).all()
    assert recalls(adapted, new) == pytest.approx(recalls(model, new), abs=0.01)


def test_a_new_kind_of_benign_traffic_is_learnt_beside_the_attack_it_resembles():
    centres = {"benign": np.zeros(16), "dos": np.r_[[0] * 3, [2] * 13]}
    model = vedette.train(blobs(3000, 0, centres), family="logistic")
    service = blobs(1000, 1, {"benign": centres["dos"] + np.r_[[3] * 3, [0] * 13]})
    adapted = vedette.train(service[:100], from_model=model)
    assert (model.predict(service) == "benign").mean() < 0.1
    assert (adapted.predict(service[100:]) == "benign").mean() > 0.9
    assert recalls(adapted, blobs(2000, 2, centres))["dos"] > 0.98
