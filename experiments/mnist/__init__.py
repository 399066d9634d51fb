"""The V penalty against AdamW and L2, on MNIST, Fashion-MNIST or your own images."""

import argparse
import hashlib
import math
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import refvarnorm as rv
from refvarnorm import datasets
from refvarnorm.datasets import Dataset
from refvarnorm.diagnostics import layer_summary, probe, scores
from refvarnorm.network import shapes

from .. import _options, brackets, studies
from .._folder import write_csv
from .._splits import stratified_order
from .._sweep import Sweep, save_networks, sweeping
from ..arms import ARMS, Arm
from ..brackets import val_error
from ..protocols import DepthProtocol, flag, whole
from ..studies import Json, Run, Study, best_strength

LOSS = "cross_entropy"
RECORDS = 5  # rows in each history

# Arms of this experiment alone, which `fitted` adds. Early stopping's strength divides the number of steps.
CONTROLS = {
    "none_identity": Arm("none, path's start", near_identity=ARMS["path"].near_identity),
    "stopped": Arm("early stopping", "stops", (3.0, 10.0, 30.0)),
}
EVERY_ARM = ARMS | CONTROLS
MATCHED = ("additive", "l2", "adamw")  # the arms that must reach a common validation loss
PROPOSED = ARMS["additive"].strengths  # the λ grid of the method's proposal
# Where the search for each optimum starts, with clean labels and with noisy ones.
CLEAN = {"l2s": (1e-4, 3e-4, 1e-3, 3e-3), "decays": (0.1, 0.3, 1.0), "path_lams": (3e-7, 1e-6, 3e-6)}
NOISY = {"l2s": (3e-3, 1e-2, 3e-2), "decays": (1.0, 3.0, 10.0), "path_lams": (1e-4, 3e-4, 1e-3)}


class Cell(NamedTuple):
    activation: str
    depth: int


@dataclass(frozen=True, kw_only=True)
class Settings(studies.Settings):
    part: str  # a "sweep" run never sees the test set; a "test" run trains a chosen setting again
    activation: str
    depth: int
    width: int
    batch_size: int | None
    lr: float
    seed: int
    pixels: int
    data_digest: str
    train_size: int
    val_size: int = 0
    probe_size: int = 0
    label_noise: float = 0.0
    ramp: int = 0  # the step at which λ reaches its full value

    @property
    def cell(self) -> Cell:
        return Cell(self.activation, self.depth)

    @property
    def work(self) -> int:
        return self.steps * (self.depth + self.pixels // 256)


def share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"got {text!r}; expected a share from 0 to below 1, as in 0.2")


@dataclass(frozen=True, kw_only=True)
class Protocol(DepthProtocol):
    data: str = flag(str, "SOURCE", f"{', '.join(datasets.NAMES)}, an IDX folder, an .npz or a CSV")
    train_size: int = flag(whole(1), "N", "images to train on, up to the whole training set")
    val_size: int = flag(whole(1), "N", "images to validate on")
    probe_size: int = flag(whole(1), "N", "training images on which diagnostics are measured")
    label_noise: float = flag(share, "SHARE", "of training and validation labels to redraw", default=0.0)
    # These follow from the data and the flags.
    pixels: int = 0
    data_digest: str = ""
    sweep_size: int = 0
    controls: tuple[str, ...] = ()
    searched: tuple[str, ...] = ()  # the arms whose grids grow until they bracket each optimum

    @property
    def cells(self) -> list[Cell]:
        return [Cell(activation, depth) for activation in self.activations for depth in self.depths]

    @property
    def compared(self) -> tuple[str, ...]:
        return self.arms + self.controls

    def strengths(self, arm: str) -> tuple[float, ...]:
        """Those that every cell runs. A search adds others."""
        return CONTROLS[arm].strengths if arm in CONTROLS else super().strengths(arm)

    def runs(self, part: str, cell: Cell, arm: str, strength: float) -> list[Settings]:
        """One setting's run for each seed."""
        steps = math.ceil(self.steps / max(1, strength)) if arm == "stopped" else self.steps
        size = self.sweep_size if part == "sweep" else self.train_size
        run = Settings(
            part=part, arm=arm, strength=strength, activation=cell.activation, depth=cell.depth, seed=0,
            width=self.width, steps=steps, batch_size=self.batch_size, lr=self.lr,
            pixels=self.pixels, data_digest=self.data_digest, train_size=size,
            val_size=self.val_size if size == self.sweep_size else 0, probe_size=self.probe_size,
            label_noise=self.label_noise, ramp=steps // 3 if EVERY_ARM[arm].cost else 0,
        )  # fmt: skip
        return [replace(run, seed=seed) for seed in self.seeds]


PAPER = Protocol(
    preset="paper", data="mnist", arms=("none", "additive", "adamw", "l2", "path"),
    activations=("relu", "gelu", "silu"), depths=(2, 4, 8), width=128, seeds=(0, 1, 2, 3, 4),
    steps=1200, batch_size=128, lr=2e-3, train_size=10_000, val_size=5_000, probe_size=640,
)  # fmt: skip
PAPER_NOISY = replace(
    PAPER, preset="paper-noisy", label_noise=0.2, steps=4800, activations=("relu",), depths=(2, 4)
)
QUICK = replace(
    PAPER, preset="quick", data=datasets.SAMPLE, seeds=(100,), steps=350,
    train_size=1_750, val_size=750, probe_size=100,
)  # fmt: skip
QUICK_NOISY = replace(
    QUICK, preset="quick-noisy", label_noise=0.2, steps=1000, activations=("relu",), depths=(2,),
    seeds=(100, 101, 102, 103, 104),
)  # fmt: skip


def unregularised(arm: str) -> str:
    """The arm with the same start and no regulariser."""
    return "none" if EVERY_ARM[arm].near_identity is None else "none_identity"


def fingerprint(data: Dataset) -> str:
    digest = hashlib.sha256()
    for array in (data.x_train, data.y_train, data.x_test, data.y_test):
        if array is not None:
            digest.update(repr(array.shape).encode())
            digest.update(array.data)
    return digest.hexdigest()[:24]


def classes(data: Dataset) -> int:
    return 1 + max(int(y.max()) for y in (data.y_train, data.y_test) if y is not None)


def labels(s: Settings, data: Dataset) -> np.ndarray:
    """The training set's labels, a share of them drawn afresh from all the classes that it holds."""
    rng, y = np.random.default_rng([s.seed, 2]), data.y_train.copy()
    redrawn = rng.choice(len(y), round(s.label_noise * len(y)), replace=False)
    y[redrawn] = rng.choice(np.unique(y), len(redrawn))
    return y


def diagnostics(net: rv.Network, x: np.ndarray, y: np.ndarray) -> dict[str, float]:
    row = scores("train", rv.forward(net, x, "numba"), y, LOSS) | probe(net, x, y, LOSS)
    for layer, summary in layer_summary(net).items():
        row |= {f"{name}_{layer}": value for name, value in summary.items()}
    return row


def fit(s: Settings, data: Dataset, rows: np.ndarray, **recording: Any) -> rv.Run:
    arm, x, y = EVERY_ARM[s.arm], data.x_train[rows], labels(s, data)[rows]
    start = rv.Network.random(
        s.pixels, classes(data), s.width, s.depth, s.activation, s.seed, near_identity=arm.near_identity
    ).astype("float32")
    strength = 0.0 if s.arm == "stopped" else s.strength
    objective, adam = (
        arm.objective(LOSS, strength),
        arm.optimizer(rv.AdamW(s.lr, schedule="cosine"), strength),
    )
    return rv.train(start, x, y, objective, adam, s.steps, s.batch_size, s.seed, lam_ramp=s.ramp, **recording)


def network(settings: Settings, data: Dataset) -> rv.Network:
    rows = stratified_order(data.y_train, settings.seed)[: settings.train_size]
    return fit(settings, data, rows, record_every=settings.steps).network


def run(settings: Settings, data: Dataset) -> Json:
    """A sweep run is measured at its last step only, since five measurements add a quarter to its time."""
    order, x, y = stratified_order(data.y_train, settings.seed), data.x_train, labels(settings, data)
    rows, held_out = order[: settings.train_size], order[len(order) - settings.val_size :]
    probed, chosen = rows[: settings.probe_size], settings.part == "test"
    try:
        trained = fit(
            settings, data, rows, validation=(x[held_out], y[held_out]) if settings.val_size else None,
            record_every=math.ceil(settings.steps / RECORDS) if chosen else settings.steps,
            monitor=lambda net: diagnostics(net, x[probed], y[probed]),
        )  # fmt: skip
        result: Json = {column: values[-1] for column, values in trained.history.items() if column != "step"}
        judged, name = (y[held_out], "val_accuracy") if settings.val_size else (y[probed], "train_accuracy")
        if chosen:
            result["history"] = trained.history
        if chosen and data.x_test is not None and data.y_test is not None:
            result |= scores("test", rv.forward(trained.network, data.x_test, "numba"), data.y_test, LOSS)
    except FloatingPointError as error:
        return {"status": "diverged", "error": str(error)}
    chance = np.bincount(judged).max() / len(judged)
    return {"status": "ok" if result[name] > chance + 0.02 else "collapsed"} | result


def fitted(protocol: Protocol, data: Dataset, given: frozenset[str] = frozenset()) -> Protocol:
    """A preset's sizes shrink to fit the data. Sizes that the user has `given` must fit as they are."""
    (n, pixels), present, source = data.x_train.shape, len(set(data.y_train.tolist())), protocol.data
    if present < 2:
        raise ValueError(f"{source} has one class; expected at least two")
    val = protocol.val_size if "val_size" in given else min(protocol.val_size, max(1, n // 3))
    sweep = min(protocol.train_size, n - val)
    train = protocol.train_size if "train_size" in given else sweep
    if train > n:
        raise ValueError(f"--train-size is {train}; the data hold {n} training images")
    if sweep < present:
        raise ValueError(
            f"of {n} images, {max(0, sweep)} are left to train on and {val} "
            f"to validate; expected at least {present} to train on, one for each class"
        )
    shapes(pixels, classes(data), protocol.width, protocol.depths[-1])
    name = source if source in datasets.NAMES else Path(source).resolve().name
    sized = replace(protocol, train_size=train, val_size=val, sweep_size=sweep)
    return with_search(replace(sized, data=name, pixels=pixels, data_digest=fingerprint(data)))


def with_search(p: Protocol) -> Protocol:
    """Add the controls, and search every grid that no flag gave."""
    wanted = {"none_identity": any(unregularised(arm) != "none" for arm in p.arms), "stopped": p.label_noise}
    p = replace(p, controls=tuple(arm for arm in CONTROLS if wanted[arm] and "none" in p.arms))
    searched = tuple(arm for arm in p.compared if EVERY_ARM[arm].grid not in ("", *p.grids))
    return replace(p, searched=searched, grids={**(NOISY if p.label_noise else CLEAN), **p.grids})


def search(p: Protocol, sweep: Sweep) -> dict[tuple[Cell, str], list[Run[Settings]]]:
    """The sweep runs of each cell and arm: its grid, and then what `brackets` finds missing."""
    found: dict[tuple[Cell, str], list[Run[Settings]]] = {pair: [] for pair in product(p.cells, p.compared)}
    wanted = {(cell, arm): set(p.strengths(arm)) for cell, arm in found}
    later = sum(one.work for pair in found for one in p.runs("test", *pair, 0))
    for _ in range(1 + brackets.ROUNDS):
        runs = [one for pair in wanted for s in sorted(wanted[pair]) for one in p.runs("sweep", *pair, s)]
        for one in sweep.run(runs, later):
            found[one.settings.cell, one.settings.arm].append(one)
        wanted = {}
        for cell, arm in product(p.cells, p.searched):
            lowest = [brackets.lowest_loss(found[cell, other]) for other in MATCHED if other in p.arms]
            reach = max(filter(math.isfinite, lowest), default=0) if arm in MATCHED else 0
            wanted[cell, arm] = brackets.missing(
                found[cell, arm], found.get((cell, unregularised(arm)), []), reach
            )
    return found


def history_rows(study: Study) -> list[Json]:
    return [
        {name: row[name] for name in ("arm", "strength", "activation", "depth", "seed")}
        | dict(zip(row["history"], values, strict=True))
        for row in study.rows()
        for values in zip(*row.get("history", {}).values(), strict=True)
    ]


def conduct(protocol: Protocol, command: _options.Command, out: Path | None) -> Path:
    """Run and publish one study, and return its folder."""
    from figures.output import publish

    data = datasets.load(protocol.data)
    p = fitted(protocol, data, command.given)
    folder = out or Path("results", f"{p.data}-{p.preset}")
    with sweeping("images", p, command, folder, run, data) as sweep:
        chosen = {pair: best_strength(runs, val_error) for pair, runs in search(p, sweep).items()}
        best = sweep.run([one for pair in chosen for one in p.runs("test", *pair, chosen[pair])])
    write_csv(folder / "history.csv", history_rows(sweep.study))
    if command.save_networks:
        names = {
            s: f"{s.activation}-depth{s.depth}-{s.arm}-{s.strength:g}-seed{s.seed}"
            for s, result in best
            if result["status"] != "diverged"
        }
        save_networks(names, command, folder, network, data)
    publish(sweep.study, folder)
    return folder


def main(argv: list[str] | None = None) -> None:
    protocol, command = _options.parse("mnist", __doc__, [QUICK, QUICK_NOISY, PAPER, PAPER_NOISY], argv)
    folder = conduct(protocol, command, command.out)
    if protocol == QUICK:
        print(f"\nNext, a setting that overfits: {QUICK_NOISY.label_noise:.0%} of the labels are redrawn.\n")
        conduct(QUICK_NOISY, command, folder / "noisy")
