"""The estimator, and other people's methods. Those are tuned on the rows that the arms are, and refitted."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor

from refvarnorm.estimators import VariationClassifier, VariationRegressor

from ..studies import Json
from . import _boosting, _elastic_net, _optional_peers
from ._search import half_decades, search
from ._splitting import Rows, Split, outputs, rounded_shares
from .protocol import RECIPE_COSTS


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
    if name in _optional_peers.PEERS:
        return {"status": "ok"} | split.tested(_optional_peers.PEERS[name](split))
    others = {
        "boosting": _boosting.tuned,
        "boosting-selecting": _boosting.selecting,
        "linear": linear,
        "elastic-net": _elastic_net.elastic_net,
        "constant": constant,
    }
    return others[name](split)
