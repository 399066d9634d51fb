"""The training run: its history, its stopping and its going on, around a backend's steps."""

import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from . import _backends as backends
from . import _checks as check
from . import reference
from ._schedules import Batches, learning_rates, ramped
from .diagnostics import costs, scores
from .evaluation import checked_inputs, checked_problem
from .network import Network
from .reference import Arrays
from .settings import AdamW, Objective

# Multiply-adds in one call to a backend. Python sees Ctrl-C only between calls.
WORK_PER_CALL = 2_000_000_000

Row = dict[str, float]
Monitor = Callable[[Network], Mapping[str, float] | None]


@dataclass(frozen=True)
class Names:
    """The columns of the training x and y, where those were data frames."""

    x: tuple[Any, ...] | None
    y: tuple[Any, ...] | None

    def match(self, x: Any, y: Any, prefix: str = "") -> tuple[Any, Any]:
        """Later frames, with their columns in the same order. A lone target may go by any name."""
        targets = self.y if self.y and len(self.y) > 1 else None
        return check.by_name(f"{prefix}x", x, self.x), check.by_name(f"{prefix}y", y, targets)


@dataclass(frozen=True)
class Checkpoint:
    """All that the next step depends on. Under a budget, `arrays` has the readout before its rescaling."""

    step: int
    arrays: Arrays
    m: Arrays
    v: Arrays
    batches: Batches
    names: Names


@dataclass(frozen=True)
class Run:
    """The trained network, and the history as {column: 1-D array}. Give it to `train` to go on.

    >>> problem = [0.0, 1.0], [1.0, 0.0], Objective(), AdamW()
    >>> run = train(Network.random(1, 1), *problem, steps=2, backend="numpy")
    >>> train(run, *problem, steps=1, backend="numpy").history["step"]
    array([1, 2, 3])
    """

    network: Network
    history: Arrays
    _checkpoint: Checkpoint | None = field(default=None, repr=False, compare=False)


def train(
    net: Network | Run,
    x: ArrayLike,
    y: ArrayLike,
    objective: Objective,
    optimizer: AdamW,
    steps: int = 1000,
    batch_size: int | None = None,
    seed: int = 0,
    validation: tuple[ArrayLike, ArrayLike] | None = None,
    backend: str = "numba",
    *,
    lam_ramp: int = 0,
    record_every: int | None = None,
    monitor: Monitor | None = None,
    patience: int | None = None,
    keep_zeros: bool = False,
    progress: bool = False,
    sample_weight: ArrayLike | None = None,
) -> Run:
    """Minimise the objective, starting from `net`. With a budget, the result has V = budget.

    net: a Network, or a Run to go on from, with its moments, step count, batch order and history.
        `steps` are then further steps, over which a cosine schedule starts afresh.
    batch_size: None is the full batch. Minibatches run through a fresh shuffle, drawn from `seed`,
        for each epoch.
    validation: (x, y), scored at each row of the history.
    lam_ramp: λ rises linearly to `objective.lam`, and reaches it at this step.
    record_every: steps between rows of the history; by default a tenth of the run. The last step
        always has a row.
    monitor: called with the network at each row. It may return further columns.
    patience: stop after so many rows with no lower "val_loss", and return the best network.
    keep_zeros: entries of u and a that are exactly 0 stay 0.
    progress: show a bar on standard error.
    sample_weight: batches draw each row of x in proportion to its weight.

    The history has "step"; "loss" and "objective", each a mean over the batches since the previous
    row; and the exact "V_additive" and "V_path" at that step. Validation adds "val_loss" and, for
    cross-entropy, "val_accuracy". Divergence is a FloatingPointError, whose `run` ends at the last row.

    >>> x = np.linspace(-1, 1, 20)
    >>> run = train(Network.random(1, 1), x, x**2, Objective(budget=5), AdamW(), steps=2, backend="numpy")
    >>> run.history["step"], run.history["V_additive"]
    (array([1, 2]), array([5., 5.]))
    """
    given = net if isinstance(net, Run) else Run(net, {})
    saved = given._checkpoint
    names = Names(check.column_names(x), check.column_names(y))
    if saved is not None:
        x, y = saved.names.match(x, y)
        names = Names(saved.names.x or names.x, saved.names.y or names.y)
    columns = check.labels_as_names(names.x) or check.labels_as_names(check.column_names(x))
    net, x, y = checked_problem(given.network, x, y, objective)
    net.columns = net.columns or columns
    if objective.budget is not None:
        require_proportional(net, objective.cost)
    check.instance("optimizer", optimizer, AdamW)
    check.choice("backend", backend, backends.MODULES)
    steps = check.integer("steps", steps, 1)
    size = len(x) if batch_size is None else min(len(x), check.integer("batch_size", batch_size, 1))
    batches = Batches(len(x), check.integer("seed", seed, 0), check.weights(sample_weight, len(x)))
    lam_ramp = check.integer("lam_ramp", lam_ramp, 0)
    every = math.ceil(steps / 10) if record_every is None else check.integer("record_every", record_every, 1)
    held_out = None if validation is None else checked_validation(validation, names, net, objective.loss)
    if monitor is not None and not callable(monitor):
        raise ValueError(f"monitor is {monitor!r}; expected a function of the network")
    if patience is not None:
        check.integer("patience", patience, 1)
        if held_out is None:
            raise ValueError("patience needs validation=(x, y), whose loss it watches")
    job = backends.Job(x, y, objective, optimizer, check.boolean("keep_zeros", keep_zeros))

    def measure(net: Network) -> Row:
        if held_out is None:
            return costs(net)
        f = backends.forward(backend, net, held_out[0])
        return costs(net) | scores("val", f, held_out[1], objective.loss)

    stepper = backends.stepper(backend, net, job)
    first, batches = resume(given, stepper, batches, objective)
    rows = [dict(zip(given.history, row, strict=True)) for row in zip(*given.history.values(), strict=True)]
    rows = [row for row in rows if row["step"] <= first]  # patience leaves rows past its best network
    last = best = Run(net, {}, saved)
    lowest = measure(net)["val_loss"] if patience and first else math.inf
    waited = 0
    work = (size + 8) * (sum(array.size for array in net.arrays.values()) + 1000)
    per_call = max(1, WORK_PER_CALL // work) if backend == "numba" else 1

    with tqdm(total=steps, unit="step", disable=not progress) as bar:
        for start in range(0, steps, every):
            stop, totals = min(start + every, steps), np.zeros(2)
            for done in range(start, stop, per_call):
                t = np.arange(done, min(done + per_call, stop)) + 1
                lrs = learning_rates(optimizer, t, steps)
                lams = ramped(objective.lam, first + t, lam_ramp)
                log = stepper.advance(first + done, batches.take(len(t), size), lrs, lams)
                if len(log) < len(t):
                    raise diverged(first + t[len(log)], first + steps, job, finished(last, rows))
                totals += log.sum(axis=0)
                bar.update(len(t))

            current = at_budget(Network(stepper.arrays, net.activation, net.columns), objective)
            loss, value = totals / (stop - start)
            row = {"step": first + stop, "loss": loss, "objective": value} | measure(current)
            if not (np.isfinite(row.get("val_loss", 0)) and np.isfinite(current.arrays["a"]).all()):
                raise diverged(first + stop, first + steps, job, finished(last, rows))
            rows.append(row | further_columns(monitor, current, row))
            state = Checkpoint(first + stop, stepper.arrays, stepper.m, stepper.v, batches, names)
            last = Run(current, {}, deepcopy(state))
            bar.set_postfix({name: row[name] for name in ("loss", "val_loss") if name in row}, refresh=False)

            if patience is None or row["val_loss"] < lowest:
                best, lowest, waited = last, row.get("val_loss", math.inf), 0
            elif (waited := waited + 1) == patience:
                break
    return finished(best, rows)


def finished(run: Run, rows: list[Row]) -> Run:
    """The run with these rows as its history. A column that some rows lack is NaN there."""
    shapes = {name: np.shape(value) for row in rows for name, value in row.items()}
    gaps = {name: np.full(shape, np.nan) for name, shape in shapes.items()}
    history = {name: np.array([row.get(name, gap) for row in rows]) for name, gap in gaps.items()}
    return replace(run, history=history)


def resume(run: Run, stepper: backends.Stepper, fresh: Batches, objective: Objective) -> tuple[int, Batches]:
    """Put the run's state into the stepper. Returns the steps taken so far, and the batches to come."""
    saved, net = run._checkpoint, run.network
    if saved is None:
        if run.history:
            raise ValueError("the Run holds no optimiser state to go on from; give run.network")
        return 0, fresh
    if {key: z.shape for key, z in saved.m.items()} != {key: z.shape for key, z in net.arrays.items()}:
        raise ValueError("the Run's network has changed its shape since it was trained; give run.network")
    rescaled = at_budget(Network(saved.arrays), objective).arrays
    edited = not all(np.array_equal(z, rescaled[key]) for key, z in net.arrays.items())
    for key in net.arrays:
        stepper.m[key][...] = saved.m[key]
        stepper.v[key][...] = saved.v[key]
        if not edited:
            stepper.arrays[key][...] = saved.arrays[key]
    return saved.step, deepcopy(saved.batches) if saved.batches.draws_like(fresh) else fresh


def further_columns(monitor: Monitor | None, net: Network, row: Row) -> Row:
    columns = None if monitor is None else monitor(net)
    try:
        columns = dict({} if columns is None else columns)
    except (TypeError, ValueError):
        raise ValueError(f"monitor returned {columns!r}; expected a dict of columns, or None") from None
    if taken := sorted(columns.keys() & row.keys()):
        raise ValueError(f"monitor returned the column {taken[0]!r}, which the history has; rename it")
    return columns


def diverged(step: int, steps: int, job: backends.Job, run: Run) -> FloatingPointError:
    """At the first step the rate has done nothing yet, so the cause lies in the data or the start."""
    net, objective = run.network, job.objective
    cause = "the loss, a weight or a squared gradient is not finite; try a lower lr"
    if step == 1:
        cause = f"the start overflows {net.dtype}"
    cause += f". The inputs reach {np.abs(job.x).max():.2g} and the targets {np.abs(job.y).max():.2g}"
    cause += "; standardise any that are far from 1"
    if step == 1 and (objective.lam or objective.budget):
        with np.errstate(all="ignore"):
            V = reference.variation(net.astype("float64"), objective.cost)
        cause += f". The starting {objective.cost} V is {V:.2g}"
        cause += "; near_identity keeps that small in a deep network"
    error: Any = FloatingPointError(f"training diverged at step {step} of {steps}: {cause}")
    error.run = run
    return error


def checked_validation(pair: object, names: Names, net: Network, loss: str) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError(f"validation is of type {type(pair).__name__}; expected a pair (x, y)")
    x, y = names.match(pair[0], pair[1], "validation ")
    x = checked_inputs(net, x, "validation x")
    return x, check.targets(y, len(x), net.n_out, loss, net.dtype, "validation y")


@np.errstate(all="ignore")
def require_proportional(net: Network, cost: str) -> None:
    """What `at_budget` asks of a cost."""
    silent = Network(net.arrays | {key: 0 * net.arrays[key] for key in ("a", "b_out")})
    if reference.variation(silent, cost) > 0:
        raise ValueError(f"the {cost} V is not proportional to the readout, as a budget needs; give lam")


@np.errstate(all="ignore")
def at_budget(net: Network, objective: Objective) -> Network:
    """Rescale the readout in place, so that `net` is the function f·B/V that was trained."""
    if objective.budget is not None:
        factor = np.divide(objective.budget, reference.variation(net, objective.cost))
        net.arrays["a"] *= factor
        net.arrays["b_out"] *= factor
    return net
