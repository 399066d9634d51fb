"""Tables and macros as LaTeX. All text is escaped, and every table is fitted to the printed width."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from itertools import product, zip_longest

from ._report import Table

ESCAPES = {character: "\\" + character for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "-": "-{}",
    "–": "--",
    "²": r"\textsuperscript{2}",
}
SYMBOLS = {"−": "-", "≥": r"\geq", "≤": r"\leq", "∞": r"\infty", "λ": r"\lambda", "±": r"\pm"}
SYMBOLS |= {"×": r"\times", "÷": r"\div", "·": r"\cdot"}
ESCAPES |= {character: rf"\ensuremath{{{command}}}" for character, command in SYMBOLS.items()}

POINTS = 8  # the size of a table's type: \footnotesize in a 10 pt document
GAP, WIDE_GAP = 0.75, 1.5  # ems between columns: at least, and if there is room
# Widths in ems, rounded up from Computer Modern at that size, which is wider than Times.
EMS = {" .,:;'!|[]il": 0.32, "()-fjtrsI·": 0.43, "0123456789/*–²abcdeghknopquvxyz": 0.55, "%@mwMW∞": 1.0}


def escape(text: str) -> str:
    """Text that LaTeX prints as it stands. What pdfLaTeX has no glyph for becomes its code point."""

    def convert(character: str) -> str:
        if character in ESCAPES:
            return ESCAPES[character]
        if character.isspace():
            return " "
        accented = "À" <= character <= "ÿ" and character not in "ÐÞðþ"
        return character if " " < character < "\x7f" or accented else f"U+{ord(character):04X}"

    return "".join(map(convert, unicodedata.normalize("NFC", text)))


@cache
def ems(text: str) -> float:
    if len(text) != 1:
        return sum(map(ems, text))
    if text not in ESCAPES and len(code_point := escape(text)) > 1:
        return ems(code_point)
    return next((width for characters, width in EMS.items() if text in characters), 0.84)


def words(text: str, limit: float) -> Iterator[str]:
    """An interval, a bound or an equation is one word. A word is cut only if it is wider than `limit`."""
    for phrase in re.findall(r"\[[^\]]*\]\S*|(?:[≥≤] )?\S+(?: [=÷] \S+)?", text):
        for word in [phrase] if ems(phrase) <= limit else phrase.split():
            while word:
                n = next((n for n in range(1, len(word)) if ems(word[: n + 1]) > limit), len(word))
                yield word[:n]
                word = word[n:]


@cache
def wrap(text: str, width: float, limit: float) -> list[str]:
    lines: list[str] = []
    for word in words(text, max(width, limit)):
        if lines and ems(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines or [""]


Column = list[list[str]]  # the lines of each cell, from the header down


def span(columns: list[Column]) -> float:
    return sum(max(ems(line) for cell in column for line in cell) + GAP for column in columns) - GAP


def height(block: list[Column]) -> int:
    return sum(max(map(len, row)) for row in zip(*block, strict=True))


def blocks(table: Table, room: float, labels: float, values: float, tight: bool) -> list[list[Column]]:
    """Wrap the cells to these widths, and deal the columns into blocks that each repeat the labels.

    A `tight` header is no wider than the cells below it, if its words allow that.
    """
    limit, columns = room / (table.left + table.together) - GAP, []
    for i, (header, *texts) in enumerate(zip(table.header, *table.rows, strict=True)):
        width = labels if i < table.left else values
        cells = [wrap(text, width, limit) for text in texts]
        columns.append([wrap(header, span([[[""], *cells]]) if tight else width, limit), *cells])
    dealt = [columns[: table.left + table.together]]
    for i in range(table.left + table.together, len(columns), table.together):
        if span(dealt[-1] + (group := columns[i : i + table.together])) > room:
            dealt.append(columns[: table.left])
        dealt[-1] += group
    return dealt


def tabular(block: list[Column], left: int) -> str:
    header, *rows = (
        "\n".join(" & ".join(map(escape, line)) + r" \\" for line in zip_longest(*row, fillvalue=""))
        for row in zip(*block, strict=True)
    )
    if any(len(cell) > 1 for column in block for cell in column[1:]):  # wrapped rows would run together
        rows[:-1] = [row + r"\addlinespace[1pt]" for row in rows[:-1]]
    begin = rf"\noindent\begin{{tabular}}{{@{{}}{'l' * left}{'r' * (len(block) - left)}@{{}}}}"
    return "\n".join([begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"])


def fitted(table: Table, inches: float) -> str:
    """Booktabs tabulars for the reader's own float: of the layouts that fit, the shortest."""
    room, widths = inches * 72.27 / POINTS, (99, 24, 18, 14, 12, 10, 8, 7, 6, 5, 4, 0)
    layouts = [blocks(table, room, *choice) for choice in product(widths, widths, (False, True))]
    best = min(layouts, key=lambda one: (max(room, *map(span, one)), sum(height(block) + 2 for block in one)))
    comments = [table.title, *table.notes, f"Laid out for a width of {inches:.3g} inches."]
    spare = min((room - span(block)) / max(1, len(block) - 1) for block in best)
    gap = min(GAP + max(0, spare), WIDE_GAP)
    size = rf"\fontsize{{{POINTS}}}{{{POINTS + 1}}}\selectfont\tabcolsep={int(5 * gap * POINTS) / 10}pt"
    body = "\\par\\medskip\n".join(tabular(block, table.left) for block in best)
    return "".join(f"% {escape(line)}\n" for line in comments) + f"\\begingroup{size}\n{body}\\endgroup%\n"


PREAMBLE = r"""% Generated by python -m figures. \rvresult{key} prints the value of each key below.
% So does \rv{key}, unless the document gives \rv another meaning.
\providecommand{\rvresult}[1]{\ifcsname rv:#1\endcsname\csname rv:#1\endcsname
  \else\errmessage{No result is named #1}\fi}
\AtBeginDocument{\ifdefined\rv\else\let\rv\rvresult\fi}
\AtEndDocument{\ifx\rv\rvresult\else\PackageWarningNoLine{refvarnorm}{%
  \string\rv\space has another meaning here. Use \string\rvresult}\fi}
"""


def macros(values: dict[str, str]) -> str:
    """An unknown key is an error, never a blank."""
    lines = [rf"\expandafter\def\csname rv:{key}\endcsname{{{escape(values[key])}}}" for key in values]
    return PREAMBLE + "\n".join(lines) + "\n"
