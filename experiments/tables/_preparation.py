"""From the flags to the tables, and to the protocol that fits them."""

from dataclasses import fields, replace
from importlib.util import find_spec
from pathlib import Path

from ..studies import Json
from ._data import Table, public
from ._protocol import TABLE_ARMS, Described, Protocol

INSTALL = "pip install '.[tables]'"


def prepared(p: Protocol, given: frozenset[str]) -> tuple[Protocol, dict[str, Table]]:
    """The tables, and the protocol fitted to them. Flags that the user has `given` stay as they are."""
    if not (find_spec("sklearn") and find_spec("pandas")):
        raise ValueError(f"this needs scikit-learn and pandas: in the refvarnorm folder, run {INSTALL}")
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
