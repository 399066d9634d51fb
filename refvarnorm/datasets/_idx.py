"""Folders of IDX files, the format in which MNIST is published."""

import math
import re
import struct
from pathlib import Path

import numpy as np

from ..files import read_bytes

NAME = re.compile(
    r"(?P<split>train|t10k|test)[-_.](?P<kind>images|labels)[-_.]idx\d[-_.](ubyte|int)(\.gz)?$", re.IGNORECASE
)
FILE_NAMES = {
    "x_train": "train-images-idx3-ubyte",
    "y_train": "train-labels-idx1-ubyte",
    "x_test": "t10k-images-idx3-ubyte",
    "y_test": "t10k-labels-idx1-ubyte",
}
TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def refuse_placeholder(path: Path, content: bytes) -> None:
    """Name the cause if the file is what a failed download leaves in place of data."""
    start = content[:200].lstrip(b"\xef\xbb\xbf \t\r\n").lower()  # past a byte-order mark and white space
    if not content:
        raise ValueError(f"{path} is empty")
    if start.startswith((b"<!doctype", b"<html", b"<head", b"<?xml")):
        raise ValueError(f"{path} is an HTML or XML page, as a failed download leaves; fetch it again")
    if start.startswith(b"version https://git-lfs"):
        raise ValueError(f"{path} is a Git LFS pointer; run git lfs pull to fetch the data")


def read(path: Path) -> np.ndarray:
    """An IDX file holds two zero bytes, a type, a rank, that many big-endian sizes, and then the values."""
    content = read_bytes(path)
    refuse_placeholder(path, content)
    if len(content) < 4 or content[:2] != b"\0\0" or content[2] not in TYPES or not 1 <= content[3] <= 4:
        raise ValueError(f"{path} is not an IDX file: it starts with the bytes {content[:4].hex(' ')}")
    dtype = np.dtype(TYPES[content[2]])
    rank = content[3]
    header_size = 4 + 4 * rank
    if len(content) < header_size:
        raise ValueError(f"{path} is truncated inside its header")

    shape = struct.unpack(f">{rank}I", content[4:header_size])
    claimed = math.prod(shape) * dtype.itemsize
    held = len(content) - header_size
    if claimed != held or claimed == 0:
        raise ValueError(
            f"{path} is truncated or damaged: its header claims shape {shape}, which is {claimed:,} bytes, "
            f"and it holds {held:,}"
        )
    return np.frombuffer(content, dtype, offset=header_size).reshape(shape)


def find_files(folder: Path) -> list[tuple[Path, str]]:
    """The shallowest IDX files, up to two folders down. Each comes with its key in `FILE_NAMES`."""
    for pattern in ("*", "*/*", "*/*/*"):
        found = []
        for path in sorted(folder.glob(pattern)):
            match = NAME.search(path.name)
            if match and not path.name.startswith("."):
                letter = "x" if match["kind"].lower() == "images" else "y"
                split = "train" if match["split"].lower() == "train" else "test"
                found.append((unwrapped(path), f"{letter}_{split}"))
        if found:
            return found
    raise ValueError(
        f"{folder} holds no IDX files with names like train-images-idx3-ubyte; "
        "for a CSV or .npz, give the file itself"
    )


def unwrapped(path: Path) -> Path:
    """Some programs unzip each file into a folder of the same name."""
    if path.is_dir():
        for inner in sorted(path.iterdir()):
            if NAME.search(inner.name):
                return inner
    return path


def read_part(path: Path, are_labels: bool) -> np.ndarray:
    """The images or the labels of one set."""
    if not path.is_file():
        raise ValueError(f"{path} is not a file")
    array = read(path)
    # QMNIST has a row for each image: its class, and then who wrote it. One-hot rows have no value above 1.
    if are_labels and array.ndim == 2 and array.dtype == ">i4" and array.max() > 1:
        array = array[:, 0]
    if (array.ndim == 1) != are_labels:
        kind = "labels" if are_labels else "images"
        raise ValueError(f"{path} has shape {array.shape}, which is not that of {kind}")
    return array


def read_folder(folder: Path) -> dict[str, np.ndarray]:
    """x_train, y_train and any x_test and y_test. Two copies of one, raw and gzipped say, must agree."""
    arrays: dict[str, np.ndarray] = {}
    origins: dict[str, Path] = {}
    for path, key in find_files(folder):
        array = read_part(path, are_labels=key.startswith("y"))
        if key not in arrays:
            arrays[key] = array
            origins[key] = path
        elif not np.array_equal(arrays[key], array, equal_nan=True):
            raise ValueError(f"{origins[key]} and {path} differ; expected one data set in {folder}")

    has_test_set = "x_test" in arrays or "y_test" in arrays
    for key in FILE_NAMES if has_test_set else ("x_train", "y_train"):
        if key not in arrays:
            raise ValueError(f"{folder} has no {FILE_NAMES[key]} file")
    return arrays
