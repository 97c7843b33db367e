import lzma
import re
import warnings
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import vedette
from vedette.errors import UsageError
from vedette.graph.file import to_bytes
from vedette.learn.options import TrainOptions
from vedette.learn.parallel import stop_if_cancelled, train_each
from vedette.learn.results import Budget, Candidate
from vedette.learn.supervised.search import Entry, choose


@pytest.fixture(scope="module")
def searched(flows, new_flows):
    return vedette.train(flows, test=new_flows, epochs=6)


def entry(accuracy, size_bytes, fits=True):
    metrics = SimpleNamespace(accuracy=accuracy, macro=SimpleNamespace(f1=0.9))
    return Entry(None, Candidate("", "tree", size_bytes, 1e-6, metrics, fits))


def test_the_best_that_fits_is_chosen_and_a_tie_goes_to_fewer_bytes():
    entries = [entry(0.99, 900, fits=False), entry(0.95, 300), entry(0.9499, 200), entry(0.94, 9)]
    assert choose(entries, Budget(500)) is entries[2]


def test_the_search_tries_families_weights_and_feature_sets_beside_two_yardsticks(searched):
    candidates = searched.training.candidates
    assert {c.family for c in candidates} >= {"boosted", "mlp", "tree", "logistic"}
    assert {c.yardstick for c in candidates} == {None, "teacher", "small tree"}
    for trait in ("balanced", "selected features"):
        assert any(trait in c.name for c in candidates)
    assert searched.size_bytes <= 64 * 1024
    assert searched.test.accuracy > 0.99


def test_effort_adds_candidates_and_drops_none():
    fewer, more = (TrainOptions(effort=effort).recipes() for effort in (1, 2))
    assert more[: len(fewer)] == fewer
    assert len(more) == 2 * len(fewer)


def test_the_same_seed_gives_the_same_model_whatever_the_test_rows(searched, flows):
    again = vedette.train(flows, epochs=6)
    del searched.card["test"]
    assert to_bytes(again.detector) == to_bytes(searched.detector)


def test_another_seed_gives_another_model(flows, model):
    other = vedette.train(flows, family="boosted", epochs=20, seed=1)
    assert not np.array_equal(*(m.scores(m.features(flows)) for m in (model, other)))


def test_a_budget_that_nothing_meets_names_one_that_would(flows):
    with pytest.raises(vedette.VedetteError, match="no model fits") as refusal:
        vedette.train(flows, family="boosted", max_size=500)
    enough = re.search(r"--max-size (\d+)KB", str(refusal.value))[1]
    trained = vedette.train(flows, family="boosted", max_size=f"{enough}KB")
    assert trained.size_bytes <= 1024 * int(enough)


def test_an_impossible_latency_is_refused(flows):
    with pytest.raises(vedette.VedetteError, match=r"--max-latency \d+ns would allow it"):
        vedette.train(flows, family="logistic", max_latency="0.01ns")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "cnn"}, "no family 'cnn'"),
        ({"max_size": "lots"}, "not a size"),
        ({"max_fpr": 3}, "below 100%"),
        ({"prune": "50%"}, "need --family mlp"),
        ({"benign_only": True, "family": "tree"}, "does not go with --benign-only"),
    ],
)
def test_an_option_that_makes_no_sense_is_refused(flows, options, message):
    with pytest.raises(UsageError, match=message):
        vedette.train(flows, **options)


def test_a_table_with_no_attack_points_to_benign_only(flows):
    with pytest.raises(vedette.VedetteError, match="--benign-only"):
        vedette.train(flows.filter(pl.col("label") == "benign"))


def test_a_class_of_one_row_does_not_stop_the_search(flows):
    table = pl.concat([flows.head(400), flows.tail(1).with_columns(label=pl.lit("rare"))])
    assert "rare" in vedette.train(table, epochs=2).classes


def test_one_failure_stops_the_other_trainings():
    def train(fails):
        while not fails:
            stop_if_cancelled()
        raise vedette.VedetteError("bad")

    with pytest.raises(vedette.VedetteError, match="bad"):
        train_each(train, [False, True])


def test_the_search_runs_on_the_official_nsl_kdd_files(shared, tmp_path):
    """On a tenth of the training rows. The benchmark has all of them, and five seeds."""
    folder, tenth = shared / "tables" / "nsl-kdd", tmp_path / "KDDTrain+.txt"
    with lzma.open(folder / "KDDTrain+.txt.xz") as lines:
        tenth.write_bytes(b"".join(lines.readlines()[::10]))
    trained = vedette.train(tenth, test=folder / "KDDTest+.txt.xz", epochs=12)
    assert trained.classes == ("DoS", "normal", "Probe", "R2L", "U2R")
    assert trained.size_bytes <= 64 * 1024
    assert trained.test.accuracy > 0.75
    incidents = list(vedette.detect(folder / "KDDTest+.txt.xz", model=trained))
    flagged = np.delete(trained.test.confusion, trained.classes.index("normal"), axis=1).sum()
    assert sum(incident.count for incident in incidents) == flagged


def test_a_table_of_a_few_rows_many_times_over_is_learnt():
    bits = pl.DataFrame({"a": [0, 0, 1, 1] * 200, "b": [0, 1] * 400})
    table = bits.with_columns(label=pl.col("a") ^ pl.col("b"))
    assert vedette.train(table, family="tree").evaluate(table).accuracy == 1


def test_scikit_learns_warnings_stay_hidden_when_its_threads_lose_the_filters(recwarn):
    def train(library):
        warnings.resetwarnings()
        warnings.warn_explicit(library, UserWarning, f"lib/{library}/fit.py", 1)

    train_each(train, ["sklearn", "other"])
    assert [str(warning.message) for warning in recwarn] == ["other"]
