import numpy as np
import pytest

import refvarnorm as rv

X = np.random.default_rng(0).normal(size=(9, 3)).astype(np.float32)


@pytest.mark.parametrize("name", ["ReLU", "GELU", "SiLU"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("float64", 1e-14)])
def test_a_sequential_keeps_its_outputs(name, dtype, tolerance):
    torch = pytest.importorskip("torch")
    nn, x = torch.nn, torch.tensor(X.astype(dtype))
    sigma = getattr(nn, name)()
    inner = nn.Sequential(nn.Linear(5, 5, bias=False), sigma, nn.Dropout())
    model = nn.Sequential(nn.Flatten(), nn.Linear(3, 5), sigma, inner, nn.Linear(5, 2)).to(x.dtype).eval()
    net = rv.from_torch(model)
    assert (net.depth, net.dtype) == (2, dtype)
    np.testing.assert_allclose(rv.forward(net, x), model(x).detach(), atol=tolerance)


@pytest.mark.parametrize(
    ("middle", "message"),
    [
        (lambda nn: [nn.Tanh()], "Linear, Tanh, Linear; expected"),
        (lambda nn: [], "Linear, Linear; expected"),
        (lambda nn: [nn.ReLU(), nn.Linear(5, 5), nn.SiLU()], "the same one of"),
        (lambda nn: [nn.BatchNorm1d(5), nn.ReLU()], "BatchNorm1d"),
        (lambda nn: [nn.GELU("tanh")], "tanh approximation"),
        (lambda nn: [nn.ReLU(), nn.Dropout()], "model.eval"),
        (lambda nn: [type("Mine", (nn.ReLU,), {})()], "holds a Mine"),
        (lambda nn: [nn.ReLU(), nn.utils.spectral_norm(nn.Linear(5, 5)), nn.ReLU()], "forward hooks"),
        (
            lambda nn: [nn.ReLU(), nn.Linear(5, 4), nn.ReLU(), nn.Linear(4, 5), nn.ReLU()],
            r"widths \[5, 4, 5\]",
        ),
    ],
)
def test_unsupported_models(middle, message):
    nn = pytest.importorskip("torch").nn
    with pytest.raises(ValueError, match=message):
        rv.from_torch(nn.Sequential(nn.Linear(3, 5), *middle(nn), nn.Linear(5, 2)))


def test_kernels_keep_their_outputs():
    k1, b1, k2, k3, b3 = weights = [
        np.random.default_rng(1).normal(size=s) for s in [(3, 4), 4, (4, 4), (4, 2), 2]
    ]
    want = np.maximum(np.maximum(X @ k1 + b1, 0) @ k2, 0) @ k3 + b3
    np.testing.assert_allclose(rv.forward(rv.from_kernels(weights, "relu"), X), want)
    for bad in ([k1.T, b1, k3], [k1, b1, b1, k3], [b1, k1]):  # (out, in); a norm layer; biases first
        with pytest.raises(ValueError, match=r"expected dense layers alone"):
            rv.from_kernels(bad, "relu")
