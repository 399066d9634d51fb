"""What the cross-check found, and how that reads."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from ._compare import TOLERANCES, Broken, Declined, Divergence
from ._departures import DEPARTURE_OF, Departure, Flag

KINDS = ("output", "loss", "V", "objective", "grads", "trained", "s", "g", "h", "q")
NAMED_CASES = 3  # how many of the unexplained cases a report names
LOW_PRECISION = (
    "The likely cause is low precision: products in bfloat16 or TF32, as GPUs and TPUs may use by default. "
    "Compute in float32, with no autocast or mixed precision, and set:",
    'PyTorch: torch.set_float32_matmul_precision("highest")',
    'JAX: jax.config.update("jax_default_matmul_precision", "highest")',
    "TensorFlow: tf.config.experimental.enable_tensor_float_32_execution(False)",
)


@dataclass(frozen=True)
class Finding:
    """The judgement of one answered case."""

    case: str
    problem: Divergence | Broken | None = None  # the first divergence that is more than a convention
    unexplained: Divergence | Broken | None = None  # the first that `forms` do not account for
    forms: tuple[Flag, ...] = ()  # the departures that reproduce the port's numbers
    omitted: frozenset[str] = frozenset()  # the KINDS that were not returned
    within_float32: bool = False  # whether the answer would pass at that precision
    low_precision: bool = False  # whether bfloat16 or TF32 would account for much of the difference


@dataclass(frozen=True, repr=False)
class Report:
    """What `check` found. Print it to read the details.

    Attributes
    ----------
    ok : bool
        True if the port answered at least one case and got none wrong. It is also the report's truth value.

    Examples
    --------
    >>> from refvarnorm.conformance import check
    >>> report = check(lambda case: {"V": 1.0} if case.name == "square-relu" else None)
    >>> report.ok, str(report).partition(",")[0]
    (False, 'FAIL: 1 of 1 case differ')
    """

    ok: bool
    _dtype: str = "float64"
    _findings: tuple[Finding, ...] = ()
    _unanswered: tuple[tuple[str, Declined | None], ...] = ()
    _unknown_keys: tuple[str, ...] = ()
    _text: str = ""  # a report pickled by release 0.1 holds its finished text, and no findings

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self._text or as_text(self)


def as_text(report: Report) -> str:
    if not report._findings:
        return f"FAIL: the port answered none of the {len(report._unanswered)} cases."
    failed = [finding for finding in report._findings if finding.problem]
    answered = count(len(report._findings))
    verdict = f"FAIL: {len(failed)} of {answered} differ" if failed else f"PASS: {answered} agree"
    tolerance = TOLERANCES[report._dtype]
    lines = [f"{verdict}, judged at {report._dtype} (to {tolerance:g} of each array's largest entry)."]

    mistakes = []
    conventions = []
    for departure, n_cases in matches(report._findings).items():
        if departure.harmless:
            conventions.append(departure.text)
        else:
            mistakes.append(f"{departure.text} (It matches in {count(n_cases)}.)")
    sections = {
        "First divergence": [f"case {finding.case}: {finding.problem}" for finding in failed[:1]],
        "Diagnosis": [*mistakes, *undiagnosed(failed)],
        "Conventions, which are not failures": conventions,
        "Unchecked": list(unchecked(report)),
    }

    wrapper = textwrap.TextWrapper(110, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False)
    for title, items in sections.items():
        if items:
            lines.append(f"{title}:")
            lines += [wrapper.fill(item) for item in items]
    # A port's exception may hold any text, and a terminal may print only ASCII.
    return "\n".join(lines).encode("ascii", "backslashreplace").decode()


def count(n: int) -> str:
    return "1 case" if n == 1 else f"{n} cases"


def matches(findings: tuple[Finding, ...]) -> Counter[Departure]:
    """In how many cases each departure was found, in the order of finding them."""
    found: Counter[Departure] = Counter()
    for finding in findings:
        departures = [DEPARTURE_OF[form] for form in finding.forms]
        for departure in dict.fromkeys(departures):  # two forms of one departure count once
            found[departure] += 1
    return found


def undiagnosed(failed: list[Finding]) -> Iterator[str]:
    """What can be said of the failures that no known mistake accounts for."""
    left = [finding for finding in failed if finding.unexplained]
    if not left:
        return
    names = ", ".join(finding.case for finding in left[:NAMED_CASES])
    if len(left) > NAMED_CASES:
        names += f" and {len(left) - NAMED_CASES} more"
    yield f"No known mistake matches in {names}."

    if left[0].unexplained != failed[0].problem:  # the latter is already shown
        yield f"In {left[0].case}, {left[0].unexplained}"
    if all(finding.within_float32 for finding in failed):
        yield "Every difference is as small as float32's rounding. If you use it, set dtype."
    elif sum(finding.low_precision for finding in left) >= max(2, len(left) / 2):
        yield from LOW_PRECISION


def unchecked(report: Report) -> Iterator[str]:
    """What a pass says nothing about."""
    skipped = [name for name, reply in report._unanswered if reply is None]
    if skipped:
        yield f"{count(len(skipped))} with no answer: {', '.join(skipped)}"

    declined = {name: reply.reason for name, reply in report._unanswered if reply is not None}
    if declined:
        first_reason = next(iter(declined.values()))
        yield (
            f"{count(len(declined))} of unequal widths, where the port may assume one width: "
            f"{', '.join(declined)}. In the first, {first_reason}"
        )

    omitted = Counter(kind for finding in report._findings for kind in finding.omitted)
    if omitted:
        yield "not returned: " + ", ".join(
            f"{kind} ({count(omitted[kind])})" for kind in KINDS if omitted[kind]
        )

    if report._unknown_keys:
        yield f"keys that no case asks for: {', '.join(report._unknown_keys)}"
