"""Asking a port for its answers, and reporting on them."""

import textwrap
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from .. import _checks as check
from ._cases import Case
from ._compare import TOLERANCES, Answer, Broken, Declined, first_wrong, precision
from ._departures import CONVENTIONS, OMISSIONS, TEXT_OF
from ._diagnosis import Finding, examine, fits_low_precision

KINDS = ("output", "loss", "V", "objective", "grads", "trained", "s", "g", "h", "q")
NAMED_CASES = 3  # how many of the unexplained cases a report names
LOW_PRECISION = (
    "The likely cause is low precision: products in bfloat16 or TF32, as GPUs and TPUs may use by default. "
    "Compute in float32, with no autocast or mixed precision, and set:",
    'PyTorch: torch.set_float32_matmul_precision("highest")',
    'JAX: jax.config.update("jax_default_matmul_precision", "highest")',
    "TensorFlow: tf.config.experimental.enable_tensor_float_32_execution(False)",
)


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
    _text: str

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self._text


def judge(cases: list[Case], ask: Callable[[Case], object], dtype: str | None) -> Report:
    """Ask for the answer to each case, and report on them all. `ask` may raise Broken or Declined."""
    if dtype is not None:
        check.choice("dtype", dtype, TOLERANCES)
    answers = {}
    findings = {}
    skipped = []
    declined = {}
    for case in cases:
        try:
            reply = ask(case)
            if reply is None:
                skipped.append(case.name)
            else:
                answers[case.name] = Answer(case, reply)
        except Broken as reason:
            findings[case.name] = Finding(problem=str(reason), unexplained=str(reason))
        except Declined as reason:
            declined[case.name] = str(reason)
    if not answers and not findings:
        return Report(False, f"FAIL: the port answered none of the {len(cases)} cases.")

    dtype = dtype or precision(answers.values())
    findings |= examine(answers.values(), TOLERANCES[dtype])
    findings = {case.name: findings[case.name] for case in cases if case.name in findings}
    failed = {name: finding for name, finding in findings.items() if finding.problem}
    sections = {
        "First divergence": [f"case {name}: {finding.problem}" for name, finding in failed.items()][:1],
        "Diagnosis": [*mistakes(findings), *undiagnosed(failed, answers)],
        "Conventions, which are not failures": [text for text in matches(findings) if text in CONVENTIONS],
        "Unchecked": list(unchecked(skipped, declined, answers.values())),
    }
    if lacking := additions_lacked(cases, findings, answers):
        sections["Diagnosis"] = [
            f"This is a correct port of the original method, without our {' or '.join(lacking)}: the other "
            f"{count(len(findings) - len(failed))} agree. To pass, return None, or write no file, if "
            f"{' or '.join(lacking.values())}."
        ]
        if failed.keys() <= answers.keys():  # An exception is still worth showing.
            del sections["First divergence"]

    total = count(len(findings))
    verdict = f"FAIL: {len(failed)} of {total} differ" if failed else f"PASS: {total} agree"
    lines = [f"{verdict}, judged at {dtype} (to {TOLERANCES[dtype]:g} of each array's largest entry)."]
    wrapper = textwrap.TextWrapper(110, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False)
    for title, items in sections.items():
        if items:
            lines += [f"{title}:", *map(wrapper.fill, items)]
    # A port's exception may hold any text, and a terminal may print only ASCII.
    return Report(not failed, "\n".join(lines).encode("ascii", "backslashreplace").decode())


def additions_lacked(
    cases: list[Case], findings: dict[str, Finding], answers: dict[str, Answer]
) -> dict[str, str]:
    """Our additions that the port lacks, each with the test for its cases. Empty if anything else is wrong.

    A port lacks one if in every case that has it, the port either ignores it or raises an exception.
    """
    objectives = {case.name: case.objective for case in cases if case.name in findings}
    additions = {
        ("path cost", 'case.objective.cost == "path"'): lambda objective: objective.cost == "path",
        ("budgets", "case.objective.budget is not None"): lambda objective: objective.budget is not None,
    }
    failed = {name for name, finding in findings.items() if finding.problem}
    lacking = {}
    excused = set()
    for (addition, test), has_it in additions.items():
        names = {name for name, objective in objectives.items() if has_it(objective)}
        if names and names <= failed:
            lacking[addition] = test
            excused |= names

    unexplained = any(findings[name].unexplained for name in answers)
    mistaken = matches(findings).keys() - CONVENTIONS.keys() - OMISSIONS.keys()
    is_all = failed == excused and len(failed) < len(findings) and not unexplained and not mistaken
    return lacking if is_all else {}


def count(n: int) -> str:
    return "1 case" if n == 1 else f"{n} cases"


def matches(findings: dict[str, Finding]) -> Counter[str]:
    """In how many cases each departure was found. Two forms of one departure count once."""
    found: Counter[str] = Counter()
    for finding in findings.values():
        found.update({TEXT_OF[form]: 1 for form in finding.forms})
    return found


def mistakes(findings: dict[str, Finding]) -> Iterator[str]:
    for text, n_cases in matches(findings).items():
        if text not in CONVENTIONS:
            yield f"{text} (It matches in {count(n_cases)}.)"


def undiagnosed(failed: dict[str, Finding], answers: dict[str, Answer]) -> Iterator[str]:
    """What can be said of the failures that no known mistake accounts for."""
    left = [name for name in failed if failed[name].unexplained]
    if not left:
        return
    names = ", ".join(left[:NAMED_CASES])
    if len(left) > NAMED_CASES:
        names += f" and {len(left) - NAMED_CASES} more"
    yield f"No known mistake matches in {names}."

    first_failure, *_ = failed.values()
    if failed[left[0]].unexplained != first_failure.problem:  # the latter is already shown
        yield f"In {left[0]}, {failed[left[0]].unexplained}"

    def is_within_float32(name: str) -> bool:
        answer = answers.get(name)
        return answer is not None and not first_wrong(answer.values, answer.truth, TOLERANCES["float32"])

    if all(map(is_within_float32, failed)):
        yield "Every difference is as small as float32's rounding. If you use it, set dtype."
    elif sum(name in answers and fits_low_precision(answers[name]) for name in left) >= max(2, len(left) / 2):
        yield from LOW_PRECISION


def unchecked(skipped: list[str], declined: dict[str, str], answers: Collection[Answer]) -> Iterator[str]:
    """What a pass says nothing about."""
    if skipped:
        yield f"{count(len(skipped))} with no answer: {', '.join(skipped)}"
    if declined:
        first_reason, *_ = declined.values()
        yield (
            f"{count(len(declined))} of unequal widths, where the port may assume one width: "
            f"{', '.join(declined)}. In the first, {first_reason}"
        )
    omitted = Counter(kind for answer in answers for kind in answer.omitted)
    if omitted:
        counts = [f"{kind} ({count(omitted[kind])})" for kind in KINDS if omitted[kind]]
        yield f"not returned: {', '.join(counts)}"
    returned = {key for answer in answers for key in answer.other_keys}
    unknown = returned.difference(*(answer.truth for answer in answers))
    if unknown:
        yield f"keys that no case asks for: {', '.join(sorted(unknown))}"
