"""From a file or a pipe to its lines of text, which are read as they are asked for."""

import codecs
import gzip
import io
import math
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

BLOCK = 2**20  # bytes that are decoded at once
LONGEST_LINE = 2**24  # characters

Say = Callable[[str], None]  # takes a notice for the user


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The file's bytes, decompressed if they are gzip. An error while it is open gets the file's name."""
    with open(path, "rb") as file:
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is a damaged gzip file ({error}); download or copy it again") from None


def detect_encoding(block: bytes, code_page: str) -> str:
    """The Unicode encoding in which the bytes are valid, or else the code page."""
    # The detector's letter statistics misjudge short files, so it is given a single byte to base them on.
    match = from_bytes(
        block,
        cp_isolation=["ascii", "utf_8", "utf_16", "utf_32", code_page],
        cp_exclusion=["ascii", "utf_8"] if b"\0" in block else None,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
    ).best()
    return match.encoding if match else code_page


def text_blocks(file: Any, say: Say, encoding: str, code_page: str, errors: str) -> Iterator[str]:
    """Unless an encoding is given, the first block that is more than ASCII decides it."""
    found = encoding or "ascii"
    decoder = codecs.getincrementaldecoder(found)(errors)
    while block := file.read(BLOCK):
        if found == "ascii" and not encoding:
            # The detector needs whole characters.
            while block[-1] > 127 and len(block) < BLOCK + 4000 and (more := file.read(4)):
                block += more
            found = detect_encoding(block, code_page or "cp1252")
            decoder = codecs.getincrementaldecoder(found)(errors)
        yield decoder.decode(block)
    yield decoder.decode(b"", final=True)
    if found == "cp1252" and not (encoding or code_page):
        say("The file is not UTF-8, so it was read as cp1252. If letters look wrong, give --encoding.")


def lines_of(
    file: Any, say: Say, encoding: str = "", code_page: str = "", errors: str = "strict"
) -> Iterator[str]:
    """The lines, with their own line ends. `code_page` takes the place of cp1252 among the candidates."""
    try:
        "".encode(encoding or "ascii")
    except (LookupError, UnicodeError):
        raise ValueError(f"--encoding {encoding!r} is not known; expected a name such as cp1250") from None
    unfinished = ""
    try:
        for block in text_blocks(file, say, encoding, code_page, errors):
            if "\0" in block:
                raise ValueError("it holds a NUL byte, as binary data does; save the table as CSV in UTF-8")
            # Files that were joined may have a byte-order mark, or DOS's end-of-file mark, anywhere.
            text = unfinished + block.replace("\ufeff", "").replace("\x1a", "")
            *lines, unfinished = io.StringIO(text, newline="").readlines() or [""]
            if len(unfinished) > LONGEST_LINE:
                raise ValueError(f"it has a line of over {LONGEST_LINE:,} characters, which is the limit")
            yield from lines
    except UnicodeError:
        raise ValueError(
            f"it is not text in {encoding or 'UTF-8, UTF-16 or ' + (code_page or 'cp1252')}; "
            "save the table as CSV in UTF-8, or name its encoding with --encoding"
        ) from None
    yield unfinished
