"""docs/own-model.md runs, and does what it says."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from support import ROOT

import refvarnorm as rv

PAGE = (ROOT / "docs" / "own-model.md").read_text().partition("## Pruning MNIST")[0]


@pytest.mark.slow
def test_from_a_torch_model_and_back(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    pytest.importorskip("jax")
    monkeypatch.chdir(tmp_path)
    scope = {}
    for code in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(code, scope)
    page = SimpleNamespace(**scope)
    weights = [z for z in page.small.arrays.values() if z.ndim == 2]
    assert sum(map(np.count_nonzero, weights)) <= 0.05 * (20 * 64 + 64 * 32 + 32)
    assert page.error < 0.01 * page.y_test.var() and sum(page.small.widths) < sum(page.net.widths)
    assert page.bound[0, :2].min() > 0.9 and page.bound[0, 2:].max() < 0.05
    assert page.stepped.widths == rv.load("net.npz").widths == (64, 32)


def test_from_keras_or_flax():
    """Stand-ins have the few methods that the page calls."""
    rng = np.random.default_rng(0)
    weights = [rng.normal(size=shape) for shape in [(3, 4), 4, (4, 2), 2]]
    dense = {f"Dense_{i}": {"kernel": weights[2 * i], "bias": weights[2 * i + 1]} for i in range(2)}
    model = SimpleNamespace(
        get_weights=lambda: weights,
        predict=lambda x: rv.forward(rv.from_kernels(weights, "gelu"), x),
        apply=lambda variables, x: rv.forward(rv.from_kernels(weights, "silu"), x),
    )
    scope = {"rv": rv, "model": model, "variables": {"params": dense}, "x": rng.normal(size=(9, 3))}
    exec(re.search(r"```py\n(.*?)```", PAGE, re.DOTALL)[1], scope)
    assert (scope["net"].widths, scope["net"].activation) == ((4,), "silu")
