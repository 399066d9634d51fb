"""Paired intervals and verdicts. A sample holds one value for each seed."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TypeVar

import numpy as np
from scipy import stats

K = TypeVar("K")
ALPHA = 0.05
MIN_SEEDS = 3
TOO_FEW_SEEDS = f"A verdict needs at least {MIN_SEEDS} seeds: add --seeds 1 2 3, or use --preset paper."


class Verdict(Enum):
    """The values are the printed words. In a claim of several parts, the earliest of these prevails."""

    UNMATCHED = "unmatched"  # there was nothing to compare
    NONE = "no verdict"  # there are too few seeds
    CONTRADICTED = "contradicted"
    INCONCLUSIVE = "inconclusive"
    SUPPORTED = "supported"


@dataclass(frozen=True)
class Sample:
    """Each seed's value lies from `low` to `high`.

    The two differ only where a value is censored, which means that just a bound on it is known.
    """

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def exact(cls, values: Sequence[float] | np.ndarray) -> "Sample":
        """A sample of known values. A NaN, as from a diverged run, could stand for any value."""
        x = np.asarray(values, float)
        unknown = np.isnan(x)
        return cls(low=np.where(unknown, -np.inf, x), high=np.where(unknown, np.inf, x))

    def __sub__(self, other: "Sample") -> "Sample":
        """The difference, seed by seed."""
        return Sample(low=self.low - other.high, high=self.high - other.low)

    @property
    def mean(self) -> tuple[float, float]:
        """The least and the greatest value that the mean can have."""
        return float(self.low.mean()), float(self.high.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """Student's 95% interval for the mean, which is unbounded if there are too few seeds."""
        low, high = self.mean
        return low - margin(self.low), high + margin(self.high)

    def p_value(self, threshold: float) -> float:
        """Two-sided, against a mean of `threshold`, with censored values at their least favourable."""
        p_higher = p_above(self.low - threshold)
        p_lower = p_above(threshold - self.high)
        return min(1.0, 2 * p_higher, 2 * p_lower)


def average(samples: Sequence[Sample]) -> Sample:
    """The mean of several samples, seed by seed."""
    low = np.mean([sample.low for sample in samples], axis=0)
    high = np.mean([sample.high for sample in samples], axis=0)
    return Sample(low, high)


def usable(x: np.ndarray) -> bool:
    return len(x) >= MIN_SEEDS and bool(np.isfinite(x).all())


def standard_error(x: np.ndarray) -> float:
    return float(x.std(ddof=1)) / math.sqrt(len(x))


def margin(x: np.ndarray) -> float:
    """Half the width of Student's interval for the mean."""
    if not usable(x):
        return math.inf
    quantile = float(stats.t.ppf(1 - ALPHA / 2, len(x) - 1))
    return quantile * standard_error(x)


def p_above(x: np.ndarray) -> float:
    """The one-sided p-value for a mean above 0."""
    if not usable(x):
        return 1.0
    if standard_error(x) == 0:
        return 0.0 if x.mean() > 0 else 1.0
    return float(stats.t.sf(x.mean() / standard_error(x), len(x) - 1))


@dataclass(frozen=True)
class Claim:
    """That the mean of `sample` lies strictly between `above` and `below`."""

    sample: Sample
    above: float = -math.inf
    below: float = math.inf

    @property
    def p_value(self) -> float:
        """Against the nearer limit. With two limits, this makes it an equivalence test."""
        limits = [limit for limit in (self.above, self.below) if math.isfinite(limit)]
        return max(map(self.sample.p_value, limits))

    def verdict(self, p_value: float | None = None) -> Verdict:
        """From a corrected p-value, or else from its own, which is to read it off the interval."""
        if len(self.sample.low) < MIN_SEEDS:
            return Verdict.NONE
        if p_value is None:
            p_value = self.p_value
        if p_value >= ALPHA:
            return Verdict.INCONCLUSIVE
        low, high = self.sample.mean
        high_enough = math.isinf(self.above) or low > self.above
        low_enough = math.isinf(self.below) or high < self.below
        return Verdict.SUPPORTED if high_enough and low_enough else Verdict.CONTRADICTED


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction for a family of tests.

    Of n p-values, the smallest is multiplied by n, the next by n − 1, and so on. No corrected value is
    less than that of a smaller p-value.
    """
    p = np.asarray(p_values, float)
    order = np.argsort(p)
    multiplied = p[order] * np.arange(len(p), 0, -1)
    corrected = np.empty_like(p)
    corrected[order] = np.minimum(1, np.maximum.accumulate(multiplied))
    return corrected.tolist()


def all_of(verdicts: Sequence[Verdict]) -> Verdict:
    """The verdict on a claim that needs every one of its parts. With none, nothing could be compared."""
    for verdict in Verdict:
        if verdict in verdicts:
            return verdict
    return Verdict.UNMATCHED


def judge(claims: dict[K, list[Claim]], primary: Collection[K]) -> dict[K, Verdict]:
    """A verdict on each claim, from its parts. The primary claims' parts are Holm-corrected together."""
    family = [part for key, parts in claims.items() if key in primary for part in parts]
    corrected = iter(holm([part.p_value for part in family]))
    verdicts = {}
    for key, parts in claims.items():
        if key in primary:
            verdicts[key] = all_of([part.verdict(next(corrected)) for part in parts])
        else:
            verdicts[key] = all_of([part.verdict() for part in parts])
    return verdicts


def number(value: float | None, digits: int = 3) -> str:
    """The value to so many significant digits. A very small or large one gets two digits and an exponent."""
    if value is None or math.isnan(value):
        return "–"
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if value and not 1e-3 <= abs(value) < 1e5:
        mantissa, exponent = f"{value:.1e}".split("e")
        return f"{mantissa.removesuffix('.0')}e{int(exponent)}".replace("-", "−")
    rounded = float(f"{value:.{digits}g}")
    places = 0
    if rounded:
        places = max(0, digits - 1 - math.floor(math.log10(abs(rounded))))
    return f"{rounded:.{places}f}".replace("-", "−")


def describe(sample: Sample, logs: bool = False, interval: bool = True, places: int = 2) -> str:
    """The mean and its interval, as in "1.02 [0.98, 1.06]". A censored mean is a bound, as in "≥ 16.0".

    A sample of `logs` is shown as a geometric mean, and any other with a sign and so many decimal `places`.
    """

    def show(value: float) -> str:
        if not logs:
            return f"{value:+.{places}f}"
        if value == math.inf:
            return number(value)
        return number(math.exp(min(value, 700)))  # not much further on, exp overflows

    low, high = sample.mean
    if math.isinf(low) and math.isinf(high):
        return "unknown"
    if low == high:
        text = show(low)
    elif math.isfinite(low):
        text = f"≥ {show(low)}"
    else:
        text = f"≤ {show(high)}"
    if interval and len(sample.low) >= MIN_SEEDS:
        start, end = sample.interval
        text += f" [{show(start)}, {show(end)}]"
    return text.replace("-", "−").replace("+inf", "∞").replace("inf", "∞")
