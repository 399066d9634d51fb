"""The cases as files, and a port's answers read back from files. docs/cross-check.md gives the format."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..evaluation import checked_problem
from ..files import atomic, read_bytes, read_npz, write_npz
from ..network import Network
from ..settings import AdamW, Objective
from ._cases import Case, cases, expected
from ._compare import GROUPS, TOLERANCES, Broken, flatten
from ._report import Report, judge

FORMAT_VERSION = 1
INDEX = "index.json"


def write(folder: Path) -> int:
    """Write every case as JSON and as .npz, and return their number. Answers in the folder are kept."""
    if folder.is_file():
        raise ValueError(f"{folder} is a file; expected a folder")
    if (folder / INDEX).exists():
        read_index(folder)  # this refuses another program's index, or a newer one, so neither is replaced
    (folder / "answers").mkdir(parents=True, exist_ok=True)
    for case in cases():
        tree = {"format_version": FORMAT_VERSION} | asdict(case) | {"expected": expected(case)}
        write_json(folder / f"{case.name}.json", tree)
        write_npz(folder / f"{case.name}.npz", flatten(tree))
    names = [case.name for case in cases()]
    write_json(folder / INDEX, {"format_version": FORMAT_VERSION, "tolerances": TOLERANCES, "cases": names})
    return len(names)


def write_json(path: Path, tree: dict[str, Any]) -> None:
    with atomic(path) as file:
        file.write(json.dumps(tree, default=np.ndarray.tolist).encode() + b"\n")


def read_json(path: Path) -> Any:
    content = read_bytes(path)
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None


def read_versioned(path: Path) -> dict[str, Any]:
    """The content of a file that `write` made, without its format version."""
    tree = read_json(path)
    version = tree.pop("format_version", None) if isinstance(tree, dict) else None
    if version != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version!r}; expected test vectors of version {FORMAT_VERSION}"
        )
    return tree


def read_index(folder: Path) -> list[str]:
    """The names of the cases in a folder."""
    if not (folder / INDEX).is_file():
        raise FileNotFoundError(
            f"{folder / INDEX} does not exist; expected a folder that refvarnorm vectors wrote"
        )
    names = read_versioned(folder / INDEX).get("cases")
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"{folder / INDEX} lists no cases; delete it and run refvarnorm vectors again")
    return names


def read_case(path: Path) -> Case:
    """Only the inputs are read. The ground truth answers afresh, so a file cannot vouch for itself."""
    tree = read_versioned(path)
    try:
        objective = Objective(**tree["objective"])
        optimizer = AdamW(**tree["optimizer"]) if tree["optimizer"] else None
        net = Network(tree["arrays"], tree["activation"])
        net, x, y = checked_problem(net, tree["x"], tree["y"], objective)
        return Case(path.stem, net.arrays, net.activation, x, y, objective, optimizer, tree["steps"])
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged ({error!r}); run refvarnorm vectors again") from None


def answer_files(answers: Path, names: list[str], index: Path) -> dict[str, Path]:
    """The file that answers each case. Hidden files, and those of other types, are passed over."""
    if not answers.is_dir():
        raise FileNotFoundError(f"{answers} is not a folder; expected one that holds the port's answers")
    files: dict[str, Path] = {}
    for path in sorted(answers.iterdir()):
        if path.name.startswith(".") or path.suffix.lower() not in (".json", ".npz"):
            continue
        if path.stem not in names:
            raise ValueError(f"{path} is named after no case in {index}")
        if path.stem in files:
            raise ValueError(f"{files[path.stem]} and {path} answer the same case; keep one")
        files[path.stem] = path
    return files


def read_answer(path: Path | None) -> object:
    if path is None:
        return None
    if path.suffix.lower() == ".npz":
        return read_npz(path)
    answer = read_json(path)
    if isinstance(answer, dict):
        for name, value in answer.items():
            if value is None and name not in GROUPS:
                raise Broken(f"{name} is null, which is how JSON writes a NaN; omit what you do not compute")
    return answer


def check(folder: Path, answers: Path, dtype: str | None) -> Report:
    """Judge the files in `answers` against the cases in `folder`."""
    names = read_index(folder)
    files = answer_files(answers, names, folder / INDEX)
    stored = [read_case(folder / f"{name}.json") for name in names]
    # A folder from an older release lacks the newer cases, and the report lists them as unchecked.
    newer = [case for case in cases() if case.name not in names]
    return judge(stored + newer, lambda case: read_answer(files.get(case.name)), dtype)
