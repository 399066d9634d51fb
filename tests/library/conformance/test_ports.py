"""The example ports pass, and each mistake planted in their source is caught."""

from functools import partial

import pytest
from support import ROOT

import refvarnorm as rv
from refvarnorm.conformance._cases import cases
from refvarnorm.conformance._diagnosis import DEPARTURES

pytestmark = pytest.mark.slow

FRAMEWORKS = {"pytorch": "torch", "jax": "jax"}
KERAS = 'optimizer.step()', """for group in optimizer.param_groups:
                group["eps"] = rule.eps / (1 - rule.betas[1] ** (_ + 1)) ** 0.5
            optimizer.step()"""  # fmt: skip

# What the report must say, and the edits to the PyTorch and the JAX source.
PLANTED = {
    "tanh approximation": [
        ("F.gelu", 'lambda z: F.gelu(z, approximate="tanh")'),
        (", approximate=False", ""),
    ],
    "no division by s": [("(h)) / s", "(h))"), ("])) / s", "]))")],
    "transposed": [("q + u.sum(dim=1)", "q + u.sum(dim=0)"), ('w[f"u{l}"].T', 'w[f"u{l}"]')],
    "outside the root": [("torch.sqrt(z * z + eps)", "z.abs() + eps"), ("(z * z + eps)", "(z * z) + eps")],
    "1 is missing": [("q: 1 + q", "q: q")] * 2,
    "Biases are left out": [("size(layer.bias)", "0"), (' + size["b_out"].sum()', "")],
    "MSE is halved": [("F.mse_loss(", "0.5 * F.mse_loss("), ("(f - y) ** 2", "(f - y) ** 2 / 2")],
    "MSE is summed": [("y.to(f.dtype))", 'y.to(f.dtype), reduction="sum")'), ("jnp.mean((f", "jnp.sum((f")],
    "L2 is used in place": [("optim.AdamW if", "optim.Adam if"), ("if rule.decoupled", "if False")],
    "r is decayed": [(', "weight_decay": 0.0', ""), ('key.startswith("r")', "False")],
    "placed as in Keras": [KERAS, ("+ rule.eps)", "+ rule.eps / (1 - beta2**t) ** 0.5)")],
}
UNKNOWN = [
    [("+ 1e-3", "+ 2e-3")] * 2,
    [("q: q + u.sum", "q: 0.99 * q + u.sum")] * 2,
    [
        ("F.softplus(r)", "F.softplus(r.detach()) + 0 * r"),
        ('softplus(w[f"r{l}"])', 'softplus(jax.lax.stop_gradient(w[f"r{l}"]))'),
    ],
    [("range(case.steps)", "range(case.steps - 1)"), ("case.steps + 1", "case.steps")],
]
QUICK = ("square-gelu", "square-silu", "train-adamw-gelu-additive-smoothed")
ALL = [case.name for case in cases()]


def load(name, old="", new=""):
    pytest.importorskip(FRAMEWORKS[name])
    source, scope = (ROOT / "examples" / f"{name}_port.py").read_text(), {"__name__": "example"}
    assert not old or source.count(old) == 1
    exec(source.replace(old, new), scope)
    return scope["port"]


def check_some(port, names):
    """JAX compiles for each case, and a diagnosis that finds nothing has tried everything on each."""
    return rv.conformance.check(lambda case: port(case) if case.name in names else None)


def planted(name, edits, pytorch_cases):
    """The report, and the mistakes that it names."""
    report = check_some(load(name, *edits[name == "jax"]), QUICK if name == "jax" else pytorch_cases)
    text = " ".join(str(report).split())
    assert not report.ok
    return text, [known.text for known in DEPARTURES if not known.harmless and known.text in text]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_pytorch_passes(dtype):
    port = partial(load("pytorch"), dtype=getattr(pytest.importorskip("torch"), dtype))
    report = rv.conformance.check(port)
    assert report.ok and f"judged at {dtype}" in str(report) and "no answer" not in str(report)
    assert ("softplus is cut off" in str(report)) == (dtype == "float64")


@pytest.mark.parametrize(("dtype", "names"), [("float32", [*QUICK, "zero-weights-path"]), ("float64", ALL)])
def test_jax_passes(dtype, names):
    port = load("jax")
    with pytest.importorskip("jax").enable_x64(dtype == "float64"):
        report = check_some(port, names)
    assert str(report).startswith(f"PASS: {len(names)} cases agree, judged at {dtype}")
    assert "|z|'(0) = 1" in str(report)


@pytest.mark.parametrize("name", FRAMEWORKS)
@pytest.mark.parametrize("mistake", PLANTED)
def test_a_known_mistake_is_named(name, mistake):
    _, named = planted(name, PLANTED[mistake], ALL)
    assert len(named) == 1 and mistake in named[0]


@pytest.mark.parametrize("name", FRAMEWORKS)
@pytest.mark.parametrize("edits", UNKNOWN)
def test_an_unknown_mistake_is_caught_and_not_guessed(name, edits):
    text, named = planted(name, edits, [*QUICK, *ALL[::9]])
    assert "No known mistake matches" in text and not named and "low precision" not in text
