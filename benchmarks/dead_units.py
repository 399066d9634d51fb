"""What skipping inactive ReLU units could save: python -m benchmarks.dead_units.

Only the backward products can leave out a layer's inactive units, since going forward is how they are
found. Every product can leave out inactive inputs. GELU and SiLU units are never exactly 0.
"""

from itertools import product
from typing import Any
from unittest import mock

import numpy as np
from scipy.stats import hmean
from threadpoolctl import threadpool_limits

import refvarnorm as rv
from experiments import _image_runs, _sine_runs, mnist, sine
from experiments._sweep import work
from refvarnorm._backends import reference
from refvarnorm._results import Json


def activity(net: rv.Network, x: np.ndarray) -> dict[str, float]:
    """The share of units that are inactive on all of x, and the share of multiply-adds that remain."""
    values = reference.layers(net, x)
    live = [int(values[f"h{l}"].any(axis=0).sum()) for l in range(1, net.depth + 1)]

    def products(units: list[int]) -> int:
        pairs = zip(units, [*units[1:], net.n_out], [net.width] * (net.depth - 1) + [net.n_out], strict=True)
        return net.n_in * (net.width + units[0]) + sum(
            below * (full + 2 * above) for below, above, full in pairs
        )

    return {
        "inactive": 1 - float(np.mean(live)) / net.width,
        "left": products(live) / products([net.width] * net.depth),
    }


def watch(job: Any, settings: Json, data: Any) -> np.ndarray:
    """Inactive units at the end and on average, and the mean share of the work left, over one real run."""
    train, rows = rv.train, []

    def watched(net: rv.Network, x: np.ndarray, *args: Any, **options: Any) -> rv.Run:
        batch = np.reshape(x, (len(x), -1))[: settings["batch_size"]]

        def monitor(net: rv.Network) -> dict[str, float]:
            rows.append(list(activity(net, batch).values()))
            return {}

        options.update(record_every=100, monitor=monitor)
        return train(net, x, *args, **options)

    with mock.patch.object(rv, "train", watched):
        job(settings, data)
    return np.array([rows[-1][0], *np.mean(rows, axis=0)])


def main() -> None:
    threadpool_limits(1)
    data = rv.datasets.load("mnist-sample")
    images = mnist.QUICK | {
        "steps": mnist.PAPER["steps"],
        "pixels": 784,
        "data_digest": "",
        "sweep_size": 1750,
    }
    plans = [
        ("sine", "budget", "additive", 3.0),
        ("sine", "budget", "path", 160.0),
        ("sine", "adamw", "additive", 1.0),
    ]
    plans += [(kind, "additive", "additive", lam) for kind, lam in product(("sine", "images"), (1e-4, 1e-2))]
    plans += [("images", "adamw", "additive", 1.0), ("images", "l2", "additive", 2e-3)]
    print("| run | inactive at the end | on average | products at best |\n|---|---|---|---|")
    gains: dict[str, list[float]] = {"sine": [], "images": []}
    for kind, arm, cost, strength in plans:
        found = []
        for depth in (2, 4, 8):
            if kind == "sine":
                cell = sine.cell(sine.PAPER, "sweep", arm=arm, cost=cost, strength=strength, depth=depth)
                found.append(watch(_sine_runs.run, cell | {"k": 2.0, "seed": 100}, None))
            else:
                found.append(
                    watch(
                        _image_runs.run,
                        mnist.settings(images, "sweep", ("relu", depth), arm, strength)[0],
                        data,
                    )
                )
        end, mean, left = np.average(found, axis=0, weights=(2, 4, 8))
        gains[kind].append(1 / left)
        label = f"{cost} budget" if arm == "budget" else arm
        print(f"| {kind}, {label} {strength:g} | {end:.0%} | {mean:.0%} | {1 / left:.2f}× |")
    runs = sine.ladders(sine.PAPER)
    relu_share = np.average(["relu" in run["activation"] for run in runs], weights=list(map(work, runs)))
    print("\nIf a step were only products, and skipping were free:")
    for kind, share in (("sine", relu_share), ("images", 1 / 3)):
        gain = 1 / (1 - share + share / hmean(gains[kind]))
        print(f"  the {kind} sweep, of which {share:.0%} is ReLU, would gain {gain:.2f}×")


if __name__ == "__main__":
    main()
