"""Test accuracy at 5% of the weights, for the path penalty and for L2: python -m benchmarks.pruning."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

import refvarnorm as rv
from refvarnorm.commands import guarded
from refvarnorm.datasets import Dataset

WIDTHS = (128, 128)
KEEP = 0.05
BATCH = 128
SEEDS = (0, 1, 2)
EPOCHS = 20
FINE_EPOCHS = 5
ADAM = rv.AdamW(lr=2e-3, decoupled=False, schedule="cosine")
PLAIN = rv.Objective("cross_entropy")


def by_magnitude(net: rv.Network, keep: float) -> rv.Network:
    """Keep the largest weights of all layers together."""
    weights = {key: z for key, z in net.arrays.items() if z.ndim == 2}
    sizes = np.sort(np.concatenate([np.abs(z).ravel() for z in weights.values()]))
    largest_dropped = sizes[-int(keep * len(sizes)) - 1]
    pruned = {key: z * (np.abs(z) > largest_dropped) for key, z in weights.items()}
    return rv.Network(net.arrays | pruned, net.activation)


def _count_weights(net: rv.Network) -> int:
    return sum(int(np.count_nonzero(z)) for z in net.arrays.values() if z.ndim == 2)


@dataclass(frozen=True)
class Method:
    """A regulariser, with the strengths to try and the settings for each, and its way to prune."""

    strengths: tuple[float, ...]
    settings: Callable[[float], tuple[rv.Objective, rv.AdamW]]
    prune: Callable[[rv.Network, float], rv.Network]


METHODS = {
    "path V, `rv.prune`": Method(
        (3e-7, 1e-6, 3e-6, 1e-5, 3e-5, 1e-4, 3e-4),
        lambda lam: (replace(PLAIN, cost="path", lam=lam), ADAM),
        rv.prune,
    ),
    "L2, by magnitude": Method(
        (1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2),
        lambda l2: (PLAIN, replace(ADAM, weight_decay=l2)),
        by_magnitude,
    ),
}


def accuracies(method: Method, strength: float, data: Dataset, seed: int) -> list[float]:
    """In %, on the data's test rows: after training, after pruning and after fine-tuning."""
    assert data.x_test is not None
    x, y = data.x_train, data.y_train
    steps_per_epoch = len(x) // BATCH
    start = rv.Network.random(x.shape[1], int(y.max()) + 1, WIDTHS, seed=seed).astype("float32")

    objective, optimizer = method.settings(strength)
    steps = EPOCHS * steps_per_epoch
    dense = rv.train(start, x, y, objective, optimizer, steps, BATCH, seed, lam_ramp=steps // 3).network
    pruned = method.prune(dense, KEEP)
    fine_steps = FINE_EPOCHS * steps_per_epoch
    fine_tuned = rv.train(pruned, x, y, PLAIN, ADAM, fine_steps, BATCH, seed, keep_zeros=True).network
    assert _count_weights(fine_tuned) <= KEEP * _count_weights(start)

    results = []
    for net in (dense, pruned, fine_tuned):
        labels = rv.forward(net, data.x_test, "numba").argmax(axis=1)
        results.append(100 * float(np.mean(labels == data.y_test)))
    return results


def choose(name: str, data: Dataset) -> float:
    """The strength with the best fine-tuned accuracy on the last sixth of the training rows."""
    method = METHODS[name]
    cut = len(data.x_train) * 5 // 6
    split = Dataset(data.x_train[:cut], data.y_train[:cut], data.x_train[cut:], data.y_train[cut:])
    held_out = {}
    for strength in method.strengths:
        fine_tuned = [accuracies(method, strength, split, seed)[-1] for seed in SEEDS]
        held_out[strength] = float(np.mean(fine_tuned))
        print(f"{name}: strength {strength:g}, held-out accuracy {held_out[strength]:.2f}", flush=True)
    return max(held_out, key=lambda strength: held_out[strength])


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="mnist", help="a source with a test set, as in docs/experiments.md")
    source = parser.parse_args(argv).data
    data = rv.datasets.load(source)
    if data.x_test is None:
        raise ValueError(f"{source} has no test set")
    with threadpool_limits(1):
        chosen = {name: choose(name, data) for name in METHODS}
        print("\n| method | strength | dense | pruned | fine-tuned | fine-tuned, each seed |")
        print("|---|---|---|---|---|---|")
        for name, strength in chosen.items():
            results = np.array([accuracies(METHODS[name], strength, data, seed) for seed in SEEDS])
            means = " | ".join(f"{mean:.2f}" for mean in results.mean(axis=0))
            each_seed = ", ".join(f"{result:.2f}" for result in results[:, -1])
            print(f"| {name} | {strength:g} | {means} | {each_seed} |")


if __name__ == "__main__":
    raise SystemExit(guarded(main))
