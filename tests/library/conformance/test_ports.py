"""The example ports pass, and each mistake planted in their source is caught."""

from functools import partial

import pytest
from support import ROOT

import refvarnorm as rv
from refvarnorm.conformance._cases import cases
from refvarnorm.conformance._departures import DEPARTURES

pytestmark = pytest.mark.slow

FRAMEWORKS = {"pytorch": "torch", "jax": "jax"}
KERAS_STEP = """for group in optimizer.param_groups:
                group["eps"] = adam.eps / (1 - adam.betas[1] ** (_ + 1)) ** 0.5
            optimizer.step()"""

# What the report must say, and the edit to an example's source that makes this mistake.
KNOWN = [
    ("tanh approximation", "pytorch", "F.gelu", 'lambda z: F.gelu(z, approximate="tanh")'),
    ("tanh approximation", "jax", ", approximate=False", ""),
    ("no division by s", "pytorch", "(h)) / s", "(h))"),
    ("transposed", "pytorch", "eps).sum(dim=1)", "eps).sum(dim=0)"),
    ("transposed", "jax", 'w[f"u{l}"].T', 'w[f"u{l}"]'),
    ("outside the root", "pytorch", "torch.sqrt(z * z + eps)", "z.abs() + eps"),
    ("1 is missing", "pytorch", "(1 + q)", "q"),
    ("Biases are left out", "pytorch", "eps).sum(dim=1) + magnitude(layer.bias, eps)", "eps).sum(dim=1)"),
    ("Biases are left out", "jax", 'q)).sum() + m["b_out"].sum()', "q)).sum()"),
    ("MSE is halved", "pytorch", "F.mse_loss(", "0.5 * F.mse_loss("),
    ("MSE is summed", "pytorch", "y.to(f.dtype))", 'y.to(f.dtype), reduction="sum")'),
    ("L2 is used in place", "pytorch", "optim.AdamW(", "optim.Adam("),
    ("r is decayed", "pytorch", ', "weight_decay": 0.0', ""),
    ("placed as in Keras", "pytorch", "optimizer.step()", KERAS_STEP),
]
UNKNOWN = [
    ("+ 1e-3", "+ 2e-3"),
    ("q = q + ", "q = 0.99 * q + "),
    ("F.softplus(r)", "F.softplus(r.detach()) + 0 * r"),
    ("range(case.steps)", "range(case.steps - 1)"),
]
NO_JIT = ("jax.jit(", "(")  # each operation is then compiled only once for all the cases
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


def planted(name, edit):
    """The report on a spoiled port, and the known mistakes that it names."""
    if name == "jax":
        report = check_some(load(name, edit, NO_JIT), FEW)
    else:
        report = check_some(load(name, edit), [*FEW, *ALL[::9]])
    assert not report.ok
    text = " ".join(str(report).split())
    return text, [known.text for known in DEPARTURES if not known.harmless and known.text in text]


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
    ("dtype", "names", "edits"),
    [("float32", ["square-gelu", "zero-weights-path"], []), ("float64", ALL[::2], [NO_JIT])],
)
def test_jax_passes(dtype, names, edits):
    port = load("jax", *edits)
    with pytest.importorskip("jax").enable_x64(dtype == "float64"):
        report = check_some(port, names)
    assert str(report).startswith(f"PASS: {len(names)} cases agree, judged at {dtype}")
    assert "|z|'(0) = 1" in str(report)


@pytest.mark.parametrize(("mistake", "name", "old", "new"), KNOWN)
def test_a_known_mistake_is_named(mistake, name, old, new):
    _, named = planted(name, (old, new))
    assert len(named) == 1 and mistake in named[0]


@pytest.mark.parametrize("edit", UNKNOWN)
def test_an_unknown_mistake_is_caught_and_not_guessed(edit):
    text, named = planted("pytorch", edit)
    assert "No known mistake matches" in text and not named and "low precision" not in text
