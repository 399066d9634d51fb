"""The table experiment: its splits, its tuning, its intervals and its command."""

import csv
import math
from dataclasses import replace

import numpy as np
import pytest
from support import ROOT, python

import refvarnorm as rv
from experiments import tables
from experiments.arms import ARMS
from experiments.studies import read_study
from experiments.tables import PAPER, Case, Described, Method
from experiments.tables._data import PUBLIC, Table, public, widened
from experiments.tables._networks import Trainer
from experiments.tables._search import half_decades, search
from experiments.tables._splitting import Split, order
from figures.tables._results import PATH, Results
from refvarnorm._cli import main


def synthetic(classes=(), n=300):
    """Only the first two of eight columns matter."""
    x = np.random.default_rng(0).normal(size=(n, 8))
    y, names = np.abs(x[:, 0]) + x[:, 1], tuple("abcdefgh")
    return Table(x * 50 + 7, (y > 0.7).astype(int) if classes else 100 * y + 5, names, names, "y", classes)


def test_the_public_tables_and_their_standard_splits():
    assert [public(name).x.shape for name in PUBLIC] == [(1030, 8), (768, 8), (308, 6), (1599, 11), (9568, 4)]
    table = public("concrete")
    assert (table.columns[0], table.target, table.y[0]) == ("cement", "strength", 79.99)
    assert order(table, 0)[927:930].tolist() == [87, 751, 655]
    assert order(table, 19)[927:930].tolist() == [212, 908, 49]
    split = Split.of(table, 0)
    assert [len(rows.y) for rows in (split.train, split.inner, split.held_out, split.test)] == [
        927,
        742,
        185,
        103,
    ]
    assert np.array_equal(np.vstack([split.inner.x, split.held_out.x]), split.train.x)
    train, test = np.split(table.y[order(table, 0)], [927])
    assert split.error(np.zeros(103), split.test) == pytest.approx(
        np.sqrt(np.mean((test - train.mean()) ** 2))
    )


def test_test_rows_do_not_reach_the_training_rows():
    table = synthetic()
    x, y, test = table.x.copy(), table.y.copy(), order(table, 3)[270:]
    x[test], y[test] = 1e4, -1e4
    one, other = Split.of(table, 3), Split.of(replace(table, x=x, y=y), 3)
    assert np.array_equal(one.train.x, other.train.x) and np.array_equal(one.train.y, other.train.y)
    assert table.digest != replace(table, x=x).digest != replace(table, y=y).digest != table.digest


def test_a_class_of_one_row_always_trains():
    table = synthetic(("a", "b", "c"))
    table.y[-1] = 2
    assert all(2 in Split.of(table, split).inner.y for split in range(30))


@pytest.mark.parametrize(
    ("kind", "correlation"), [("gaussian", 0), ("shuffled", 0), ("correlated", 0.5**0.5)]
)
def test_irrelevant_columns(kind, correlation):
    table = public("power")
    x = widened(table, kind, 6, 0).x
    assert x.shape == (9568, 10) and np.array_equal(x[:, :4], table.x)
    assert np.corrcoef(x[:, 1], x[:, 9])[0, 1] == pytest.approx(correlation, abs=0.04)
    assert np.array_equal(np.sort(x[:, 1]), np.sort(x[:, 9])) == (kind == "shuffled")
    assert not np.array_equal(x, widened(table, kind, 6, 1).x)


@pytest.mark.parametrize("size", [1, 2, 4, 11])
def test_the_search_finds_every_single_minimum(size):
    grid = half_decades(3e-6)[:size]
    assert grid[:3] == (3e-6, 1e-5, 3e-5)[:size]
    for best in grid:
        assert search(grid, lambda one, best=best: abs(math.log(one / best))) == best
    assert search(grid, lambda _: 1) == grid[0]


def test_the_search_finds_a_narrow_minimum_just_short_of_collapse():
    errors = [5, 5, 4, 5, 5, 5, 5, 5, 5, 3, 9]
    assert search(range(11), errors.__getitem__) == 9


def trainer(arm, table=None, **changes):
    return replace(Trainer(Split.of(table or synthetic(), 0), ARMS[arm], 16, 400, 32, 2e-2), **changes)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [(), ("no", "yes")])
def test_reweighting_drops_the_irrelevant_columns(classes):
    path, grid = trainer("path", synthetic(classes)), (1e-3, 1e-2)
    plain = path.run(grid, 1, 0)
    again = path.run(grid, 3, 1e-2)
    assert all(plain["importances"]) and (plain["round"], plain["status"]) == (1, "ok")
    assert again["round"] > 1 and 0 in again["importances"][2:]
    assert sum(again["importances"][2:]) < sum(plain["importances"][2:]) / 2
    assert again["error"] < (0.2 if classes else 5) and again.get("wrong", 0) < 0.1
    assert plain["chosen"] == min(plain["curve"], key=lambda point: point[1])[0]
    assert again["pruned"][0] < again["pruned"][-1]


@pytest.mark.slow
def test_tuning_never_reads_the_test_rows_and_the_last_fit_reads_all_others():
    path = trainer("path")
    split, result = path.split, path.run((1e-3, 1e-2), 2, 1e-2)
    other = replace(path, split=replace(split, test=split.inner)).run((1e-3, 1e-2), 2, 1e-2)
    assert all(other[name] == result[name] for name in ("curve", "chosen", "importances"))
    other = replace(path, split=replace(split, train=split.inner)).run((1e-3, 1e-2), 2, 1e-2)
    assert other["curve"] == result["curve"] and other["error"] != result["error"]


@pytest.mark.slow
def test_the_arms_differ_and_failures_are_named():
    assert len(
        {trainer(arm).run((1e-2 * (arm != "none"),), 1, 0)["error"] for arm in tables.TABLE_ARMS}
    ) == len(tables.TABLE_ARMS)
    assert trainer("lasso").run((10.0,), 3, 10.0)["status"] == "collapsed"
    assert trainer("none", lr=1e30).run((0.0,), 1, 0)["status"] == "diverged"


@pytest.mark.slow
@pytest.mark.parametrize("classes", [(), ("no", "yes")])
def test_the_peers_learn(classes):
    pytest.importorskip("sklearn")
    from experiments.tables import _peers as peers

    split = Split.of(synthetic(classes), 0)
    constant, linear, boosting = (
        peers.run(name, split, 0, 0, 0) for name in ("constant", "linear", "boosting")
    )
    assert boosting["error"] < linear["error"] < constant["error"]
    assert peers.mlp(split, 16, 300, 64)["error"] < linear["error"] and np.argmax(linear["importances"]) == 1


def test_a_runs_key_holds_the_data_and_only_the_settings_that_it_uses():
    p, case = replace(PAPER, tables=("t",), described=(Described("one", 8000, "y", [], []),)), Case("t")
    assert p.run(case, "path", 0).steps == 2 * p.steps
    assert p.run(case, "boosting", 0) == replace(p, steps=1, lr=1.0, width=1).run(case, "boosting", 0)
    assert p.run(case, "path", 0) != replace(p, grids={}).run(case, "path", 0)
    edited = replace(p, described=(Described("two", 8000, "y", [], []),))
    assert p.run(case, "boosting", 0) != edited.run(case, "boosting", 0)
    assert not p.split_count(Case("t", "shuffled", 50), Method("mlp"))


SMALL = [
    "--steps",
    "150",
    "--width",
    "8",
    "--jobs",
    "1",
    "--arms",
    "none",
    "path",
    "--path-lams",
    "1e-3",
    "1e-2",
]
NAMES = ["a_b 5% & #1", "$x^$", "=1+1"]


@pytest.mark.slow
@pytest.mark.parametrize("target", ["price $", "grade"])
def test_a_users_table_from_file_to_network(target, tmp_path, capsys):
    pd = pytest.importorskip("pandas")
    pytest.importorskip("sklearn")
    frame = pd.DataFrame(np.random.default_rng(0).normal(50, 9, (80, 3)).round(2), columns=NAMES)
    y = 1000 * frame["=1+1"]
    frame.assign(**{target: y if target != "grade" else np.where(y > 5e4, "high", "low")}).to_csv(
        tmp_path / "$my^$.csv"
    )
    out = tmp_path / "out"
    command = ["tables", "--data", str(tmp_path / "$my^$.csv"), "--target", target, "--out", str(out)]
    assert main([*command, *SMALL, "--splits", "3", "--peers", "constant"]) == 0
    printed = capsys.readouterr().out
    assert "80 rows" in printed and "The penalty " in printed and "The columns that matter: =1+1 (" in printed

    net = rv.load(out / "networks" / "estimator-seed0.npz")
    f = rv.forward(net, frame[NAMES[::-1]])
    assert (
        np.mean(f.argmax(axis=1) == (y <= 5e4)) > 0.95
        if target == "grade"
        else np.allclose(f[:, 0], y, rtol=0.02)
    )
    assert main(["inspect", str(out / "networks" / "estimator-seed0.npz")]) == 0
    assert "  =1+1: " in capsys.readouterr().out
    assert [row[0] for row in csv.reader((out / "columns.csv").read_text().splitlines())][1:] == [
        *NAMES[:2],
        "'=1+1",
    ]
    assert r"a\_b 5\% \& \#1" in (out / "figures" / "tables-columns.tex").read_text()
    assert all((out / "figures" / f"tables-{name}.pdf").exists() for name in ("strengths", "importances"))
    assert read_study(out).config["data"] == "$my^$.csv"


@pytest.mark.slow
def test_the_public_command_resumes_and_its_study_draws_without_the_extra(tmp_path, capsys):
    pytest.importorskip("sklearn")
    command = [
        "tables",
        *SMALL,
        "--tables",
        "yacht",
        "--irrelevant",
        "3",
        "--peers",
        "linear",
        "--out",
        str(tmp_path),
    ]
    assert main(command) == main([*command, "--splits", "2"]) == 0
    assert "16 runs: 8 trained now" in capsys.readouterr().out and len(list(tmp_path.glob("earlier/*"))) == 1
    runs = Results(read_study(tmp_path))
    firsts = {
        (s.case, s.split): s.strength for s, _ in read_study(tmp_path).runs(tables.Settings) if s.rounds > 1
    }
    assert (
        firsts == {(case, i): runs.runs[case, PATH][i]["chosen"] for case, i in firsts} and len(firsts) == 4
    )

    code = "import sys; sys.modules.update(sklearn=None, pandas=None); from refvarnorm._cli import main; "
    done = python("-c", f"{code}print(main(['figures', {str(tmp_path)!r}]), main(['tables']))", cwd=tmp_path)
    assert done.stdout.endswith("0 2\n") and "pip install '.[tables]'" in done.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "price"], "give --data FILE too"),
        (["--data", "absent.csv"], "absent.csv does not exist"),
        (["--data", str(ROOT / "experiments/data/yacht.csv")], "--target is needed; the columns are 'buoy"),
        (["--data", "my.csv", "--tables", "wine"], "not both"),
        (["--reweighted", "adamw"], "add it to --arms"),
    ],
)
def test_mistakes(flags, message, capsys, tmp_path):
    pytest.importorskip("sklearn")
    assert main(["tables", *flags, "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()
