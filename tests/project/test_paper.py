"""The paper's sentences hold for the stored results, and the released paper's macros keep their values."""

import operator
import re

import pytest
from support import ROOT

PAPER = ROOT / "paper"
SOURCES = sorted(PAPER.glob("*.tex"))
NUMBER = r"[-+]?(?:inf|\d[\d.]*(?:e[-+]?\d+)?)"


def macros(text):
    """Each key's value, with signs in ASCII and no braces."""
    for command, sign in ((r"\\ensuremath", ""), (r"\\infty", "inf"), (r"\\geq", "≥"), (r"\\leq", "≤")):
        text = re.sub(command, sign, text)
    found = re.findall(r"def\\csname rv:(\S+)\\endcsname(.*)", text)
    return {key: re.sub("[{}]", "", value) for key, value in found}


def holds(claim, values):
    """KEY = text, or two operands around < or >. An operand is a number, KEY, KEY.low or KEY.high."""
    left, sign, right = claim.split(" ", 2)
    if sign == "=":
        return values[left] == values.get(right, right)

    def number(operand, wrong_bound):
        if re.fullmatch(NUMBER, operand):
            return float(operand)
        key, end = re.fullmatch(r"(.*?)(\.low|\.high|)", operand).groups()
        if not end and values[key].startswith(wrong_bound):
            return float("nan")
        numbers = re.findall(NUMBER, re.sub(r",(?=\d{3})", "", values[key]))
        return float(numbers[{"": 0, ".low": 1, ".high": 2}[end]])

    compare, bounds = {"<": (operator.lt, "≥≤"), ">": (operator.gt, "≤≥")}[sign]
    return compare(number(left, bounds[0]), number(right, bounds[1]))


def test_a_false_sentence_is_seen():
    values = {"a/x": "-0.13 [-0.23, +0.03]", "a/y": "≥ 1,200", "a/z": "2.3e6", "a/v": "no verdict"}
    true = ["a/x < 0", "a/x.high > 0", "a/x.low < -0.2", "a/y > 1000", "a/z > 1e6", "a/v = no verdict"]
    false = ["a/x > 0", "a/x.high < 0", "a/y < 2000", "a/z > a/y", "a/x > a/z", "a/v = supported"]
    assert all(holds(claim, values) for claim in true) and not any(holds(claim, values) for claim in false)
    with pytest.raises(KeyError):
        holds("a/other < 1", values)


def test_the_sentences_hold():
    """test_docs.py checks that the generated macros are those of the stored results."""
    values = macros((PAPER / "generated" / "macros.tex").read_text("utf-8"))
    claims = [c for path in SOURCES for c in re.findall(r"% holds: (.*\S)", path.read_text("utf-8"))]
    assert len(claims) > 40 and [claim for claim in claims if not holds(claim, values)] == []
