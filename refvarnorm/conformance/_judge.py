"""From a port's answers to findings."""

import re
from collections.abc import Callable
from typing import NamedTuple

from .. import _checks as check
from ..reference import Arrays
from ._cases import Case, expected
from ._compare import TOLERANCES, Broken, Declined, divergence, precision
from ._departures import Flag, all_harmless
from ._diagnosis import explain, fits_low_precision
from ._report import Finding, Report

Reply = Arrays | Broken | Declined | None  # None is from a port that does not support the case


class Answered(NamedTuple):
    case: Case
    answer: Arrays | Broken
    truth: Arrays


def kind(name: str) -> str:
    """A quantity's name without its layer or its array: "h" for "h2", and "grads" for "grads/u1"."""
    return re.sub(r"\d+$|/.*", "", name)


def belongs_to_r(name: str) -> bool:
    return "/r" in name


def in_order(case: Case, reply: Arrays | Broken, truth: Arrays) -> Arrays | Broken:
    """The answer's known quantities, in the truth's order. Gradients and trained arrays must be complete."""
    if isinstance(reply, Broken):
        return reply
    groups = {kind(name) for name in reply if "/" in name}
    for name in truth:
        optional = case.activation == "relu" and belongs_to_r(name)  # ReLU has no use for r
        if kind(name) in groups and name not in reply and not optional:
            return Broken(f"{name} is missing")
    answer = {name: reply[name] for name in truth if name in reply}
    if not answer:
        return Broken(f"nothing to check among the keys {list(reply)[:6]}")
    return answer


def examine(answered: Answered, tolerance: float, known: list[Flag]) -> Finding:
    """Judge one case. `known` are the forms of departure that other cases have shown."""
    case, answer, truth = answered
    if isinstance(answer, Broken):
        return Finding(case.name, problem=answer, unexplained=answer)

    forms, explained = explain(case, answer, truth, tolerance, known)
    unexplained = divergence(answer, explained, tolerance)
    problem = unexplained
    if not all_harmless(forms):
        # A mistake is shown against the right values, allowing only for the port's conventions.
        _, right = explain(case, answer, truth, tolerance, known + forms, only_harmless=True)
        problem = divergence(answer, right, tolerance)

    omitted = [name for name in truth if name not in answer and not belongs_to_r(name)]
    return Finding(
        case.name,
        problem=problem,
        unexplained=unexplained,
        forms=tuple(forms),
        omitted=frozenset(map(kind, omitted)),
        within_float32=divergence(answer, truth, TOLERANCES["float32"]) is None,
        low_precision=unexplained is not None and fits_low_precision(case, answer, truth),
    )


def examine_all(work: list[Answered], tolerance: float) -> list[Finding]:
    """Judge every case. One that is left unexplained is tried again if later ones show more departures."""
    findings: dict[str, Finding] = {}
    known: list[Flag] = []
    known_when_tried: dict[str, int] = {}

    def attempt(answered: Answered) -> None:
        finding = examine(answered, tolerance, known)
        findings[finding.case] = finding
        known.extend([form for form in finding.forms if form not in known])
        known_when_tried[finding.case] = len(known)

    for answered in work:
        attempt(answered)
    for answered in work:
        name = answered.case.name
        if findings[name].unexplained and len(known) > known_when_tried[name]:
            attempt(answered)
    return list(findings.values())


def judge(cases: list[Case], ask: Callable[[Case], Reply], dtype: str | None) -> Report:
    """Ask for the answer to each case, and report on them all."""
    if dtype is not None:
        check.choice("dtype", dtype, TOLERANCES)

    work = []
    unanswered = []
    returned_names: set[str] = set()
    expected_names: set[str] = set()
    for case in cases:
        reply = ask(case)
        if reply is None or isinstance(reply, Declined):
            unanswered.append((case.name, reply))
            continue
        truth = expected(case)
        work.append(Answered(case, in_order(case, reply, truth), truth))
        expected_names.update(truth)
        if not isinstance(reply, Broken):
            returned_names.update(reply)

    if dtype is None:
        dtype = precision(answer for _, answer, _ in work if not isinstance(answer, Broken))
    findings = examine_all(work, TOLERANCES[dtype])
    ok = bool(findings) and not any(finding.problem for finding in findings)
    unknown_names = sorted(returned_names - expected_names)
    return Report(ok, dtype, tuple(findings), tuple(unanswered), tuple(unknown_names))
