"""Converted models are held to their own libraries, in the evaluator and as native code."""

import json
import subprocess
import sys

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    AdaBoostClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.feature_selection import RFE, SelectKBest, VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.linear_model import (
    LogisticRegression,
    LogisticRegressionCV,
    Perceptron,
    RidgeClassifier,
    SGDClassifier,
)
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

import vedette
from vedette.compiler import Kernel
from vedette.errors import VedetteError
from vedette.graph import Input, evaluate, ops, pipeline
from vedette.graph.ops.trees import join_trees
from vedette.learn.convert import to_graph
from vedette.learn.convert.lightgbm import lightgbm_trees
from vedette.learn.convert.xgboost import _categories as xgboost_categories

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn", "ignore::UserWarning", "ignore:All-NaN")

ZERO = np.float32(1e-35)
AWKWARD = [0, -0.0, ZERO, -ZERO, 1e-40, -1e-40, -1, -0.5, 0.5, 2.5, 7, 1000, 1e12, -1e12]
NOT_FINITE = [np.nan, np.inf, -np.inf]
CATEGORY = 3
both_shapes = pytest.mark.parametrize("classes", [2, 3])


def lgbm(**settings):
    usual = {"n_estimators": 6, "num_leaves": 8, "min_child_samples": 5, "min_data_per_group": 5}
    return lightgbm.LGBMClassifier(**usual | settings, n_jobs=1, verbose=-1, random_state=0)


def xgb(**settings):
    return xgboost.XGBClassifier(**{"n_estimators": 5, "max_depth": 3} | settings, n_jobs=1)


def hist(**settings):
    return HistGradientBoostingClassifier(max_iter=5, max_leaf_nodes=8, **settings)


def forest(kind=RandomForestClassifier, **settings):
    return kind(n_estimators=5, max_depth=5, random_state=0, **settings)


def table(classes=3, holes=False, seed=0, count=400):
    """Columns near 1, 1e-8 and 1e10, category codes, and a column that is often zero."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(count, 5))
    values[:, CATEGORY] = random.integers(0, 7, count)
    values[:, 4] *= random.random(count) < 0.6
    signal = (
        values[:, :3].sum(axis=1) + 2 * (values[:, CATEGORY] % 3 == 0) + 2 * (values[:, 4] == 0)
    )
    if holes:
        absent = random.random(values.shape) < [0.15, 0, 0.1, 0.1, 0]
        values[absent] = np.nan
        signal += 4 * absent[:, 0]
    labels = np.digitize(signal, np.quantile(signal, np.arange(1, classes) / (classes + 0.5)))
    return (values * [1, 1e-8, 1e9, 1, 1] + [0, 0, 1e10, 0, 0]).astype(np.float32), labels


def frame():
    rows, labels = table(holes=True)
    data = pd.DataFrame({"rate": rows[:, 0], "bytes": rows[:, 2]})
    services = ["HTTP", "dns", "ssh", " ftp", "irc", "ntp", "smtp"]
    codes = np.nan_to_num(rows[:, CATEGORY], nan=-1).astype(int)
    data.insert(1, "service", pd.Categorical.from_codes(codes, services))
    data["port"] = pd.Categorical(np.where(rows[:, 4] == 0, 50000, 80).astype(np.int32))
    return data, labels


def probes(converted, rows, specials):
    """Rows with one value put on a threshold or a special value, or one float32 step from it."""
    width = rows.shape[1]
    places = [(column, value) for column in range(width) for value in specials]
    for node in converted.graph.nodes:
        if isinstance(node.op, ops.Trees):
            tests = zip(node.op.columns, node.op.thresholds, strict=True)
            places += [(c, t) for c, t in tests if c < width and abs(t) < 1e30]
    columns, values = np.array(places * 4).T
    values = values.astype(np.float32)
    steps = [np.nextafter(values, np.float32(way)) for way in (-np.inf, np.inf)]
    values = np.concatenate([values, *(np.where(np.isinf(values), values, s) for s in steps)])
    changed = rows[np.random.default_rng(1).integers(len(rows), size=len(values))]
    changed[np.arange(len(values)), np.tile(columns.astype(int), 3)] = values
    return np.concatenate([rows, changed])


def assert_gives(converted, rows, expected, predicted=None, tolerance=1e-5):
    for (result,) in (evaluate(converted.graph, rows), Kernel(converted.graph, cached=False)(rows)):
        np.testing.assert_allclose(result, expected, atol=tolerance, rtol=0)
        if predicted is not None:
            np.testing.assert_array_equal(converted.labels[result.argmax(axis=1)], predicted)


def assert_same_trees(fitted, rows, specials=AWKWARD + NOT_FINITE):
    converted = to_graph(fitted)
    rows = probes(converted, rows, specials)
    with config_context(assume_finite=True):
        assert_gives(converted, rows, fitted.predict_proba(rows), fitted.predict(rows))


def two_columns(values):
    return values if values.ndim == 2 else np.column_stack([1 - values, values])


@both_shapes
@pytest.mark.parametrize(
    ("settings", "holes"),
    [
        ({}, False),
        ({"sigmoid": 0.6}, True),
        ({"use_missing": False}, True),
        ({"zero_as_missing": True}, True),
        ({"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}, True),
        ({"min_child_samples": 1000}, False),
    ],
    ids=str,
)
def test_lightgbm_agrees(settings, holes, classes):
    rows, labels = table(classes, holes)
    assert_same_trees(lgbm(**settings).fit(rows, labels), rows)


def test_lightgbm_one_versus_all_is_scaled_to_sum_to_one():
    rows, labels = table()
    fitted = lgbm(objective="multiclassova", sigmoid=1.7).fit(rows, labels)
    scores = fitted.predict_proba(rows)
    assert_gives(to_graph(fitted), rows, scores / scores.sum(1)[:, None], fitted.predict(rows))


@pytest.mark.parametrize(
    "fit",
    [
        lambda *data: lgbm().fit(*data, categorical_feature=[CATEGORY]),
        lambda *data: lgbm(zero_as_missing=True).fit(*data, categorical_feature=[CATEGORY]),
        lambda *data: xgb(feature_types=list("qqqcq"), enable_categorical=True).fit(*data),
        lambda *data: xgb(feature_types=list("qqqcq"), max_cat_to_onehot=9, missing=0).fit(*data),
        lambda *data: hist(categorical_features=[CATEGORY]).fit(*data),
        lambda rows, labels: forest(categorical_features=[CATEGORY]).fit(rows, labels > 0),
        lambda *data: forest(ExtraTreesClassifier, categorical_features=[CATEGORY]).fit(*data),
    ],
)
def test_category_codes_agree_when_negative_unseen_fractional_or_missing(fit):
    rows, labels = table(holes=True)
    fitted = fit(rows, labels)
    assert any(isinstance(node.op, ops.Lookup) for node in to_graph(fitted).graph.nodes)
    assert_same_trees(fitted, rows, [*AWKWARD, np.nan])


@pytest.mark.parametrize(
    "model",
    [
        lgbm(),
        xgb(enable_categorical=True),
        hist(),
        ExtraTreeClassifier(max_depth=6, random_state=0, categorical_features="from_dtype"),
    ],
    ids=type,
)
def test_pandas_categoricals_become_vocabularies(model):
    data, labels = frame()
    converted = to_graph(model.fit(data, labels))
    rate, service, _, port = converted.inputs
    assert (rate, port) == (Input("rate"), Input("port", ("80", "50000")))
    assert set(service.vocabulary) == {"http", "dns", "ssh", "ftp", "irc", "ntp", "smtp"}

    codes = {text: code for code, text in enumerate(service.vocabulary)}
    rows = data.assign(
        service=data.service.astype(object).str.strip().str.lower().map(codes),
        port=data.port == 50000,
    ).to_numpy(np.float32)
    assert_gives(converted, rows, model.predict_proba(data), model.predict(data))
    if not isinstance(model, xgboost.XGBClassifier):  # which refuses an unseen category
        rows[:, 1] = -1
        unseen = data.assign(service=pd.Categorical(["gopher"] * len(data)))
        assert_gives(converted, rows, model.predict_proba(unseen))


@both_shapes
def test_lightgbm_boosters_stop_at_their_best_iteration(classes):
    rows, labels = table(classes)
    objective = {"objective": "multiclass", "num_class": 3} if classes > 2 else {}
    booster = lightgbm.train(
        {"objective": "binary", "learning_rate": 1, "verbose": -1, "num_threads": 1} | objective,
        lightgbm.Dataset(rows, labels),
        valid_sets=[lightgbm.Dataset(*table(classes, seed=1))],
        callbacks=[lightgbm.early_stopping(3, verbose=False)],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.current_iteration()
    expected = two_columns(booster.predict(rows))
    assert_gives(to_graph(booster), rows, expected)
    trees = join_trees(lightgbm_trees(booster), np.zeros(classes))
    (result,) = evaluate(pipeline(rows.shape[1], trees, ops.Softmax()), rows)
    np.testing.assert_allclose(result, expected, atol=1e-5)


@both_shapes
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"base_score": 0.2, "tree_method": "exact", "gamma": 3},
        {"booster": "dart", "rate_drop": 0.5},
        {"num_parallel_tree": 3, "subsample": 0.6},
        {"missing": 0},
    ],
    ids=str,
)
def test_xgboost_agrees(settings, classes):
    rows, labels = table(classes, holes=True)
    assert_same_trees(xgb(**settings).fit(rows, labels), rows)


def test_xgboost_classifiers_stop_early_and_their_boosters_do_not():
    rows, labels = table()
    fitted = xgb(
        objective="multi:softmax",
        n_estimators=50,
        learning_rate=2,
        num_parallel_tree=2,
        early_stopping_rounds=3,
    ).fit(rows, labels, eval_set=[table(seed=1)], verbose=False)
    booster = fitted.get_booster()
    assert fitted.best_iteration + 1 < booster.num_boosted_rounds()
    assert_same_trees(fitted, rows)
    margins = booster.predict(xgboost.DMatrix(rows), output_margin=True)
    assert_gives(to_graph(booster), rows, softmax(margins, axis=1))


@pytest.mark.parametrize("threshold", [np.inf, -np.inf])
def test_infinite_thresholds_agree(threshold):
    rows, labels = table(2, holes=True)
    fitted = xgb().fit(rows, labels)
    document = json.loads(fitted.get_booster().save_raw("json"))
    for tree in document["learner"]["gradient_booster"]["model"]["trees"]:
        tree["split_conditions"][0] = threshold
    fitted.get_booster().load_model(bytearray(json.dumps(document).encode()))
    assert_same_trees(fitted, rows)


@both_shapes
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(random_state=0),
        ExtraTreeClassifier(random_state=0),
        RandomForestClassifier(6, class_weight="balanced", random_state=0),  # an even vote ties
        ExtraTreesClassifier(5, max_depth=5, random_state=0),
        hist(),
    ],
    ids=type,
)
def test_scikit_learn_trees_agree(model, classes):
    rows, labels = table(classes, holes=True)
    assert_same_trees(clone(model).fit(rows, labels), rows, [*AWKWARD, np.nan])


@pytest.mark.parametrize(
    ("settings", "classes"), [({}, 2), ({}, 3), ({"loss": "exponential"}, 2), ({"init": "zero"}, 3)]
)
def test_gradient_boosting_agrees(settings, classes):
    rows, labels = table(classes)
    fitted = GradientBoostingClassifier(n_estimators=5, random_state=0, **settings)
    assert_same_trees(fitted.fit(rows, labels), rows, AWKWARD)


@pytest.mark.parametrize(
    "steps",
    [
        (StandardScaler(), DecisionTreeClassifier(random_state=0)),
        (MinMaxScaler(clip=True), xgb(tree_method="exact")),
        (MaxAbsScaler(), lgbm(zero_as_missing=True)),
        (RobustScaler(), "passthrough", VarianceThreshold(0.55), hist()),
        (make_pipeline(SimpleImputer(), StandardScaler()), SelectKBest(k=3), lgbm()),
        (StandardScaler().set_output(transform="pandas"), SimpleImputer(), xgb()),
    ],
)
def test_trees_behind_steps_break_ties_the_same_way(steps):
    rows, labels = table(holes=True)
    assert_same_trees(make_pipeline(*steps).fit(rows, labels), rows, [*AWKWARD, np.nan])


@pytest.mark.parametrize("unit", ["native", "avx2", "sse"])
@pytest.mark.parametrize(
    "model",
    [
        lgbm(n_estimators=41, num_leaves=5, min_split_gain=3),  # its late trees are one leaf
        ExtraTreesClassifier(151, max_depth=4, random_state=0),  # over 255 thresholds a column
    ],
    ids=type,
)
def test_many_small_trees_score_one_row_as_they_do_a_batch(monkeypatch, model, unit):
    monkeypatch.setenv("VEDETTE_VECTOR_UNIT", unit)
    rows, labels = table(holes=True)
    converted = to_graph(model.fit(rows, labels))
    rows = probes(converted, rows, [*AWKWARD, np.nan])
    kernel = Kernel(converted.graph, cached=False)
    (batch,) = kernel(rows)
    np.testing.assert_allclose(batch, model.predict_proba(rows), atol=1e-5)
    few_at_a_time = [kernel(part)[0] for part in np.array_split(rows, len(rows) // 10)]
    np.testing.assert_array_equal(np.concatenate(few_at_a_time), batch)


def probabilities(fitted, rows):
    if hasattr(fitted, "predict_proba"):
        return fitted.predict_proba(rows)
    margins = fitted.decision_function(rows)
    return softmax(margins if margins.ndim == 2 else np.outer(margins, [0, 1]), axis=1)


def assert_same_scores(fitted, rows, tolerance=5e-5):
    converted = to_graph(fitted)
    assert_gives(converted, rows, probabilities(fitted, rows), fitted.predict(rows), tolerance)
    extreme = probes(converted, rows[:1], [*NOT_FINITE, 3e38, -3e38])
    extreme = np.concatenate([extreme, np.outer(NOT_FINITE, np.ones(rows.shape[1]))])
    np.testing.assert_allclose(evaluate(converted.graph, extreme)[0].sum(axis=1), 1, atol=1e-5)


@both_shapes
@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        LogisticRegressionCV(Cs=2, cv=2),
        LinearSVC(fit_intercept=False),
        SGDClassifier(random_state=0),
        SGDClassifier(loss="log_loss", alpha=1e-3, random_state=0),
        SGDClassifier(loss="modified_huber", alpha=1e-3, random_state=0),
        RidgeClassifier(),
        Perceptron(random_state=0),
        GaussianNB(),
        KNeighborsClassifier(4),
        *(
            MLPClassifier((7, 5), activation, max_iter=20, learning_rate_init=0.05, random_state=0)
            for activation in ("relu", "tanh", "logistic", "identity")
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_classifiers_agree_behind_a_scaler(model, classes):
    fitted = make_pipeline(StandardScaler(), clone(model)).fit(*table(classes))
    assert_same_scores(fitted, table(classes, seed=1)[0])


@pytest.mark.parametrize(
    "steps",
    [
        (SimpleImputer(strategy="median"), MinMaxScaler((-2, 3), clip=True)),
        (MaxAbsScaler(), SimpleImputer(strategy="constant", fill_value=2), SelectKBest(k=3)),
        (RobustScaler(), SimpleImputer(strategy="most_frequent"), StandardScaler(with_mean=False)),
    ],
)
def test_a_linear_model_agrees_behind_other_steps(steps):
    rows, labels = table(holes=True)
    rows[:, 4] = np.nan  # which an imputer drops
    fitted = make_pipeline(*steps, LogisticRegression()).fit(rows, labels)
    assert_same_scores(fitted, table(holes=True, seed=1)[0])


@both_shapes
@pytest.mark.parametrize("model", [LinearDiscriminantAnalysis(), GaussianNB(var_smoothing=0)])
def test_unscaled_columns_keep_their_digits(model, classes):
    rows, labels = table(classes)
    rows[:, 2] = 1e10 + (rows[:, 2] - 1e10) / 1e5
    rows = rows.astype(np.float64)
    assert_same_scores(clone(model).fit(rows, labels), rows)


def test_search_wrappers_give_their_best_model_with_its_names():
    rows, labels = table()
    data = pd.DataFrame(rows, columns=list("abcde"))
    model = make_pipeline(StandardScaler(), RFE(LogisticRegression(), n_features_to_select=3))
    search = GridSearchCV(model, {"rfe__estimator__C": [1e-3, 1]}, cv=2)
    converted = to_graph(search.fit(data, np.array([2, 5, 9])[labels]))
    assert converted.classes == ("2", "5", "9")
    assert [entry.name for entry in converted.inputs] == list("abcde")
    assert_gives(converted, rows, search.predict_proba(data), search.predict(data))


@pytest.mark.parametrize("model", [lgbm(), GaussianNB()], ids=type)
def test_unnamed_columns_are_numbered_and_labels_become_text(model):
    rows, labels = table(2)
    converted = to_graph(model.fit(rows, labels * 3.0))
    assert converted.inputs == tuple(Input(f"x{column}") for column in range(5))
    assert converted.classes == ("0", "3")


class Subclass(GaussianNB):
    pass


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (RandomForestRegressor(2), "not a classifier"),
        (lightgbm.LGBMRegressor(n_estimators=1, verbose=-1), "not a classifier"),
        (xgboost.XGBRegressor(n_estimators=1), "not a classifier"),
        (lgbm(linear_tree=True), "linear trees"),
        (lgbm(objective="regression"), "objective is regression"),
        (lgbm(pred_early_stop=True), "pred_early_stop"),
        (xgb(booster="gblinear"), "gblinear"),
        (xgb(objective="binary:hinge"), "binary:hinge"),
        (SVC(), "kernel SVMs"),
        (AdaBoostClassifier(n_estimators=2), "not one of"),
        (Subclass(), "own classes"),
        (KNeighborsClassifier(weights="distance"), "not uniform"),
        (KNeighborsClassifier(p=1), "manhattan"),
        (GradientBoostingClassifier(n_estimators=1, init=GaussianNB()), "another model"),
        (make_pipeline(PCA(2), GaussianNB()), "PCA"),
        (make_pipeline(SimpleImputer(add_indicator=True), GaussianNB()), "indicator"),
        (make_pipeline(SimpleImputer(missing_values=0), GaussianNB()), "not NaN"),
        (GridSearchCV(GaussianNB(), {}, cv=2, refit=False), "refit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unsupported_model_is_refused_with_the_cause(model, cause):
    model.fit(*table(2, count=60))
    with pytest.raises(VedetteError, match=cause):
        to_graph(model)


@pytest.mark.parametrize(
    "model",
    [
        lgbm(),
        xgb(),
        xgboost.Booster(),
        hist(),
        make_pipeline(StandardScaler(), LinearSVC()),
        GridSearchCV(GaussianNB(), {}),
    ],
    ids=type,
)
def test_an_unfitted_model_is_refused(model):
    with pytest.raises(VedetteError, match="not fitted"):
        to_graph(model)


@pytest.mark.parametrize(
    "model",
    [DecisionTreeClassifier(), MLPClassifier(max_iter=1), RidgeClassifier(), xgb()],
    ids=type,
)
def test_several_targets_are_refused(model):
    rows, labels = table(2)
    with pytest.raises(VedetteError, match="several targets"):
        to_graph(model.fit(rows, np.column_stack([labels, 1 - labels])))


def test_an_intercept_that_float32_cannot_cancel_is_refused():
    rows, labels = table(2)
    with pytest.raises(VedetteError, match="StandardScaler"):
        to_graph(RidgeClassifier().fit(rows[:, :1].astype(np.float64) + 1e6, labels))


@pytest.mark.parametrize(
    ("model", "change", "cause"),
    [
        (lgbm(), lambda s: s.rename_categories({"dns": "http"}), "'HTTP' and 'http'"),
        (lgbm(), lambda s: s.as_ordered(), "unordered"),
    ],
)
def test_categories_that_cannot_be_told_apart_are_refused(model, change, cause):
    data, labels = frame()
    with pytest.raises(VedetteError, match=cause):
        to_graph(model.fit(data.assign(service=change(data.service.cat)), labels))


def test_no_library_is_imported_until_its_model_is_given():
    script = (
        "import sys, vedette.learn.convert.lightgbm\n"
        "assert not {'lightgbm', 'xgboost', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_converted_model_keeps_a_category_spelled_like_a_gap():
    frame = pd.DataFrame({"service": pd.Categorical(["-", "dns", None] * 100)})
    fitted = lightgbm.LGBMClassifier(verbose=-1, min_data_per_group=5).fit(
        frame, ["a", "b", "b"] * 100
    )
    assert vedette.convert(fitted).predict(frame).tolist() == ["a", "b", "b"] * 100


def test_xgboosts_categories_may_be_any_text():
    data, labels = frame()
    data = data.assign(service=data.service.cat.rename_categories({"dns": "é"}))
    fitted = xgb(enable_categorical=True).fit(data, labels)
    model = vedette.convert(fitted)
    assert "é" in next(entry for entry in model.inputs if entry.name == "service").vocabulary
    assert model.predict(data).tolist() == list(map(str, fitted.predict(data)))


def test_the_categories_of_an_earlier_xgboost_are_read_unless_it_garbled_them():
    def stored(*values):
        return {"cats": {"enc": [{"offsets": [0, 1, 2], "values": values}]}}

    assert xgboost_categories(None, stored(*b"ab")) == {0: ["a", "b"]}
    with pytest.raises(VedetteError, match="non-ASCII"):
        xgboost_categories(None, stored(97, -61))
