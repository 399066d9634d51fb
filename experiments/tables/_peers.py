"""The estimator, and other people's methods. Those are tuned on the rows that the arms are, and refitted."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor

from refvarnorm.estimators import VariationClassifier, VariationRegressor

from ..studies import Json
from ._own import as_numbers
from ._protocol import RECIPE_COSTS
from ._search import half_decades, search
from ._splitting import Rows, Split, rounded_shares

# Boosting's settings, in the order in which they are tuned. Each starts at its second value.
TREE_SETTINGS = {
    "min_samples_leaf": (1, 3, 10, 30, 100),
    "max_leaf_nodes": (4, 10, 30, 100, 300),
    "max_features": (0.3, 1.0),
}
MOST_CATEGORIES = 254


def outputs(model: Any, x: Any, split: Split) -> np.ndarray:
    """The model's predictions or, for classes, its logits."""
    if split.classes:
        return np.log(np.maximum(model.predict_proba(x), 1e-15))
    return model.predict(x)


def tested(model: Any, test_x: Any, split: Split) -> Json:
    return {"status": "ok"} | split.tested(outputs(model, test_x, split))


def new_estimator(classifies: bool, seed: int, cost: str = "path") -> Any:
    kind = VariationClassifier if classifies else VariationRegressor
    return kind(cost=cost, random_state=seed)


def estimator_result(model: Any) -> Json:
    return {"status": "ok", "chosen": model.lam_, "importances": rounded_shares(model.feature_importances_)}


def estimator(split: Split, cost: str) -> Json:
    """With its other defaults. It holds out rows of its own."""
    model = new_estimator(bool(split.classes), split.seed, cost)
    model.fit(split.train.table, split.train.y, groups=split.train.groups)
    return estimator_result(model) | tested(model, split.test.table, split)


def for_trees(rows: Rows, split: Split) -> Any:
    """The rows as boosting takes them. Gaps and categories stay, and a date becomes a number.

    Boosting has room for so many categories only. The rarest in the training rows become gaps.
    """
    if isinstance(rows.table, np.ndarray):
        return rows.table
    columns = {}
    for name, column in rows.table.items():
        if split.inner.table[name].isna().all():  # scikit-learn cannot bin a column with no values
            columns[name] = np.zeros(len(column))
        elif column.dtype == "category":
            commonest = split.train.table[name].value_counts().index[:MOST_CATEGORIES]
            columns[name] = column.where(column.isin(commonest))
        else:
            columns[name] = as_numbers(column)
    return pd.DataFrame(columns, index=rows.table.index)


class Stopped(NamedTuple):
    """Where boosting's held-out loss was lowest."""

    loss: float
    trees: int


def boosting(split: Split) -> Json:
    """Each setting in turn moves while the held-out loss falls. That loss also sets the number of trees."""
    make = HistGradientBoostingClassifier if split.classes else HistGradientBoostingRegressor
    inner = for_trees(split.inner, split)
    held_out = for_trees(split.held_out, split)

    @cache
    def stopped(**settings: float) -> Stopped:
        model = make(
            max_iter=2000, early_stopping=True, n_iter_no_change=30, random_state=split.seed, **settings
        )
        model.fit(inner, split.inner.y, X_val=held_out, y_val=split.held_out.y)
        scores = model.validation_score_  # minus the loss, before the first tree and after each
        return Stopped(-scores.max(), max(1, int(scores.argmax())))

    best = {name: values[1] for name, values in TREE_SETTINGS.items()}
    for name, values in TREE_SETTINGS.items():
        larger = values[2:]
        smaller = values[:1]
        for direction in (larger, smaller):
            for value in direction:
                moved = best | {name: value}
                if stopped(**moved).loss >= stopped(**best).loss:
                    break
                best = moved
    # The final fit takes twice as many steps of half the size, which tuning cannot afford.
    final = best | {"learning_rate": 0.05, "max_iter": 2 * stopped(**best).trees}
    model = make(early_stopping=False, random_state=split.seed, **final)
    model.fit(for_trees(split.train, split), split.train.y)
    return tested(model, for_trees(split.test, split), split) | {"settings": final}


def constant(split: Split) -> Json:
    """The mean, or each class's frequency."""
    model = DummyClassifier() if split.classes else DummyRegressor()
    model.fit(split.train.x, split.train.y)
    return tested(model, split.test.x, split)


def tuned(split: Split, grid: tuple[float, ...], make: Callable[[float, int], Any]) -> tuple[Any, Json]:
    """The model with the best strength, and its result. `make` takes a strength and the number of rows."""

    def fit(strength: float, rows: Rows) -> Any:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return make(strength, len(rows.y)).fit(rows.x, rows.y)

    def held_out_error(strength: float) -> float:
        model = fit(strength, split.inner)
        return split.error(outputs(model, split.held_out.x, split), split.held_out)

    best = search(grid, held_out_error)
    model = fit(best, split.train)
    return model, tested(model, split.test.x, split) | {"chosen": best}


def linear(split: Split) -> Json:
    """The lasso, or logistic regression under the same penalty."""

    def make(strength: float, rows: int) -> Any:
        if split.classes:
            return LogisticRegression(
                C=1 / (strength * rows), l1_ratio=1, solver="saga", random_state=split.seed
            )
        return Lasso(alpha=strength)

    model, result = tuned(split, half_decades(1e-5), make)
    weights = np.abs(np.atleast_2d(model.coef_)).sum(axis=0)
    return result | {"importances": split.shares(weights)}


def mlp(split: Split, width: int, steps: int, batch_size: int) -> Json:
    """Of the plain network's shape, and for as many steps. Its Adam has no schedule, so its rate is lower."""
    kind = MLPClassifier if split.classes else MLPRegressor

    def make(strength: float, rows: int) -> Any:
        epochs = max(1, round(steps / np.ceil(rows / batch_size)))
        return kind(
            hidden_layer_sizes=(width, width),
            alpha=strength,
            batch_size=min(rows, batch_size),
            learning_rate_init=3e-3,
            max_iter=epochs,
            n_iter_no_change=epochs,
            random_state=split.seed,
        )

    _, result = tuned(split, half_decades(3e-4), make)
    return result


def run(name: str, split: Split, width: int, steps: int, batch_size: int) -> Json:
    """The result of the peer of this name. Only scikit-learn's MLP takes the sizes."""
    if name in RECIPE_COSTS:
        return estimator(split, RECIPE_COSTS[name])
    if name == "mlp":
        return mlp(split, width, steps, batch_size)
    return {"boosting": boosting, "linear": linear, "constant": constant}[name](split)
