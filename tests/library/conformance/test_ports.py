"""The example ports pass, and each mistake planted in their source is caught."""

from functools import partial

import pytest
from support import ROOT

import refvarnorm as rv
from refvarnorm.conformance._cases import cases
from refvarnorm.conformance._departures import MISTAKES, TRAINING_MISTAKES

pytestmark = pytest.mark.slow

FRAMEWORKS = {"pytorch": "torch", "jax": "jax"}
KERAS_STEP = """for group in optimizer.param_groups:
                group["eps"] = adam.eps / (1 - adam.betas[1] ** (_ + 1)) ** 0.5
            optimizer.step()"""

# What the report must say, and the edits to the PyTorch and the JAX source that make this mistake.
KNOWN = {
    "tanh approximation": [
        ("F.gelu", 'lambda z: F.gelu(z, approximate="tanh")'),
        (", approximate=False", ""),
    ],
    "no division by s": [("(h)) / s", "(h))"), ("(s * g) / s", "(s * g)")],
    "transposed": [("eps).sum(dim=1)", "eps).sum(dim=0)"), ('w[f"u{l}"].T', 'w[f"u{l}"]')],
    "outside the root": [("torch.sqrt(z * z + eps)", "z.abs() + eps"), ("(z * z + eps)", "(z * z) + eps")],
    "1 is missing": [("(1 + q)", "q"), ("(1 + q)", "q")],
    "Biases are left out": [
        ("eps).sum(dim=1) + magnitude(layer.bias, eps)", "eps).sum(dim=1)"),
        ('q)).sum() + m["b_out"].sum()', "q)).sum()"),
    ],
    "MSE is halved": [("F.mse_loss(", "0.5 * F.mse_loss("), ("(f - y) ** 2", "(f - y) ** 2 / 2")],
    "MSE is summed": [("y.to(f.dtype))", 'y.to(f.dtype), reduction="sum")'), ("jnp.mean((f", "jnp.sum((f")],
    "L2 is used in place": [("optim.AdamW(", "optim.Adam("), ("if optimizer.decoupled", "if False")],
    "r is decayed": [(', "weight_decay": 0.0', ""), ('key.startswith("r")', "False")],
    "placed as in Keras": [
        ("optimizer.step()", KERAS_STEP),
        ("+ optimizer.eps)", "+ optimizer.eps / (1 - beta2**t) ** 0.5)"),
    ],
    "s is held constant": [
        ("F.softplus(r)", "F.softplus(r.detach()) + 0 * r"),
        ('softplus(w[f"r{l}"])', 'softplus(jax.lax.stop_gradient(w[f"r{l}"]))'),
    ],
}
UNKNOWN = {
    "another smallest scale": [("+ 1e-3", "+ 2e-3"), ("+ 1e-3", "+ 2e-3")],
    "q fades": [("q = q + ", "q = 0.99 * q + "), ("q = q + ", "q = 0.99 * q + ")],
    "a step too few": [("range(case.steps)", "range(case.steps - 1)"), ("case.steps + 1", "case.steps")],
}
# Each of these needs several edits, or is natural in PyTorch alone.
IN_PYTORCH = {
    "scale is inverted": [("self.sigma(s * layer(h)) / s", "s * self.sigma(layer(h) / s)")],
    "s is held constant": [
        ("F.softplus(r)", "F.softplus(r).detach()"),
        ("parameter.grad.clone()", "None if parameter.grad is None else parameter.grad.clone()"),
    ],
    "V is held constant": [
        (
            "return costs[cost](eps) + magnitude(self.readout.bias, eps).sum()",
            "return (costs[cost](eps) + magnitude(self.readout.bias, eps).sum()).detach()",
        )
    ],
    "averaged over the outputs": [
        ("costs[cost](eps) +", "costs[cost](eps) / self.readout.out_features +"),
        ("bias, eps).sum()", "bias, eps).mean()"),
    ],
    "softmax is applied": [("F.cross_entropy}", "lambda f, y: F.cross_entropy(f.softmax(1), y)}")],
    "zero_grad": [("optimizer.zero_grad()", "pass")],
}
NO_PATH = ("costs[cost](eps)", "self.additive_cost(eps)")
NO_BUDGET = ("if objective.budget is None:", "if True:")
NO_JIT = ("jax.jit(", "(")  # each operation is then compiled only once for all cases and tests
FEW = ("square-gelu", "square-silu", "train-adamw-gelu-additive-smoothed")
ALL = [case.name for case in cases()]


def load(name, *edits):
    """An example's port, with each (old, new) edit made to its source."""
    pytest.importorskip(FRAMEWORKS[name])
    source = (ROOT / "examples" / f"{name}_port.py").read_text("utf-8")
    for old, new in edits:
        assert source.count(old) == 1
        source = source.replace(old, new)
    scope = {"__name__": "example"}
    exec(source, scope)
    return scope["port"]


def check_some(port, names):
    return rv.conformance.check(lambda case: port(case) if case.name in names else None)


def planted(name, edits, pytorch_cases):
    """The report on a spoiled port, and the known mistakes that it names."""
    pytorch_edit, jax_edit = edits
    if name == "jax":
        report = check_some(load(name, jax_edit, NO_JIT), FEW)
    else:
        report = check_some(load(name, pytorch_edit), pytorch_cases)
    assert not report.ok
    text = " ".join(str(report).split())
    return text, [mistake for mistake in MISTAKES | TRAINING_MISTAKES if mistake in text]


@pytest.fixture(scope="module", autouse=True)
def quick_compiling():
    """Nearly all of JAX's time on such small cases goes into optimising code that runs once."""
    try:
        import jax
    except ImportError:
        yield
        return
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_pytorch_passes(dtype):
    port = partial(load("pytorch"), dtype=getattr(pytest.importorskip("torch"), dtype))
    report = rv.conformance.check(port)
    assert report.ok and f"judged at {dtype}" in str(report) and "no answer" not in str(report)
    assert ("softplus is cut off" in str(report)) == (dtype == "float64")


@pytest.mark.parametrize(
    ("dtype", "names", "edits"), [("float32", [*FEW, "zero-weights-path"], []), ("float64", ALL, [NO_JIT])]
)
def test_jax_passes(dtype, names, edits):
    port = load("jax", *edits)
    with pytest.importorskip("jax").enable_x64(dtype == "float64"):
        report = check_some(port, names)
    assert str(report).startswith(f"PASS: {len(names)} cases agree, judged at {dtype}")
    assert "|z|'(0) = 1" in str(report)


@pytest.mark.parametrize("name", FRAMEWORKS)
@pytest.mark.parametrize("mistake", KNOWN)
def test_a_known_mistake_is_named(name, mistake):
    _, named = planted(name, KNOWN[mistake], ALL)
    assert len(named) == 1 and mistake in named[0]


@pytest.mark.parametrize("name", FRAMEWORKS)
@pytest.mark.parametrize("mistake", UNKNOWN)
def test_an_unknown_mistake_is_caught_and_not_guessed(name, mistake):
    text, named = planted(name, UNKNOWN[mistake], [*FEW, *ALL[::9]])
    assert "No known mistake matches" in text and not named and "low precision" not in text


@pytest.mark.parametrize("mistake", IN_PYTORCH)
def test_a_natural_mistake_in_pytorch_is_named(mistake):
    text = " ".join(str(check_some(load("pytorch", *IN_PYTORCH[mistake]), [*ALL[::4], *FEW])).split())
    (named,) = [one for one in MISTAKES | TRAINING_MISTAKES if one in text]
    assert mistake in named and "No known" not in text


@pytest.mark.parametrize("no_path", [NO_PATH, (', "path": self.path_cost', "")], ids=["ignores", "raises"])
def test_a_port_of_the_original_method_alone_is_told_just_that(no_path):
    port = load("pytorch", no_path, NO_BUDGET)
    report = rv.conformance.check(port)
    text = " ".join(str(report).split())
    assert not report and "correct port of the original method, without our path cost or budgets" in text
    assert "No known" not in text and ("First divergence" in text) == (no_path != NO_PATH)
    condition = text.partition("write no file, if ")[2].partition(". ")[0]
    assert rv.conformance.check(lambda case: None if eval(condition) else port(case))


def test_a_faulty_port_of_the_original_method_is_not_called_correct():
    text = str(check_some(load("pytorch", NO_PATH, NO_BUDGET, ("(1 + q)", "q")), ALL[::3]))
    assert "correct" not in text and "1 is missing" in text and "Return None" in text
