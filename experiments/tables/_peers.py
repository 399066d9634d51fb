"""The estimator, and other people's methods. Those are tuned on the rows that the arms are, and refitted."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor

from refvarnorm.estimators import VariationClassifier, VariationRegressor

from ..studies import Json
from ._arms import half_decades, search, shares
from ._data import Rows, Split, Table

# Boosting's settings in the order in which they are tuned. Each starts at its second value.
TREES = {
    "min_samples_leaf": (1, 3, 10, 30, 100),
    "max_leaf_nodes": (4, 10, 30, 100, 300),
    "max_features": (0.3, 1.0),
}


def outputs(model: Any, split: Split, rows: Rows) -> np.ndarray:
    return np.log(np.maximum(model.predict_proba(rows.x), 1e-15)) if split.classes else model.predict(rows.x)


def tested(model: Any, split: Split) -> Json:
    return {"status": "ok"} | split.tested(outputs(model, split, split.test))


def fitted_estimator(rows: Rows | Table, classify: bool, seed: int) -> tuple[Any, Json]:
    model = (VariationClassifier if classify else VariationRegressor)(random_state=seed).fit(rows.x, rows.y)
    return model, {"status": "ok", "chosen": model.lam_, "importances": shares(model.feature_importances_)}


def estimator(split: Split) -> Json:
    """With its defaults. It holds out rows of its own."""
    model, result = fitted_estimator(split.train, bool(split.classes), split.seed)
    return result | tested(model, split)


def boosting(split: Split) -> Json:
    """Each setting in turn moves while the held-out loss falls. That loss also sets the number of trees."""
    make = HistGradientBoostingClassifier if split.classes else HistGradientBoostingRegressor

    @cache
    def trial(**settings: float) -> tuple[float, int]:
        model = make(
            max_iter=2000, early_stopping=True, n_iter_no_change=30, random_state=split.seed, **settings
        )
        model.fit(*split.inner, X_val=split.held_out.x, y_val=split.held_out.y)
        return -model.validation_score_.max(), max(1, int(model.validation_score_.argmax()))

    best = {name: values[1] for name, values in TREES.items()}
    for name, values in TREES.items():
        for side in (values[2:], values[:1]):
            for value in side:
                if trial(**best | {name: value})[0] >= trial(**best)[0]:
                    break
                best[name] = value
    best |= {"learning_rate": 0.05, "max_iter": 2 * trial(**best)[1]}  # smaller steps than tuning can afford
    model = make(early_stopping=False, random_state=split.seed, **best).fit(*split.train)
    return tested(model, split) | {"settings": best}


def constant(split: Split) -> Json:
    """The mean, or each class's frequency."""
    return tested((DummyClassifier if split.classes else DummyRegressor)().fit(*split.train), split)


def tuned(split: Split, grid: tuple[float, ...], make: Callable[[float, int], Any]) -> tuple[Any, Json]:
    """`make` takes a strength and the number of rows."""

    def fit(strength: float, rows: Rows) -> Any:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return make(strength, len(rows.y)).fit(*rows)

    held_out = split.held_out
    best = search(grid, lambda one: split.error(outputs(fit(one, split.inner), split, held_out), held_out))
    model = fit(best, split.train)
    return model, tested(model, split) | {"chosen": best}


def linear(split: Split) -> Json:
    def make(strength: float, n: int) -> Any:
        if split.classes:
            return LogisticRegression(
                C=1 / (strength * n), l1_ratio=1, solver="saga", random_state=split.seed
            )
        return Lasso(strength)

    model, result = tuned(split, half_decades(1e-5), make)
    return result | {"importances": shares(np.abs(np.atleast_2d(model.coef_)).sum(axis=0))}


def mlp(split: Split, width: int, steps: int, batch_size: int) -> Json:
    """Of the arms' shape, and for as many steps. Its Adam has no schedule, so its rate is lower."""

    def make(strength: float, n: int) -> Any:
        epochs = max(1, round(steps / np.ceil(n / batch_size)))
        return (MLPClassifier if split.classes else MLPRegressor)(
            hidden_layer_sizes=(width, width), alpha=strength, batch_size=min(n, batch_size),
            learning_rate_init=3e-3, max_iter=epochs, n_iter_no_change=epochs, random_state=split.seed,
        )  # fmt: skip

    return tuned(split, half_decades(3e-4), make)[1]


# Those that take nothing from the protocol.
UNSHAPED = {peer.__name__: peer for peer in (estimator, boosting, linear, constant)}
