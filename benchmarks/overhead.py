"""What the path penalty costs in eager PyTorch, on one thread: python -m benchmarks.overhead."""

import argparse
import time
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn

import refvarnorm.torch as rvt

from ._resnet import ResNet18

SIZES = (784, 256, 128, 64, 10)
BATCH = 128
LAM = 1e-5
OPTIMIZERS = {"fused Adam": True, "default Adam": None}
PENALTIES = {"plain": None, "exact": 0.0, "smoothed": 1e-8}  # the path cost's eps
STEPS = 20  # in a round


def trainer(fused: bool | None, eps: float | None, with_example: bool = False) -> Callable[[], None]:
    """A function that takes one round of steps. With an example, V is found as for a user's own class."""
    torch.manual_seed(0)
    layers: list[nn.Module] = []
    for n_in, n_out in pairwise(SIZES):
        layers += [nn.Linear(n_in, n_out), nn.ReLU()]
    model = nn.Sequential(*layers[:-1])
    optimizer = torch.optim.Adam(model.parameters(), fused=fused)
    batches = [(torch.randn(BATCH, SIZES[0]), torch.randint(SIZES[-1], (BATCH,))) for _ in range(STEPS)]

    def steps() -> None:
        for x, y in batches:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(x), y)
            if eps is not None:
                loss = loss + LAM * rvt.variation(model, "path", eps, example=x if with_example else None)
            loss.backward()
            optimizer.step()

    return steps


def seconds(steps: Callable[[], None]) -> float:
    """The processor time of one step of a round."""
    start = time.process_time()
    steps()
    return (time.process_time() - start) / STEPS


def _interleaved(tasks: Sequence[Callable[[], None]], rounds: int) -> np.ndarray:
    """The seconds of each task (a row) in each round (a column), after one round to warm up."""
    times = np.empty((len(tasks), rounds + 1))
    for column in range(rounds + 1):
        for row, task in enumerate(tasks):
            times[row, column] = STEPS * seconds(task)
    return times[:, 1:]


def _quartiles(values: np.ndarray, style: str) -> str:
    lower, median, upper = np.percentile(values, [25, 50, 75])
    return f"{median:{style}} [{lower:{style}}, {upper:{style}}]"


def _report_mlp(rounds: int) -> None:
    print(f"\n{'-'.join(map(str, SIZES))} at batch {BATCH}, {rounds} rounds\n")
    print("| optimiser | plain step, µs | exact V adds | smoothed V adds | exact V with an example adds |")
    print("|---|---|---|---|---|")
    for name, fused in OPTIMIZERS.items():
        trainers = [trainer(fused, eps) for eps in PENALTIES.values()]
        trainers.append(trainer(fused, 0.0, with_example=True))
        plain, *penalised = _interleaved(trainers, rounds) / STEPS
        added = [_quartiles(times / plain - 1, ".0%") for times in penalised]
        print(f"| {name} | {1e6 * np.median(plain):.0f} | {' | '.join(added)} |", flush=True)


def _report_resnet(rounds: int) -> None:
    torch.manual_seed(0)
    model = ResNet18()
    x = torch.randn(8, 3, 224, 224)
    y = torch.randint(1000, (8,))

    def loss_and_gradient() -> None:
        model.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()

    def variation_and_gradient() -> None:
        model.zero_grad()
        rvt.variation(model, "path", example=x).backward()

    loss, variation = _interleaved([loss_and_gradient, variation_and_gradient], rounds)
    print(f"\nResNet-18 on 224 × 224 images, {rounds} rounds\n")
    print("| forward and backward at batch 8, ms | V and its gradient, ms | ratio |")
    print("|---|---|---|")
    ratio = _quartiles(variation / loss, ".2f")
    print(f"| {1e3 * np.median(loss):.0f} | {1e3 * np.median(variation):.0f} | {ratio} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30, help="ResNet-18 takes a fifth as many")
    rounds = parser.parse_args().rounds
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # else a step's time depends on how many of Adam's moments have decayed
    print(f"torch {torch.__version__}, path cost, float32")
    print("Medians [and quartiles] of interleaved rounds, in processor time.")
    _report_mlp(rounds)
    _report_resnet(max(1, rounds // 5))


if __name__ == "__main__":
    main()
