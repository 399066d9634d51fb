"""Bad arguments are named, and refused before any kernel runs."""

import numpy as np
import pytest
from support import data, network

import refvarnorm as rv
from refvarnorm import _backends

NET, UNEQUAL = network(), network(width=(4, 1))
X, Y = data(NET)
LABELS, BUDGET = rv.Objective("cross_entropy"), rv.Objective(budget=1)


def train(**changes):
    return rv.train(
        **{"net": NET, "x": X, "y": Y, "objective": rv.Objective(), "optimizer": rv.AdamW()} | changes
    )


def edited(**arrays):
    net = network()
    net.arrays.update(arrays)
    return net


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: train(x=np.where(np.eye(6, 3), np.nan, X)), r"x\[0, 0\] is nan"),
        (lambda: train(x=X[:0], y=Y[:0]), "x has no rows"),
        (lambda: train(x=X[:, :2]), r"x has shape \(6, 2\); expected \(n, 3\)"),
        (lambda: train(x=[[1, 2, 3], [1]]), "x is not a rectangular array"),
        (lambda: train(x=X.astype(str)), "expected real numbers"),
        (lambda: train(x=X * 1j), "expected real numbers"),
        (lambda: train(net=NET.astype("float32"), x=X * 1e300), "expected a finite float32"),
        (lambda: train(y=Y[:5]), "y has 5 rows; expected 6"),
        (lambda: train(y=Y[:, 0]), r"y has shape \(6,\)"),
        (lambda: train(y=[0, 1, 2] * 2, objective=LABELS), r"y\[2\] is 2; expected .* label from 0 to 1$"),
        (lambda: train(y=[0, -1, 1, 0, 0, 0], objective=LABELS), r"y\[1\] is -1"),
        (lambda: train(y=[0.5] * 6, objective=LABELS), r"y\[0\] is 0.5"),
        (lambda: train(validation=(X, Y[:2])), "validation y has 2 rows"),
        (lambda: train(validation=X), "expected a pair"),
        (lambda: train(steps=0), "steps is 0"),
        (lambda: train(batch_size=2.5), "batch_size is 2.5"),
        (lambda: train(backend="torch"), "backend is 'torch'; expected one of"),
        (lambda: train(objective="mse"), "objective is of type str"),
        (lambda: train(net=edited(b1=np.zeros(3))), r"arrays\['b1'\] has shape \(3,\)"),
        (lambda: train(net=edited(a=np.zeros((2, 4)), b_out=[0, 0]), objective=BUDGET), "V = 0"),
        (lambda: rv.forward(NET, X.T, "numba"), "x has shape"),
        (lambda: rv.variation(NET, "l1"), "cost is 'l1'"),
        (lambda: rv.Objective(lam=1, budget=1), "only one of them"),
        (lambda: rv.Objective(lam=-1), "lam is -1"),
        (lambda: rv.Objective(budget=0), "budget is 0"),
        (lambda: rv.AdamW(lr=float("nan")), "lr is nan"),
        (lambda: rv.AdamW(betas=(0.9, 1)), r"betas\[1\] is 1"),
        (lambda: rv.Network(NET.arrays, "ReLU"), "activation is 'ReLU'"),
        (lambda: rv.Network(NET.arrays, columns=["a", "b", "a"]), "expected 3 different names"),
        (lambda: rv.Network(NET.arrays, columns="abc"), "expected 3 different names"),
        (lambda: rv.Network(NET.arrays, columns=range(3)), "as text"),
        (lambda: rv.Network(NET.arrays, columns={"a", "b", "c"}), "in order"),
        (lambda: rv.Network(NET.arrays, columns=3), "columns is 3"),
        (lambda: rv.Network.random(1, 1, (4, 0)), r"width\[1\] is 0"),
        (lambda: rv.Network.random(1, 1, ()), "number of widths is 0"),
        (lambda: rv.Network.random(1, 1, (4, 2), 3), "depth is 3 and width lists 2"),
        (lambda: UNEQUAL.width, "read net.widths"),
        (lambda: rv.variation(UNEQUAL), r'widths \(4, 1\).*cost="path"'),
        (lambda: train(net=UNEQUAL, objective=rv.Objective(lam=1)), 'cost="path"'),
        (lambda: train(net=UNEQUAL, objective=BUDGET), 'cost="path"'),
        (lambda: rv.value_and_grad(UNEQUAL, X, Y, rv.Objective(lam=1)), 'cost="path"'),
        (lambda: train(net=network(n_out=1), y=[0, 1] * 3, objective=LABELS), "two classes need n_out=2"),
        (lambda: train(objective=rv.Objective(cost="lasso", budget=1)), "lasso V is not proportional"),
        (lambda: train(patience=3), "patience needs validation"),
        (lambda: train(patience=0, validation=(X, Y)), "patience is 0"),
        (lambda: train(keep_zeros="no"), "keep_zeros is of type str"),
        (lambda: train(monitor="loss"), "monitor is 'loss'"),
        (lambda: train(sample_weight=[1, 2]), r"sample_weight has shape \(2,\)"),
        (lambda: train(sample_weight=[1, -1] * 3), "sample_weight is negative"),
        (lambda: train(sample_weight=[0] * 6), "all zero"),
        (lambda: rv.prune(NET, 5), "as in 0.05 for 5%"),
        (lambda: rv.prune(NET, 0), "keep is 0"),
        (lambda: rv.prune(NET, 0.5, X.T), "x has shape"),
        (lambda: rv.prune(NET, 0.5, X[:1]), "x has 1 row"),
        (lambda: rv.prune(network(width=(10_001, 1)), 0.5, X), "10,001 values; the limit"),
        (lambda: rv.slope_bound(NET.arrays), "net is of type dict"),
        (lambda: rv.Network({k: v for k, v in NET.arrays.items() if k != "r2"}), r"missing \['r2'\]"),
        (lambda: rv.Network.random(1, 1, width=99_999), "parameters; the limit is"),
        (lambda: rv.Network.random(1, 1, depth=10**12), "limit of 1,000"),
        (lambda: rv.Network.random(2, 1, knots=True), "n_in is 2"),
        (lambda: NET.astype("float16"), "dtype is 'float16'"),
    ],
)
def test_refusals(call, message, monkeypatch):
    monkeypatch.setattr(_backends.importlib, "import_module", lambda *_: pytest.fail("a backend was reached"))
    with pytest.raises(ValueError, match=message):
        call()


def test_a_network_copies_its_arrays():
    arrays = network().arrays
    net = rv.Network(arrays)
    arrays["a"][:] = 0
    assert net.arrays["a"].all()
