"""Does a variation penalty help on a table? On five public ones, or on yours with --data and --target."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, Self

import refvarnorm as rv
from refvarnorm.network import MAX_UNITS

from .. import _options, protocols, studies
from .._folder import write_csv
from .._sweep import Sweep, save_networks, sweeping
from ..arms import ARMS
from ..protocols import flag, positive, whole
from ..studies import Json
from ._arms import DROPPED, KEEPS, Trainer, half_decades
from ._data import PUBLIC, TRAIN, Split, Table, public, widened

__all__ = ["DROPPED", "KEEPS", "TRAIN"]

TABLE_ARMS = ("none", "additive", "adamw", "l2", "lasso", "path")
PEERS = {
    "estimator": "the estimator",
    "boosting": "boosting",
    "mlp": "scikit-learn's MLP",
    "linear": "linear lasso",
    "constant": "a constant",
}
INSTALL = "pip install '.[tables]'"
ALL_ROWS = -1  # as a split: the fit that is kept, which has no test rows


class Case(NamedTuple):
    """A table with so many irrelevant columns of one kind."""

    table: str
    kind: str = ""
    added: int = 0


class Method(NamedTuple):
    name: str  # of an arm or a peer
    reweighted: bool = False

    @property
    def label(self) -> str:
        return PEERS.get(self.name) or ARMS[self.name].label + ", reweighted" * self.reweighted


ESTIMATOR = Method("estimator")


@dataclass(frozen=True, kw_only=True)
class Settings(studies.Settings):
    """A run tunes its own strength. `strength` is that of a reweighted run's first round, and else 0."""

    table: str
    data_digest: str
    rows: int
    kind: str = ""
    added: int = 0
    split: int
    grid: str = ""
    rounds: int = 1
    width: int = 0
    batch_size: int = 0
    lr: float = 0.0

    @property
    def case(self) -> Case:
        return Case(self.table, self.kind, self.added)

    @property
    def method(self) -> Method:
        return Method(self.arm, self.rounds > 1)

    @property
    def work(self) -> int:
        if self.arm in ARMS:
            return self.steps * (1 + len(self.grid.split()) * max(1, self.rounds - 1)) // 1000 + 1
        return 1 if self.arm in ("linear", "constant") else int(20 * self.rows**0.3)


@dataclass(frozen=True)
class Described:
    """What a study keeps of a table."""

    digest: str
    rows: int
    target: str
    columns: list[str]  # a text column's name stands once for each input that encodes it
    classes: list[str]


@dataclass(frozen=True, kw_only=True)
class Protocol(protocols.Protocol):
    data: str = flag(str, "FILE", "your own table, as CSV with a header row", "")
    target: str = flag(str, "COLUMN", "the column of --data to predict", "")
    task: str = flag(str, None, "default: by the target's type", "", choices=("regression", "classification"))
    ignore: tuple[str, ...] = flag(str, "COLUMN", "columns of --data to leave out", ())
    text: tuple[str, ...] = flag(str, "COLUMN", "columns of --data to read as categories", ())
    missing: str = flag(str, None, "drop rows with empty cells, or fill them", "", choices=("drop", "fill"))
    decimal: str = flag(str, None, "the decimal mark, where in doubt", "", choices=("point", "comma"))
    tables: tuple[str, ...] = flag(str, None, default=PUBLIC, choices=PUBLIC)
    arms: tuple[str, ...] = flag(str, None, default=TABLE_ARMS, choices=TABLE_ARMS)
    reweighted: tuple[str, ...] = flag(str, None, "arms to reweight too", choices=TABLE_ARMS[1:])
    peers: tuple[str, ...] = flag(str, None, choices=PEERS)
    splits: int = flag(whole(1, 1000), "N", "how many splits into training and test rows")
    irrelevant: int = flag(whole(0, 10_000), "N", "also run with so many columns of Gaussian noise added", 50)
    side_splits: int = flag(
        whole(0, 1000), "N", "splits for other kinds and numbers of irrelevant columns", 0
    )
    mlp_splits: int = flag(whole(1, 1000), "N", "splits for scikit-learn's MLP, which is slow", 3)
    rounds: int = flag(whole(2, 100), "N", "rounds of a reweighted arm", 3)
    width: int = flag(whole(1, MAX_UNITS), "N", "of the arms' two hidden layers", 64)
    steps: int = flag(
        whole(1), "N", "of each of the arms' fits, up to 1,000 rows; more on larger tables", 2000
    )
    batch_size: int = flag(whole(1), "N", default=64)
    lr: float = flag(positive, "X", "the peak learning rate", 1e-2)
    counts: tuple[int, ...] = (10, 200)  # the other numbers of irrelevant columns, on the first table
    described: tuple[Described, ...] = ()  # follows from the data

    @classmethod
    def load(cls, stored: Json) -> Self:
        return super().load(stored | {"described": [Described(**one) for one in stored["described"]]})

    def about(self, table: str) -> Described:
        return self.described[self.tables.index(table)]

    @property
    def cases(self) -> list[Case]:
        clean = [Case(table) for table in self.tables]
        return clean + [Case(table, "gaussian", self.irrelevant) for table in self.tables if self.irrelevant]

    @property
    def side_cases(self) -> list[Case]:
        if not (self.side_splits and self.irrelevant):
            return []
        first, cases = self.tables[0], [Case(table, "shuffled", self.irrelevant) for table in self.tables]
        counted = [Case(first, "gaussian", count) for count in self.counts if count != self.irrelevant]
        return [*cases, Case(first, "correlated", self.irrelevant), *counted]

    @property
    def methods(self) -> list[Method]:
        again = [Method(arm, True) for arm in self.arms if arm in self.reweighted]
        return [*map(Method, self.arms), *again, *map(Method, self.peers)]

    def kept(self, table: str) -> Settings:
        return self.run(Case(table), ESTIMATOR.name, ALL_ROWS)

    def split_count(self, case: Case, method: Method) -> int:
        if case in self.cases:
            return min(self.splits, self.mlp_splits) if method.name == "mlp" else self.splits
        return self.side_splits * (method.name in (*self.reweighted, "estimator", "boosting"))

    def run(self, case: Case, name: str, split: int) -> Settings:
        about = self.about(case.table)
        run = Settings(
            arm=name, strength=0.0, steps=0, table=case.table, data_digest=about.digest, rows=about.rows,
            kind=case.kind, added=case.added, split=split,
        )  # fmt: skip
        if name in ARMS or name == "mlp":
            steps = round(self.steps * max(1, about.rows / 1000) ** (1 / 3))
            run = replace(run, steps=steps, width=self.width, batch_size=self.batch_size)
        if name in ARMS:
            run = replace(run, lr=self.lr, grid=" ".join(map(repr, self.strengths(name))))
        return run


GRIDS = {"additive": 3e-5, "adamw": 3e-4, "l2": 1e-5, "lasso": 3e-6, "path": 3e-6}
PAPER = Protocol(
    preset="paper", grids={ARMS[arm].grid: half_decades(first) for arm, first in GRIDS.items()},
    reweighted=("l2", "lasso", "path"), peers=("estimator", "boosting", "mlp", "linear"),
    splits=20, side_splits=5,
)  # fmt: skip
QUICK = replace(
    PAPER, preset="quick", arms=("none", "additive", "l2", "path"), reweighted=("l2", "path"),
    peers=("estimator", "boosting"), splits=1, side_splits=0,
)  # fmt: skip


def run(s: Settings, tables: Mapping[str, Table]) -> Json:
    from . import _peers as peers

    table = tables[s.table]
    if s.split == ALL_ROWS:
        return peers.fitted_estimator(table, bool(table.classes), 0)[1]
    split, start = Split.of(widened(table, s.kind, s.added, s.split), s.split), time.process_time()
    if s.arm in ARMS:
        trainer = Trainer(split, ARMS[s.arm], s.width, s.steps, s.batch_size, s.lr)
        result = trainer.run([float(strength) for strength in s.grid.split()], s.rounds, s.strength)
    elif s.arm == "mlp":
        result = peers.mlp(split, s.width, s.steps, s.batch_size)
    else:
        result = peers.UNSHAPED[s.arm](split)
    result["seconds"] = round(time.process_time() - start, 3)
    return result if s.arm in ARMS else result | {"scikit-learn": version("scikit-learn")}


def network(s: Settings, tables: Mapping[str, Table]) -> rv.Network:
    from ._peers import fitted_estimator

    table = tables[s.table]
    net = fitted_estimator(table, bool(table.classes), 0)[0].network_
    return rv.Network(net.arrays, net.activation, table.columns)


def compare(sweep: Sweep, p: Protocol, cases: list[Case]) -> None:
    plain = [
        p.run(case, method.name, split)
        for case in cases
        for method in p.methods
        for split in range(p.split_count(case, method) * (not method.reweighted))
    ]
    later = sum(replace(one, rounds=p.rounds).work for one in plain if one.arm in p.reweighted)
    first = [one for one in sweep.run(plain, later) if one.settings.arm in p.reweighted]
    sweep.run([replace(settings, rounds=p.rounds, strength=result["chosen"]) for settings, result in first])


def prepared(p: Protocol, given: frozenset[str]) -> tuple[Protocol, dict[str, Table]]:
    """The tables, and the protocol fitted to them. Flags that the user has `given` stay as they are."""
    from ._columns import Options, load

    options = {one.name: getattr(p, one.name) for one in fields(Options)}
    if unrun := [arm for arm in p.reweighted if "reweighted" in given and arm not in p.arms]:
        raise ValueError(f"--reweighted {unrun[0]} needs that arm; add it to --arms")
    if "data" not in given:
        if idle := sorted(given & options.keys()):
            raise ValueError(f"--{idle[0]} describes a file of yours; give --data FILE too")
        tables = {name: public(name) for name in p.tables}
    elif "tables" in given:
        raise ValueError("--tables picks among the public tables; give it or --data, not both")
    else:
        table, account = load(p.data, Options(**options))
        print(account, end="\n\n", flush=True)
        name, rows = Path(p.data).name, len(table.y)
        own: Json = {"arms": TABLE_ARMS, "peers": (*p.peers, "constant"), "irrelevant": 0, "side_splits": 0}
        if p.preset == "quick":
            own["splits"] = 10 if rows < 5_000 else 5 if rows < 50_000 else 3
        own = {key: value for key, value in own.items() if key not in given}
        p, tables = replace(p, data=name, tables=(name,), **own), {name: table}
    described = (Described(t.digest, len(t.y), t.target, [*t.sources], [*t.classes]) for t in tables.values())
    return replace(p, described=tuple(described)), tables


def main(argv: list[str] | None = None) -> None:
    from figures.output import publish

    protocol, command = _options.parse("tables", __doc__, [QUICK, PAPER], argv)
    if not (find_spec("sklearn") and find_spec("pandas")):
        raise ValueError(f"this needs scikit-learn and pandas: in the refvarnorm folder, run {INSTALL}")
    p, tables = prepared(protocol, command.given)
    folder = command.out or Path(
        "results", f"{Path(p.data).stem + '-table' if p.data else 'tables'}-{p.preset}"
    )
    with sweeping("tables", p, command, folder, run, tables) as sweep:
        compare(sweep, p, p.cases)
        compare(sweep, p, p.side_cases)
        kept = sweep.run([p.kept(p.data)] if p.data else [])
    (folder / "columns.csv").unlink(missing_ok=True)
    for _, result in kept:
        shares = zip(tables[p.data].columns, result["importances"], strict=True)
        write_csv(folder / "columns.csv", [{"column": name, "importance": share} for name, share in shares])
    if p.data or command.save_networks:
        names = {p.kept(name): f"{'estimator' if p.data else name}-seed0" for name in p.tables}
        save_networks(names, command, folder, network, tables)
    publish(sweep.study, folder)
