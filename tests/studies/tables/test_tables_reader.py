"""A user's file gives the clean file's table, or a message that names the cause."""

import gzip
import re
import unicodedata

import numpy as np
import pytest

pytest.importorskip("pandas")

from experiments.tables._columns import Options, load

HEADER = ["area", "city", "age", "garden", "price"]
CITIES = ["Köln", "None", "New York"]
ROWS = [
    [f"{30 + i * 7 % 23}.5", CITIES[i % 3], str(i * i % 11 - 3), ["no", "yes"][i % 2], f"{1000 + 317 * i}.25"]
    for i in range(24)
]
X = [[30.5 + i * 7 % 23, i % 3 == 0, i % 3 == 2, i % 3 == 1, i * i % 11 - 3, i % 2] for i in range(24)]
Y = [1000.25 + 317 * i for i in range(24)]


def text(rows=ROWS, header=HEADER, separator=","):
    return "".join(separator.join(row) + "\n" for row in [header, *rows] if row is not None)


def edited(column, change, only=None):
    return [
        [change(cell) if j == column and only in (None, i) else cell for j, cell in enumerate(row)]
        for i, row in enumerate(ROWS)
    ]


def added(name, cell):
    return text([[cell(i), *row] for i, row in enumerate(ROWS)], [name, *HEADER])


@pytest.fixture
def read(tmp_path):
    def read(content, target="price", **options):
        (tmp_path / "my.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return load(tmp_path / "my.csv", Options(target, **options))

    return read


CLEAN, THOUSANDS = text(), edited(4, lambda cell: f"{float(cell):,}")
SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": text(separator=";").replace(".", ","),
    "tabs": text(separator="\t"),
    "bars": text(separator="|"),
    "spaces after commas": text(separator=", "),
    "quoted decimal commas": text([[f'"{cell}"'.replace(".", ",") for cell in row] for row in ROWS]),
    "thousands": text(THOUSANDS, separator=";"),
    "German thousands": text(THOUSANDS, separator=";").translate(str.maketrans(".,", ",.")),
    "spaced thousands": text(THOUSANDS, separator=";").replace(",", "\u202f"),
    "currency": text(edited(4, lambda cell: "$" + cell)),
    "typographic minus": CLEAN.replace("-", "−"),
    "title": "Houses sold, 2024\n\n" + CLEAN,
    "padded title": "Houses,,,,\n,,,,\n" + CLEAN,
    "title that names the target": "price\n" + CLEAN,
    "Excel's hint": "sep=;\n" + text(separator=";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "repeated header": text([*ROWS[:9], HEADER, *ROWS[9:]]),
    "capitals": CLEAN.replace("price", "Price "),
    "BOM and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": CLEAN.replace("\n", "\r"),
    "cp1252": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.encode("utf-16"),
    "one decomposed accent": CLEAN.replace("ö", unicodedata.normalize("NFD", "ö"), 1),
    "gzip": gzip.compress(CLEAN.encode()),
    "pandas's index": added("", str),
    "R's row names": text([[str(i), *row] for i, row in enumerate(ROWS)]),
    "an identifier": added("customer_id", lambda i: f"C{i}"),
    "an identifier as floats": added("ID", lambda i: f"{3 * i}.0"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_the_same_table(read, content):
    table, _ = read(content)
    assert table.columns == ("area", "city=Köln", "city=New York", "city=None", "age", "garden=yes")
    assert table.sources == ("area", "city", "city", "city", "age", "garden")
    assert (table.x.tolist(), table.y.tolist(), table.classes) == (X, Y, ())


REFUSED = [
    (CLEAN, {"target": "cost"}, "'cost' names no column; the columns are 'area', 'city', 'age', "),
    (CLEAN, {"target": ""}, "--target is needed; the columns are 'area'"),
    (CLEAN, {"ignore": ("town",)}, "--ignore 'town' names no column"),
    (CLEAN, {"ignore": ("price",)}, "--ignore names the target"),
    (CLEAN, {"ignore": tuple(HEADER[:4])}, "nothing to predict it from"),
    (CLEAN, {"target": "city", "task": "regression"}, "needs numbers, but column 'city' has 'Köln' in row 2"),
    (CLEAN, {"task": "classification"}, "24 values in 24 rows"),
    (text([row[::2] for row in ROWS], None), {}, "no header row"),
    (text(edited(0, lambda _: "tbd", 5)), {}, "column 'area' has 'tbd' in row 7, among numbers"),
    (text(edited(0, lambda _: "inf", 5)), {}, "'inf' in row 7"),
    (text(edited(0, lambda _: "1_0", 5)), {}, "'1_0' in row 7"),
    (text(edited(0, lambda _: "1e300", 5)), {}, "'1e300' in row 7, which is too large"),
    (text(edited(0, lambda _: '"3,5"', 5)), {}, "'3,5' in row 7"),
    (text(edited(0, lambda _: "5%", 5)), {}, "'5%' in row 7, unlike '30.5'"),
    (text(edited(0, lambda _: "", 5)), {}, "missing: 1 in 'area' (first in row 7)"),
    (text(edited(4, lambda _: "n/a", 0)), {}, "missing: 1 in 'price' (first in row 2)"),
    (text(edited(1, lambda _: "", 5)), {}, "missing: 1 in 'city'"),
    (text(edited(2, lambda _: "NA")), {"missing": "fill"}, "every cell of 'age' is missing"),
    (text(edited(1, lambda _: "Paris, TX", 5)), {}, "row 7, which starts '42.5', has the wrong number"),
    (text(ROWS * 10) + "1,a,b,2,no,3\n", {}, "line 242"),
    (CLEAN + "1,Köln,2\n", {"missing": "fill"}, "row 26"),
    (CLEAN + "99,Total,9,,9\n", {"missing": "fill"}, "totals"),
    (text(edited(4, lambda _: "7")), {}, "one value in every row"),
    (added("sold", lambda i: f"2024-01-{i % 2 + 1:02}"), {}, "'2024-01-01' in row 2, a date"),
    (added("owner", lambda i: f"name {i}"), {}, "'owner' is text with 24 values"),
    (added("age", str), {}, "more than one column is named 'age'"),
    (added("garden=yes", lambda i: str(i % 5)), {}, "a second column named 'garden=yes'"),
    (text(ROWS[:19]), {}, "19 usable rows"),
    (text([]), {}, "no rows under its header"),
    ("", {}, "not a table"),
    (b"PK\3\4\0\0", {}, "save the table as CSV"),
]  # fmt: skip


@pytest.mark.parametrize(("content", "options", "message"), REFUSED, ids=[one[2] for one in REFUSED])
def test_the_message_names_the_cause(read, content, options, message):
    with pytest.raises(ValueError, match=r"my\.csv: .*" + re.escape(message)):
        read(content, **options)


def test_a_number_in_doubt_is_settled_by_another_column_or_a_flag(read):
    def content(other):
        return text([[other, f"1,{200 + i}", str(i % 7)] for i in range(20)], ["a", "b", "price"], ";")

    with pytest.raises(ValueError, match=r"'1,200' in row 2, .* --decimal point or --decimal comma"):
        read(content("5"))
    found = [read(content("5"), decimal="point"), read(content("5"), decimal="comma")]
    found += [read(content("0.5")), read(content("0,5"))]
    assert [table.x[0, 1] for table, _ in found] == [1200, 1.2, 1200, 1.2]


def test_missing_cells_go_or_are_filled_only_on_request_and_it_is_said(read):
    rows = edited(0, lambda _: "NA", 1)
    rows[2][1] = rows[23][4] = ""
    table, account = read(text(rows), missing="drop")
    assert table.y.tolist() == [Y[0], *Y[3:23]] and "3 of 24 rows" in account

    table, account = read(text(rows), missing="fill")
    columns, median = (
        dict(zip(table.columns, table.x.T, strict=True)),
        np.median(np.delete(X, [1, 23], 0)[:, 0]),
    )
    assert table.y.tolist() == Y[:23] and columns["area"][1] == median
    assert [np.flatnonzero(columns[f"{name} is missing"]).tolist() for name in ("area", "city")] == [[1], [2]]
    assert (
        "1 of 24 rows, which lack the target" in account
        and f"1 filled with the median, {median:g}" in account
    )


def test_the_task_follows_the_target_unless_a_flag_says_otherwise(read):
    table, account = read(CLEAN, "city")
    assert table.classes == ("Köln", "New York", "None") and table.y[:3].tolist() == [0, 2, 1]
    assert "'None' is not taken as missing" in account and "seldom or never tested" in account
    table, account = read(CLEAN, "age")
    assert not table.classes and "--task classification" in account
    assert read(CLEAN, "age", task="classification")[0].classes == ("-3", "-2", "0", "1", "2", "6")
    binary = added("sold", lambda i: str(i % 2))
    assert (
        read(binary, "sold")[0].classes == ("0", "1")
        and not read(binary, "sold", task="regression")[0].classes
    )


def test_what_is_left_out_or_doubtful_is_said(read):
    assert "what stands above the header, which is row 3" in read(SAME["title"])[1]
    assert "'customer_id', which identifies the rows" in read(SAME["an identifier"])[1]
    assert "'YES', 'yes' are kept apart" in read(text(edited(3, str.upper, 1)))[1]
    table, account = read(added("year", lambda i: str(1990 + i)))
    assert table.columns[0] == "year" and "it counts the rows" in account
    for name, cell in [("paid", str), ("id", lambda i: str(i % 3)), ("body mass id", lambda i: f"{i}.5")]:
        assert read(added(name, cell))[0].columns[0] == name


def test_text_and_ignore(read):
    table, _ = read(added("zip", lambda i: f"0{i % 3}"), text=("ZIP",), ignore=("city", "age"))
    assert table.columns == ("zip=00", "zip=01", "zip=02", "area", "garden=yes")


def test_valid_utf8_is_never_taken_for_another_encoding(read):
    assert "city=肛汞壶故" in read(CLEAN.replace("Köln", "肛汞壶故"))[0].columns
