"""The estimators, used as scikit-learn's users would. Most networks here are narrow, to save time."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import softmax

import refvarnorm as rv

pd = pytest.importorskip("pandas")
pytest.importorskip("sklearn")
from sklearn.feature_selection import SelectFromModel  # noqa: E402
from sklearn.impute import SimpleImputer  # noqa: E402
from sklearn.model_selection import GridSearchCV  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402
from sklearn.utils.estimator_checks import check_estimator  # noqa: E402

from refvarnorm.estimators import VariationClassifier, VariationRegressor, _columns, _recipe  # noqa: E402
from refvarnorm.estimators._problem import Problem  # noqa: E402

pytestmark = pytest.mark.slow
SMALL = {"width": 16, "depth": 1, "random_state": 0}
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "weights and repeats draw other folds and batches"
}


def normal(n, p, seed=0):
    return np.random.default_rng(seed).normal(size=(n, p))


def truth(X):
    return X[:, 1] * X[:, 4] + np.sin(X[:, 7])


@pytest.fixture(scope="module")
def fitted():
    X = pd.DataFrame(normal(400, 30), columns=[f"c{i}" for i in range(30)])
    y = truth(X.to_numpy()) + 0.1 * normal(400, 1, 1)[:, 0]
    return SimpleNamespace(X=X, y=y, model=VariationRegressor(random_state=0).fit(X, y))


@pytest.mark.parametrize("kind", [VariationRegressor, VariationClassifier])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks(kind):
    check_estimator(kind(lam=1e-3, **SMALL), expected_failed_checks=EXPECTED_FAILURES)


def test_the_defaults_find_the_columns_and_the_function(fitted):
    model, new = fitted.model, pd.DataFrame(normal(500, 30, 2), columns=fitted.X.columns)
    assert np.sqrt(np.mean((model.predict(new) - truth(new.to_numpy())) ** 2)) < 0.15
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_[[1, 4, 7]].sum() > 0.98
    dropped = model.feature_importances_ == 0
    assert dropped.sum() >= 24 and not model.network_.arrays["u1"][:, dropped].any()
    assert model.lam_ == model.lam_path_["lam"][model.lam_path_["val_loss"].argmin()]


def test_the_network_is_the_model_on_named_raw_columns(fitted, tmp_path):
    rv.save(fitted.model.network_, tmp_path / "net.npz")
    expected = fitted.model.predict(fitted.X)
    assert np.array_equal(rv.forward(rv.load(tmp_path / "net.npz"), fitted.X.iloc[:, ::-1])[:, 0], expected)
    assert np.array_equal(pickle.loads(pickle.dumps(fitted.model)).predict(fitted.X), expected)
    assert SelectFromModel(fitted.model, prefit=True).get_support(indices=True).tolist() == [1, 4, 7]


def test_the_seed_fixes_the_result_whatever_the_threads(capsys):
    X = normal(60, 8)
    one, two, other = (
        VariationRegressor(**SMALL | options).fit(X, truth(X)).predict(X)
        for options in ({}, {"n_jobs": 2}, {"random_state": 1})
    )
    assert np.array_equal(one, two) and not np.array_equal(one, other)
    assert capsys.readouterr().out == ""
    model = VariationRegressor(lam=[1e-2, 1e-4], verbose=1, **SMALL).fit(X, truth(X))
    assert model.lam_path_["lam"].tolist() == [1e-4, 1e-2]
    assert "held-out loss" in capsys.readouterr().out


def test_in_a_pipeline_under_a_grid_search():
    X = normal(90, 3)
    y, X[0, 2] = X[:, 0] ** 2, np.nan
    pipeline = make_pipeline(SimpleImputer(), VariationRegressor(**SMALL))
    search = GridSearchCV(pipeline, {"variationregressor__lam": [10.0, 1e-4]}, cv=2).fit(X, y)
    assert search.best_estimator_[-1].lam_ == 1e-4 and search.best_score_ > 0.8


def test_awkward_columns_and_targets():
    z = normal(200, 4)
    X = np.column_stack([1e-8 * z[:, 0], 1e9 * z[:, 1], 1.7e9 + z[:, 2], z[:, 3], z[:, 3], np.full(200, 0.1)])
    y = np.column_stack([1e6 + z[:, 0] + z[:, 1], 1e-6 * (z[:, 2] - z[:, 3]), np.full(200, 3.0)])
    model = VariationRegressor(**SMALL).fit(X, y)
    assert np.all(np.abs(model.predict(X) - y).mean(axis=0) <= 0.05 * y.std(axis=0))
    assert model.feature_importances_[-1] == 0


@pytest.mark.parametrize("n, p", [(10, 2), (40, 200)])
def test_few_rows(n, p):
    X = normal(n, p)
    model = VariationRegressor(**SMALL).fit(X, 3 * X[:, 1])
    assert model.feature_importances_.argmax() == 1 and model.score(X, 3 * X[:, 1]) > 0.9


def test_nothing_to_learn_gives_the_mean():
    model = VariationRegressor(**SMALL).fit(np.ones((20, 2)), np.arange(20))
    assert model.predict([[1, 1], [5, -5]]) == pytest.approx(9.5, abs=0.3)


@pytest.mark.parametrize("names", [["no", "yes"], [False, True]])
def test_labels_of_any_kind(names):
    X = normal(120, 5)
    y = np.array(names)[(X[:, 2] > 0).astype(int)]
    model = VariationClassifier(**SMALL).fit(X, y)
    assert model.classes_.tolist() == names and model.score(X, y) > 0.95
    assert np.array_equal(model.predict_proba(X), softmax(rv.forward(model.network_, X), axis=1))


def test_a_class_with_one_member():
    X = normal(60, 3)
    y = np.r_[7, (X[1:, 0] > 0).astype(int)]
    model = VariationClassifier(**SMALL).fit(X, y)
    assert model.classes_.tolist() == [0, 1, 7] and model.score(X, y) > 0.9


def test_weights_pull_the_fit_and_zeros_remove_rows():
    X, y = np.tile(normal(50, 2), (2, 1)), np.repeat([0.0, 1.0], 50)
    pulled = VariationRegressor(lam=0.1, **SMALL).fit(X, y, sample_weight=1 + 3 * y)
    assert pulled.predict(X).mean() == pytest.approx(0.8, abs=0.05)
    y = X[:, 0] + 100 * y
    masked = VariationRegressor(**SMALL).fit(X, y, sample_weight=y < 50)
    assert np.array_equal(masked.predict(X), VariationRegressor(**SMALL).fit(X[:50], y[:50]).predict(X))


@pytest.mark.parametrize(
    "column, options, message",
    [
        ([1.0, np.nan, 2.0], {}, "NaN in column 'b', first in row 1.*SimpleImputer"),
        (pd.array([1, None, 2], "Int64"), {}, "NaN in column 'b'"),
        (["x", "y", "z"], {}, "column 'b' holds text.*OneHotEncoder"),
        ([1, 2, 3], {"lam": "best"}, "lam is 'best'"),
        ([1, 2, 3], {"lam": -1}, "lam is -1"),
        ([1, 2, 3], {"cost": "paths"}, "cost is 'paths'"),
        ([1, 2, 3], {"activation": "tan"}, "activation is 'tan'"),
    ],
)
def test_refusals_name_the_cause(column, options, message):
    with pytest.raises(ValueError, match=message):
        VariationRegressor(**options).fit(pd.DataFrame({"a": [1, 2, 3], "b": column}), [1, 2, 3])


def test_the_review_lets_in_a_missed_column_and_drops_an_idle_one():
    x = normal(500, 12).astype(np.float32)
    y, t = x[:, :1] + 0.3 * x[:, :1] * x[:, 5:6], np.eye(12)[0] + np.eye(12)[9]
    problem = Problem(x, y, np.ones(500), 1, rv.Objective(cost="path"), [16], "gelu", 0, None, print)
    assert np.flatnonzero(_columns.review(problem, t, 1e-4)).tolist() == [0, 5]


def test_the_wide_network_is_the_mean_of_its_members():
    nets, x = [rv.Network.random(3, 2, (5, 4, 3), activation="gelu", seed=s) for s in range(3)], normal(9, 3)
    nets[1].arrays["b_out"] += 1
    mean = np.mean([rv.forward(net, x) for net in nets], axis=0)
    np.testing.assert_allclose(rv.forward(_recipe.average(nets), x), mean, atol=1e-14)
