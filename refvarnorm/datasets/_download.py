"""Fetching MNIST and Fashion-MNIST into a cache that holds only verified files."""

import errno
import hashlib
import os
import tempfile
from pathlib import Path

from ..files import read_bytes

MIRRORS = {
    "mnist": [
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
    ],
    "fashion-mnist": [
        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    ],
}
# These are checksums of the decompressed bytes, because honest copies differ in how they were gzipped.
MD5 = {
    "mnist": {
        "train-images-idx3-ubyte.gz": "6bbc9ace898e44ae57da46a324031adb",
        "train-labels-idx1-ubyte.gz": "a25bea736e30d166cdddb491f175f624",
        "t10k-images-idx3-ubyte.gz": "2646ac647ad5339dbf082846283269ea",
        "t10k-labels-idx1-ubyte.gz": "27ae3e4e09519cfbb04c329615203637",
    },
    "fashion-mnist": {
        "train-images-idx3-ubyte.gz": "f4a8712d7a061bf5bd6d2ca38dc4d50a",
        "train-labels-idx1-ubyte.gz": "9018921c3c673c538a1fc5bad174d6f9",
        "t10k-images-idx3-ubyte.gz": "8181f5470baa50b63fa0f6fddb340f0a",
        "t10k-labels-idx1-ubyte.gz": "15d484375f8d13e6eb1aabb0c3f46965",
    },
}
TIMEOUT = 15  # seconds of silence, after which a mirror is given up
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # no other mirror would help


def intact(path: Path, md5: str) -> bool:
    """Whether the file exists and has this checksum."""
    try:
        return hashlib.md5(read_bytes(path), usedforsecurity=False).hexdigest() == md5
    except (FileNotFoundError, ValueError):
        return False


def fetch(name: str) -> Path:
    """The folder that holds this data set's four files, after downloading any that are missing or damaged."""
    import pooch  # it is slow to import, and only downloads need it

    cache = os.environ.get("REFVARNORM_DATA") or pooch.os_cache("refvarnorm")
    folder = Path(cache).expanduser() / name
    for file, md5 in MD5[name].items():
        if not intact(folder / file, md5):
            folder.mkdir(parents=True, exist_ok=True)
            download(MIRRORS[name], folder / file, md5)
    return folder


def download(mirrors: list[str], path: Path, md5: str) -> None:
    """Try each mirror in turn. Nothing is written to `path` until a copy has the right checksum."""
    import pooch

    downloader = pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT)
    failures = []
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
        partial = Path(scratch, path.name)
        for mirror in mirrors:
            try:
                downloader(mirror + path.name, partial, None)
            except OSError as error:
                if error.errno in DISK_FULL:
                    message = (
                        f"cannot save {path.name} in {path.parent}: {os.strerror(error.errno)}; "
                        "make room, or set REFVARNORM_DATA to another folder"
                    )
                    raise OSError(error.errno, message) from None
                failures.append(f"{mirror} ({cause(error)})")
                continue
            if intact(partial, md5):
                os.replace(partial, path)
                return
            failures.append(f"{mirror} (wrong checksum)")
    raise ConnectionError(
        f"could not download {path.name} from {' or '.join(failures)}; give your own copy with "
        "--data PATH, or use the bundled sample with --data mnist-sample"
    )


def cause(error: OSError) -> str:
    """Why a request failed, in a few words."""
    response = getattr(error, "response", None)
    if response is not None:
        return f"HTTP {response.status_code}"
    return error.strerror or type(error).__name__
