"""The steps of a training run, handed to a backend a few at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._backends import Job, Stepper
from ._schedules import Batches, learning_rates, ramped


class NotFinite(Exception):
    """Training met an infinity or a NaN at this step, counted from the first step of all."""

    def __init__(self, step: int) -> None:
        self.step = step


@dataclass
class Descent:
    """The steps that one call of `train` takes."""

    stepper: Stepper
    job: Job
    batches: Batches
    batch_size: int
    lam_ramp: int
    steps_per_call: int  # the most that the backend is given at once
    steps: int  # to be taken in all
    earlier_steps: int  # those of the run that this one goes on from
    taken: int = 0

    @property
    def step(self) -> int:
        """The number of the latest step, counted from the first step of all."""
        return self.earlier_steps + self.taken

    def advance(self, steps: int, on_progress: Callable[[int], object]) -> tuple[float, float]:
        """Take so many steps, or all that remain. Returns the means of their loss and their objective."""
        start = self.taken
        stop = min(start + steps, self.steps)
        totals = np.zeros(2)
        while self.taken < stop:
            count = min(self.steps_per_call, stop - self.taken)
            totals += self._call_backend(count).sum(axis=0)
            on_progress(count)
        loss, objective = totals / (stop - start)
        return loss, objective

    def _call_backend(self, count: int) -> np.ndarray:
        """Take `count` steps. Returns a row of (loss, objective) for each."""
        t = self.taken + np.arange(1, count + 1)
        # The learning rate's schedule starts afresh in each call of `train`, and λ's ramp does not.
        lrs = learning_rates(self.job.optimizer, t, self.steps)
        lams = ramped(self.job.objective.lam, self.earlier_steps + t, self.lam_ramp)
        log = self.stepper.advance(self.step, self.batches.take(count, self.batch_size), lrs, lams)
        if len(log) < count:
            raise NotFinite(self.step + len(log) + 1)
        self.taken += count
        return log
