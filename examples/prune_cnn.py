"""Train a small CNN on the bundled MNIST sample, prune it to 5% of its weights, and fine-tune it.

python examples/prune_cnn.py           compares the path penalty with L2 and pruning by magnitude
python examples/prune_cnn.py --tune    first chooses both strengths again, on held-out training images
"""

import argparse

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import prune

import refvarnorm as rv
import refvarnorm.torch as rvt

KEEP = 0.05
EPOCHS = 12
FINE_EPOCHS = 6
BATCH = 64
LEARNING_RATE = 1e-2
SEEDS = (0, 1, 2)
CANDIDATES = {"path": (1e-6, 3e-6, 1e-5, 3e-5), "L2": (3e-4, 1e-3, 3e-3, 1e-2)}
TUNED = {"path": 3e-6, "L2": 3e-3}  # what --tune chooses

Images = tuple[Tensor, Tensor]  # pixels and labels


class CNN(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 8, 5)
        self.conv2 = nn.Conv2d(8, 16, 5)
        self.hidden = nn.Linear(256, 64)
        self.readout = nn.Linear(64, 10)

    def forward(self, x: Tensor) -> Tensor:
        x = F.relu(F.max_pool2d(self.conv1(x), 2))
        x = F.relu(F.max_pool2d(self.conv2(x), 2))
        x = F.relu(self.hidden(x.flatten(1)))
        return self.readout(x)


def train(model: CNN, images: Images, method: str, strength: float, epochs: int) -> None:
    x, y = images
    weight_decay = strength if method == "L2" else 0.0
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, weight_decay=weight_decay, fused=True)
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(x)).split(BATCH)]
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))
    for rows in batches:
        loss = F.cross_entropy(model(x[rows]), y[rows])
        if method == "path":
            loss = loss + strength * rvt.variation(model, "path", example=x)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()


def prune_by_magnitude(model: CNN) -> None:
    """Keep the largest weights of all layers together."""
    layers: list[nn.Conv2d | nn.Linear] = [model.conv1, model.conv2, model.hidden, model.readout]
    sizes = torch.cat([layer.weight.abs().flatten() for layer in layers])
    smallest_kept = sizes.topk(int(KEEP * len(sizes))).values[-1]
    for layer in layers:
        prune.custom_from_mask(layer, "weight", layer.weight.abs() >= smallest_kept)


@torch.no_grad()
def accuracy(model: CNN, images: Images) -> float:
    x, y = images
    return 100 * (model(x).argmax(dim=1) == y).double().mean().item()


def run(method: str, strength: float, training: Images, scored: Images, seed: int) -> list[float]:
    """The accuracy in % after training, after pruning and after fine-tuning."""
    torch.manual_seed(seed)
    model = CNN().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    train(model, training, method, strength, EPOCHS)
    dense = accuracy(model, scored)

    if method == "path":
        rvt.prune_(model, KEEP, example=training[0])
    else:
        prune_by_magnitude(model)
    pruned = accuracy(model, scored)

    train(model, training, method, strength, FINE_EPOCHS)
    return [dense, pruned, accuracy(model, scored)]


def tune(method: str, images: Images) -> float:
    """The strength with the best fine-tuned accuracy on a fifth of the training images, over two splits."""
    x, y = images
    scores = {}
    for strength in CANDIDATES[method]:
        fine_tuned = []
        for split in (0, 1):
            held_out = torch.arange(len(x)) % 5 == split
            training = (x[~held_out], y[~held_out])
            fine_tuned.append(run(method, strength, training, (x[held_out], y[held_out]), seed=split)[-1])
        scores[strength] = float(np.mean(fine_tuned))
        print(f"{method} at {strength:g}: held-out accuracy {scores[strength]:.1f}", flush=True)
    return max(scores, key=lambda strength: scores[strength])


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tune", action="store_true")
    options = parser.parse_args(argv)
    data = rv.datasets.load("mnist-sample")
    training = (torch.tensor(data.x_train).view(-1, 1, 28, 28), torch.tensor(data.y_train))
    test = (torch.tensor(data.x_test).view(-1, 1, 28, 28), torch.tensor(data.y_test))

    strengths = TUNED
    if options.tune:
        strengths = {method: tune(method, training) for method in CANDIDATES}
    print("| method | strength | dense | pruned | fine-tuned | fine-tuned, each seed |")
    print("|---|---|---|---|---|---|")
    for method, strength in strengths.items():
        results = np.array([run(method, strength, training, test, seed) for seed in SEEDS])
        means = " | ".join(f"{mean:.1f}" for mean in results.mean(axis=0))
        each_seed = ", ".join(f"{result:.1f}" for result in results[:, -1])
        print(f"| {method} | {strength:g} | {means} | {each_seed} |", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)  # the model is too small to gain from more
    torch.set_flush_denormal(True)  # weights that decay to nearly 0 would slow every step
    main()
