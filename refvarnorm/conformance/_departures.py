"""The known ways in which a port departs from the method: mistakes, and harmless conventions."""

import enum
from collections.abc import Callable
from dataclasses import dataclass

from ._cases import Case


class Flag(enum.Flag):
    """One change that `_variants.py` can make to the method. `DEPARTURES` says what each one means.

    A pickled report holds these by their numbers, so a new one goes last.
    """

    ABS_SLOPE_1 = enum.auto()
    RELU_SLOPE_HALF = enum.auto()
    RELU_SLOPE_1 = enum.auto()
    CUT_OFF = enum.auto()
    OUTPUT_SCALED = enum.auto()
    BUDGET_V_EXACT = enum.auto()
    NO_ONE = enum.auto()
    TANH_GELU = enum.auto()
    SIGMOID_GELU = enum.auto()
    NO_DIVISION = enum.auto()
    NO_SCALE = enum.auto()
    RETURNED_TRANSPOSED = enum.auto()
    EPS_OUTSIDE = enum.auto()
    EPS_SQUARED = enum.auto()
    EPS_FIXED = enum.auto()
    EPS_IGNORED = enum.auto()
    NO_HIDDEN_BIASES = enum.auto()
    NO_OUTPUT_BIAS = enum.auto()
    HALVED = enum.auto()
    SUM_SAMPLES = enum.auto()
    SUM_OUTPUTS = enum.auto()
    ENTROPY_SUMMED = enum.auto()
    BUDGET_SMOOTHED = enum.auto()
    BUDGET_DETACHED = enum.auto()
    NOT_RESCALED = enum.auto()
    ALWAYS_L2 = enum.auto()
    ALWAYS_DECOUPLED = enum.auto()
    R_DECAYED = enum.auto()
    B_SPARED = enum.auto()
    KERAS_EPS = enum.auto()
    # Which matrices are transposed (u1, the later u, or a), and whether in the output f or in the cost V.
    FIRST_IN_F = enum.auto()
    HIDDEN_IN_F = enum.auto()
    READOUT_IN_F = enum.auto()
    FIRST_IN_V = enum.auto()
    HIDDEN_IN_V = enum.auto()
    READOUT_IN_V = enum.auto()


FIRST = Flag.FIRST_IN_F | Flag.FIRST_IN_V
HIDDEN = Flag.HIDDEN_IN_F | Flag.HIDDEN_IN_V
READOUT = Flag.READOUT_IN_F | Flag.READOUT_IN_V
IN_F = Flag.FIRST_IN_F | Flag.HIDDEN_IN_F | Flag.READOUT_IN_F
IN_V = Flag.FIRST_IN_V | Flag.HIDDEN_IN_V | Flag.READOUT_IN_V


def transpositions() -> list[Flag]:
    """The likely sets of transposed matrices: each in f alone, in V alone, and in both."""
    forms = []
    for matrices in (HIDDEN, FIRST | HIDDEN, FIRST | HIDDEN | READOUT):
        forms += [matrices & IN_F, matrices & IN_V, matrices]
    return forms


# The cases in which a departure can show.


def always(case: Case) -> bool:
    return True


def uses(name: str) -> Callable[[Case], bool]:
    """The cases with this activation, cost or loss."""
    return lambda case: name in (case.activation, case.objective.cost, case.objective.loss)


def has_zero_weight(case: Case) -> bool:
    return any((array == 0).any() for array in case.arrays.values())


def has_zero_input(case: Case) -> bool:
    return bool((case.x == 0).any())


def has_large_r(case: Case) -> bool:
    return case.arrays["r1"].max() > 20


def is_smoothed(case: Case) -> bool:
    return case.objective.eps > 0


def has_budget(case: Case) -> bool:
    return case.objective.budget is not None


def trains(case: Case) -> bool:
    return case.steps > 0


def trains_under_budget(case: Case) -> bool:
    return trains(case) and has_budget(case)


@dataclass(frozen=True)
class Departure:
    text: str  # what the report says, in ASCII, which any terminal can print
    forms: tuple[Flag, ...]  # each is one way to make this departure
    applies: Callable[[Case], bool] = always
    harmless: bool = False  # a convention, which does not fail a case


DEPARTURES = [
    Departure(
        "|z|'(0) = 1, as in JAX. The reference takes 0; both are subgradients.",
        (Flag.ABS_SLOPE_1,),
        has_zero_weight,
        harmless=True,
    ),
    Departure(
        "relu'(0) is 0.5 or 1, as maximum and clamp give. The reference takes 0; all are subgradients.",
        (Flag.RELU_SLOPE_HALF, Flag.RELU_SLOPE_1),
        has_zero_input,
        harmless=True,
    ),
    Departure(
        "softplus is cut off to r above 20, as in PyTorch. That moves s by at most 2.1e-9.",
        (Flag.CUT_OFF,),
        has_large_r,
        harmless=True,
    ),
    Departure(
        'Under a budget, "output" is f * B/V. The reference reports f.',
        (Flag.OUTPUT_SCALED,),
        has_budget,
        harmless=True,
    ),
    Departure(
        'Under a budget, "V" and "q" are exact. The reference reports them at objective.eps.',
        (Flag.BUDGET_V_EXACT,),
        has_budget,
        harmless=True,
    ),
    Departure(
        "GELU is the tanh approximation. Use the exact z * Phi(z); in JAX, pass approximate=False.",
        (Flag.TANH_GELU,),
        uses("gelu"),
    ),
    Departure(
        "GELU is approximated by z * sigmoid(1.702 z). Use the exact z * Phi(z).",
        (Flag.SIGMOID_GELU,),
        uses("gelu"),
    ),
    Departure("There is no division by s. A unit is sigma(s * g) / s.", (Flag.NO_DIVISION,)),
    Departure("The learned scale is ignored. A unit is sigma(s * g) / s, not sigma(g).", (Flag.NO_SCALE,)),
    Departure(
        "Weights are transposed. Matrices are (out, in): g = h @ u.T + b, and q sums each row.",
        (*transpositions(), Flag.RETURNED_TRANSPOSED),
    ),
    Departure(
        "eps is outside the root. Use sqrt(z^2 + eps), not |z| + eps.", (Flag.EPS_OUTSIDE,), is_smoothed
    ),
    Departure("eps is squared. Use sqrt(z^2 + eps).", (Flag.EPS_SQUARED,), is_smoothed),
    Departure(
        "objective.eps is ignored. Use sqrt(z^2 + eps) with the case's own eps.",
        (Flag.EPS_FIXED, Flag.EPS_IGNORED),
        is_smoothed,
    ),
    Departure(
        "The 1 is missing from 1 + q. V = sum(|a| * (1 + q_L)) + sum(|b_out|).",
        (Flag.NO_ONE,),
        uses("additive"),
    ),
    Departure(
        "Biases are left out of V. Add |b| to each unit's q, and sum(|b_out|) to V.",
        (Flag.NO_HIDDEN_BIASES | Flag.NO_OUTPUT_BIAS, Flag.NO_HIDDEN_BIASES, Flag.NO_OUTPUT_BIAS),
    ),
    Departure("MSE is halved. It has no factor 1/2; optax.l2_loss has one.", (Flag.HALVED,), uses("mse")),
    Departure(
        "MSE is summed. Take the mean over both samples and outputs.",
        (Flag.SUM_SAMPLES | Flag.SUM_OUTPUTS, Flag.SUM_OUTPUTS, Flag.SUM_SAMPLES),
        uses("mse"),
    ),
    Departure(
        "Cross-entropy is summed. Take the mean over samples.", (Flag.ENTROPY_SUMMED,), uses("cross_entropy")
    ),
    Departure(
        "The budget divides by a smoothed V. Use the exact V there.", (Flag.BUDGET_SMOOTHED,), has_budget
    ),
    Departure(
        "The budget's V is held constant. Differentiate through f * B/V.", (Flag.BUDGET_DETACHED,), has_budget
    ),
    Departure(
        "The trained readout is not rescaled. Multiply a and b_out by B/V after the last step.",
        (Flag.NOT_RESCALED,),
        trains_under_budget,
    ),
    Departure(
        "L2 is used in place of decoupled decay. Shrink theta by lr * decay, outside the gradient.",
        (Flag.ALWAYS_L2,),
        trains,
    ),
    Departure(
        "optimizer.decoupled=False is ignored. It asks to add decay * theta to the gradient.",
        (Flag.ALWAYS_DECOUPLED,),
        trains,
    ),
    Departure("r is decayed. Put it in a parameter group with weight_decay=0.", (Flag.R_DECAYED,), trains),
    Departure("Biases are spared the decay. It covers u, b, a and b_out.", (Flag.B_SPARED,), trains),
    Departure(
        "Adam's eps is placed as in Keras. Add it after the correction: sqrt(v / (1 - beta2^t)) + eps.",
        (Flag.KERAS_EPS,),
        trains,
    ),
]
DEPARTURE_OF = {form: departure for departure in DEPARTURES for form in departure.forms}


def all_harmless(forms: list[Flag]) -> bool:
    return all(DEPARTURE_OF[form].harmless for form in forms)
