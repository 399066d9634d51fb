"""A step with the example's activation or costs, against a built-in one: python -m benchmarks.registered."""

import argparse
from dataclasses import replace

import numpy as np

import examples.plugin  # noqa: F401
import refvarnorm as rv

from . import contenders, speed


def main() -> None:
    speed.pin()
    shapes = argparse.Namespace(width=128, depths=[2, 4, 8], batch=None, activations=["gelu"])
    for data in ("sine", "mnist"):
        for p in speed.problems(data, shapes):
            problems = {"mish": replace(p, net=rv.Network(p.net.arrays, "mish"))}
            for cost in ("group", "path2"):
                problems[cost] = replace(p, objective=replace(p.objective, cost=cost))
            trainers = {name: contenders.ours(one) for name, one in (problems | {"gelu": p}).items()}
            seconds = speed.race(trainers, steps=speed.steps_for(p) // 4, rounds=3)
            ratios = [f"{name} {np.median(seconds[name] / seconds['gelu']):.1f}" for name in problems]
            print(f"{data}, depth {p.net.depth}, ÷ GELU under the additive cost:", ", ".join(ratios))


if __name__ == "__main__":
    main()
