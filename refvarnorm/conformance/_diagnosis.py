"""Why a port's numbers are wrong: the search for the known departures that reproduce them."""

from dataclasses import replace
from functools import cache, reduce
from itertools import product
from operator import or_

import numpy as np

from ..reference import Arrays
from ._cases import ACTIVATIONS, COSTS, LOSSES, Case, expected
from ._compare import GROUPS, first_wrong, relative_error
from ._departures import DEPARTURE_OF, Flag, all_harmless  # pickled reports look for Flag in this module

MARGIN = 5  # a mistake must fit this many times better than its absence does, or it is a coincidence
MANTISSA_BITS = (8, 11)  # of bfloat16 and of TF32


def can_imitate(case: Case) -> bool:
    """A case from a file may use an activation, a cost or a loss that `_variants.py` does not restate."""
    return case.activation in ACTIVATIONS and case.objective.cost in COSTS and case.objective.loss in LOSSES


def guesses(forms: list[Flag], known: list[Flag]) -> list[list[Flag]]:
    """The sets of forms that might mend a quantity, the likeliest first.

    A port repeats its mistakes, so those `known` from other cases come first. Two mistakes may meet
    in one quantity, so the known ones are also tried all together, and with each other form.
    """
    familiar = [form for form in dict.fromkeys(known) if form in forms]
    others = [form for form in forms if form not in known]
    found = [[form] for form in familiar]
    if familiar:
        found.append(familiar)
    found += [[form] for form in others]
    if familiar:
        found += [[*familiar, form] for form in others]
    return found


def explain(
    case: Case,
    answer: Arrays,
    truth: Arrays,
    tolerance: float,
    known: list[Flag],
    only_harmless: bool = False,
) -> tuple[list[Flag], Arrays]:
    """The forms of departure that carry the agreement furthest, and the values that they give.

    Each round adds the forms that mend the first quantity which is still wrong. The search ends when
    every quantity agrees, or when nothing mends the next one.
    """
    if not can_imitate(case):
        return [], truth
    forms = [form for form, departure in DEPARTURE_OF.items() if departure.applies(case)]
    if only_harmless:
        forms = [form for form in forms if DEPARTURE_OF[form].harmless]
    names = list(answer)

    @cache
    def computed(flags: Flag, groups: frozenset[str]) -> Arrays:
        from . import _variants  # this imports autograd, which a port that agrees has no need of

        return _variants.answers(case, flags, groups)

    def imitated(tried: list[Flag], like: Arrays) -> Arrays:
        """The answer of a port with these forms. It has gradients and training only if `like` does."""
        groups = frozenset(name.partition("/")[0] for name in like).intersection(GROUPS)
        return computed(reduce(or_, tried, Flag(0)), groups)

    def mends(tried: list[Flag], wrong: str, before: Arrays) -> bool:
        """Whether these forms put the quantity `wrong` right, and keep all before it so."""
        so_far = {name: answer[name] for name in names[: names.index(wrong) + 1]}
        # Most guesses already spoil a quantity that needs no gradient, and those are quick to compute.
        without_gradients = {name: got for name, got in so_far.items() if "/" not in name}
        for part in (without_gradients, so_far):
            after = imitated(tried, like=part)
            if first_wrong(part, after, tolerance) is not None:
                return False
        if all_harmless(tried):
            return True
        got = answer[wrong]
        return MARGIN * relative_error(wrong, got, after) < relative_error(wrong, got, before)

    found: list[Flag] = []
    want = truth
    while True:
        wrong = first_wrong(answer, want, tolerance)
        if wrong is None:
            return found, want
        for guess in guesses(forms, known):
            if mends(found + guess, wrong, want):
                break
        else:
            return found, want
        # Keep only those forms of the guess that are needed.
        for form in list(guess):
            without = [other for other in guess if other != form]
            if mends(found + without, wrong, want):
                guess = without
        found += guess
        want = imitated(found, like=answer)


def rounded_matrix(z: np.ndarray, bits: int, rounding: np.ufunc) -> np.ndarray:
    """A matrix with so many bits in each mantissa. A vector enters no product, and is left alone."""
    if z.ndim != 2:
        return z
    mantissa, exponent = np.frexp(z)
    return np.ldexp(rounding(np.ldexp(mantissa, bits)), exponent - bits)


def fits_low_precision(case: Case, answer: Arrays, truth: Arrays) -> bool:
    """Whether rounding x and the matrices, as bfloat16 or TF32 does, brings the truth nearer the answer.

    Hardware rounds later products too, each in its own way, so no closer match can be asked for.
    """
    from_products = [name for name in answer if not name.startswith(("s", "q", "V"))]
    if not from_products:
        return False
    name = from_products[0]
    if not 0 < relative_error(name, answer[name], truth) < 0.5:
        return False
    got = answer[name].ravel()
    exact = truth[name].ravel()
    # Truncation shrinks every entry a little, so it would resemble a wrong constant factor.
    if got.size > 1 and np.allclose(got * (exact @ exact), exact * (got @ exact), rtol=1e-4):
        return False

    if not name.startswith("trained"):
        case = replace(case, optimizer=None)  # no need to train
    for bits, rounding in product(MANTISSA_BITS, (np.rint, np.trunc)):
        arrays = {key: rounded_matrix(z, bits, rounding) for key, z in case.arrays.items()}
        x = rounded_matrix(case.x, bits, rounding)
        rounded = expected(replace(case, arrays=arrays, x=x))[name].ravel()
        if np.linalg.norm(got - rounded) < 0.9 * np.linalg.norm(got - exact):
            return True
    return False
