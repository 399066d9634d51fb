"""A user's file gives the clean file's table, or a message that names the cause."""

import argparse
import gzip
import json
import re
import unicodedata

import numpy as np
import pytest

pytest.importorskip("pandas")
pytest.importorskip("sklearn")

from refvarnorm.estimators.reading import Options, add_arguments, read_table

HEADER = ["area", "city", "age", "garden", "price"]
CITIES = ["Köln", "None", "New York"]
ROWS = [
    [f"{30 + i * 7 % 23}.5", CITIES[i % 3], str(i * i % 11 - 3), ["no", "yes"][i % 2], f"{1000 + 317 * i}.25"]
    for i in range(24)
]
X = [[30.5 + i * 7 % 23, CITIES[i % 3], i * i % 11 - 3, ["no", "yes"][i % 2]] for i in range(24)]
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
        return read_table(tmp_path / "my.csv", Options(target, **options))

    return read


CLEAN = text()
THOUSANDS = edited(4, lambda cell: f"{float(cell):,}")
TOTALS = "985.0,,17,,111498.00\n"
AVERAGES = "41.0,,0.71,,4645.75\n"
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
    "a currency with letters": text(edited(4, lambda cell: "R$ " + cell)),
    "rupees": text(edited(4, lambda cell: "₹" + cell)),
    "one no-break space": CLEAN.replace("New York", "New\xa0York", 1),
    "typographic minus": CLEAN.replace("-", "−"),
    "title": "Houses sold, 2024\n\n" + CLEAN,
    "padded title": "Houses,,,,\n,,,,\n" + CLEAN,
    "title that names the target": "price\n" + CLEAN,
    "Excel's hint": "sep=;\n" + text(separator=";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators, but not in the header": text([[*row, ""] for row in ROWS]),
    "a trailing separator in the header": text(header=[*HEADER, ""]),
    "an empty first column": text([["", *row] for row in ROWS], ["", *HEADER]),
    "spaces": text([[f'"{cell}"' for cell in row] for row in ROWS], separator=" "),
    "labelled totals": CLEAN + "99,Total,9,,9\n",
    "totals": CLEAN + TOTALS,
    "averages": CLEAN + AVERAGES,
    "totals and averages": CLEAN + TOTALS + AVERAGES,
    "totals under any label": CLEAN + TOTALS.replace(",,", ",All houses,", 1),
    "the target's total alone": CLEAN + ",,,,111498\n",
    "totals labelled among identifiers": added("id", str) + "Suma," + TOTALS,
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
    table = read(content)
    assert list(table.frame) == HEADER[:4]
    assert table.frame.to_numpy().tolist() == X
    assert table.y.tolist() == Y
    assert table.classes == () and table.groups is None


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
    (text(edited(2, lambda _: "NA")), {"missing": "fill"}, "every cell of 'age' is missing"),
    (text(edited(1, lambda _: "Paris, TX", 5)), {}, "row 7, which starts '42.5', has the wrong number"),
    (text(ROWS * 10) + "1,a,b,2,no,3\n", {}, "row 242"),
    (CLEAN + "1,Köln,2\n", {"missing": "fill"}, "row 26"),
    (text(edited(4, lambda _: "7")), {}, "one value in every row"),
    (added("sold", lambda i: f"01/0{i % 2 + 1}/2024"), {}, "'01/01/2024' in row 2, a date"),
    (added("sold", lambda i: f"2024-02-{i + 7:02}"), {}, "'2024-02-30' in row 25, among dates"),
    (added("sold", lambda i: f"{i % 2 + 1} Jan 2024"), {}, "'1 Jan 2024' in row 2, a date"),
    (added("owner", lambda i: f"name {i}"), {}, "'owner' is text with 24 values"),
    (added("age", str), {}, "more than one column is named 'age'"),
    (text(ROWS[:19]), {}, "19 usable rows"),
    (text([]), {}, "no rows under its header"),
    ("", {}, "not a table"),
    (b"PK\3\4\0\0", {}, "save the table as CSV"),
    (text(ROWS, None), {}, "names no column; it seems to have no header row"),
    (text([[*row, row[2]] for row in ROWS], None), {"target": "-3"}, "name; it seems to have no header row"),
    (text(ROWS, None), {"target": "yes"}, "'yes' looks like a value"),
    (text(edited(1, lambda _: '"Bonn', 0)), {}, "row 2 has a quote that is not closed"),
    (text(edited(4, lambda _: '"5', 20)), {}, "row 22 has a quote"),
    (text(edited(1, lambda _: '"Bonn', 5) + ROWS * 300), {}, "row 7 has a quote"),
    (CLEAN + "1,234,Köln,2,no,\n", {}, "row 26, which starts '1', has the wrong number"),
    (text(edited(4, lambda cell: "CHF " + cell)), {}, "remove the unit or currency sign 'CHF'"),
    (CLEAN, {"encoding": "utf-9"}, "--encoding 'utf-9' is not known"),
    (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "not text in utf-8;"),
    (CLEAN.encode() + b"\x81", {}, "not text in utf-8 or cp1252; name its encoding with --encoding"),
    (CLEAN, {"groups": "price"}, "--groups names the target"),
    (text(edited(1, lambda _: "", 5)), {"groups": "city"}, "row 7, but --groups needs a group for every row"),
    (added("site", lambda _: "a"), {"groups": "site"}, "no rows can be held out"),
]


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
    assert [table.frame["b"][0] for table in found] == [1200, 1.2, 1200, 1.2]


def test_missing_cells_stay_missing_unless_their_rows_are_dropped(read):
    rows = edited(0, lambda _: "NA", 1)
    rows[2][1] = rows[23][4] = ""
    table = read(text(rows), missing="drop")
    assert table.y.tolist() == [Y[0], *Y[3:23]] and "3 of 24 rows" in table.account
    for missing in ("", "fill"):
        table = read(text(rows), missing=missing)
        assert table.y.tolist() == Y[:23]
        assert np.argwhere(table.frame.isna()).tolist() == [[1, 0], [2, 1]]
        assert "1 of 24 rows, which lack the target" in table.account
        assert "area: numbers from 30.5 to 52.5; 1 missing" in table.account


def test_the_task_follows_the_target_unless_a_flag_says_otherwise(read):
    table = read(CLEAN, "city")
    assert table.classes == ("Köln", "New York", "None") and table.y[:3].tolist() == CITIES
    assert "'None' is not taken as missing" in table.account and "seldom or never tested" in table.account
    table = read(CLEAN, "age")
    assert not table.classes and "--task classification" in table.account
    assert read(CLEAN, "age", task="classification").classes == ("-3", "-2", "0", "1", "2", "6")
    binary = added("sold", lambda i: str(i % 2))
    assert read(binary, "sold").classes == ("0", "1")
    assert read(binary, "sold", task="regression").classes == ()
    assert read(added("dose", lambda i: f"{i % 2}.5"), "dose").y[:2].tolist() == ["0.5", "1.5"]


def test_na_in_a_text_target_is_missing_unless_the_target_is_given_as_text(read):
    content = text(edited(3, lambda _: "NA", 0))
    table = read(content, "garden")
    assert table.classes == ("no", "yes") and len(table.y) == 23
    assert read(content, "garden", text=("garden",)).classes == ("NA", "no", "yes")


def test_what_is_left_out_or_doubtful_is_said(read):
    assert "what stands above the header, which is row 3" in read(SAME["title"]).account
    assert "'customer_id', which identifies the rows" in read(SAME["an identifier"]).account
    assert "row 26, which seems to hold totals or averages" in read(SAME["averages"]).account
    assert "read as cp1252" in read(SAME["cp1252"]).account
    assert "'YES', 'yes' are kept apart" in read(text(edited(3, str.upper, 1))).account
    table = read(added("year", lambda i: str(1990 + i)))
    assert table.frame.columns[0] == "year" and "it counts the rows" in table.account
    for name, cell in [("paid", str), ("id", lambda i: str(i % 3)), ("body mass id", lambda i: f"{i}.5")]:
        assert read(added(name, cell)).frame.columns[0] == name


def test_a_last_row_that_is_merely_typical_is_data(read):
    answers = [[str(1 + (i + j) % 5) for j in range(3)] for i in range(25)]
    assert len(read(text([*answers, ["3", "3", "3"]], ["a", "b", "price"])).y) == 26
    assert len(read(text(edited(1, lambda _: "Average"))).y) == 24


def test_every_column_at_fault_is_in_one_message_whose_flag_cures_them(read):
    rows = [[str(i), f"Mr {'ab' * i}", f"1/{i + 1}/2024", *row] for i, row in enumerate(ROWS)]
    rows[3][3] = "tbd"
    rows[4][5] = ""
    content = text(rows, ["PassengerId", "full name", "date", *HEADER])
    message = "'full name' is text .* a date .* 'tbd' in row 5.* --ignore 'full name' date area$"
    with pytest.raises(ValueError, match=message):
        read(content)
    assert list(read(content, ignore=("full name", "date", "area")).frame) == ["city", "age", "garden"]


def test_iso_dates_are_dates_unless_they_are_given_as_text(read):
    content = added("sold", lambda i: ["2024-01-31", "NA", "2024-02-01T01:00+02:00"][i % 3])
    table = read(content)
    dates = table.frame["sold"].to_numpy("datetime64[m]")[:3]
    assert dates.astype(str).tolist() == ["2024-01-31T00:00", "NaT", "2024-01-31T23:00"]
    assert "sold: dates from 2024-01-31 to 2024-01-31; 8 missing" in table.account
    assert read(content, text=("sold",)).frame["sold"].dtype == "category"


def test_numbers_in_order_may_be_headings(read):
    assert read(text(header=list("01234")), "4").y.tolist() == Y


def test_text_ignore_and_groups(read):
    table = read(added("zip", lambda i: f"0{i % 3}"), text=("ZIP",), ignore=("age",), groups="City")
    assert list(table.frame) == ["zip", "area", "garden"]
    assert table.frame["zip"][:3].tolist() == ["00", "01", "02"]
    assert table.groups.tolist() == [0, 1, 2] * 8


@pytest.mark.parametrize(
    ("city", "written", "given"),
    [("肛汞壶故", "utf-8", ""), ("Łódź", "cp1250", "cp1250"), ("東京", "shift_jis", "Shift-JIS")],
)
def test_encodings(read, city, written, given):
    table = read(CLEAN.replace("Köln", city).encode(written), encoding=given)
    assert table.frame["city"][0] == city and "cp1252" not in table.account


def test_a_line_may_be_longer_than_the_csv_module_lets_a_cell_be(read):
    names = [f"{'gene' * 400}{j}" for j in range(100)]
    table = read(text([[str(i + j) for j in range(101)] for i in range(20)], [*names, "price"]))
    assert table.frame.shape == (20, 100)


def test_a_quoted_cell_may_end_in_a_space_in_a_long_file(read):
    table = read(text(edited(1, lambda _: '"Köln "', 0) + ROWS * 300))
    assert len(table.y) == 24 * 301 and table.frame["city"][0] == "Köln"


def test_the_format_is_json(read):
    table = read(text(edited(0, lambda cell: cell + " %"), separator=";").replace(".", ","))
    stored = json.loads(json.dumps(table.csv_format))
    assert stored["separator"] == ";"
    assert stored["columns"]["area"] == {"kind": "number", "decimal": "comma", "unit": "%"}
    assert stored["columns"]["city"] == {"kind": "text", "values": sorted(CITIES)}


def test_the_flags_give_the_options():
    parser = argparse.ArgumentParser()
    add_arguments(parser)
    flags = ["--target", "y", "--ignore", "a", "b", "--ignore", "c", "--groups", "g"]
    assert Options.from_arguments(parser.parse_args(flags)) == Options("y", ignore=tuple("abc"), groups="g")
    with pytest.raises(ValueError, match="decimal is ','"):
        Options("y", decimal=",")
