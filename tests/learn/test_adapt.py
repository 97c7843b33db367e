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


def test_a_correction_made_from_one_row_is_declared_to_hold_it(model, backups):
    adapted = vedette.train(backups[:1], from_model=model)
    assert adapted.predict(backups[:1]).tolist() == ["benign"]
    assert adapted.detector.holds_training_rows


def test_an_adapted_model_over_the_budget_is_refused(model, backups):
    with pytest.raises(vedette.VedetteError, match="does not fit the budget"):
        vedette.train(backups, from_model=model, max_size=model.size_bytes)
