"""What every command shares: a user's mistake gets one line on standard error, never a traceback."""

import argparse
import codecs
import io
import os
import sys
import unicodedata
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

from . import _interrupts

# How signs are spelled on a terminal that cannot show them.
SIGNS = {
    "−": "-",
    "–": "-",
    "≥": ">=",
    "≤": "<=",
    "∞": "inf",
    "×": "x",
    "÷": "/",
    "·": "*",
    "±": "+-",
    "²": "^2",
    "λ": "lambda",
    "…": "...",
    "→": "->",
}


def spell(error: Any) -> tuple[str, int]:
    """An encoder's error handler, which spells out a sign that the stream cannot hold.

    Parameters
    ----------
    error : UnicodeEncodeError

    Returns
    -------
    replacement : str
        The sign in ASCII, or else its Unicode name.
    position : int
        Where the encoder goes on.
    """
    sign = error.object[error.start]
    name = unicodedata.name(sign, f"U+{ord(sign):04X}").lower()
    return SIGNS.get(sign, f"<{name}>"), error.start + 1


codecs.register_error("refvarnorm.spell", spell)


def note(message: object) -> None:
    """Print the message on standard error, as one line that starts with "note:"."""
    print("note:", *str(message).splitlines(), file=sys.stderr)


class Parser(argparse.ArgumentParser):
    """An ArgumentParser that reports a mistake in one line, without the usage."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see {self.prog} --help)\n")


def guarded(command: Callable[[], int | None]) -> int:
    """Run a command so that a mistake, an interruption or a UserWarning is shown as one line.

    Parameters
    ----------
    command : callable
        Takes no arguments, and returns an exit status, or None for 0.

    Returns
    -------
    int
        The command's own status, or 2 after a mistake, 130 after Ctrl-C, 141 if the output was closed,
        and 143 after SIGTERM.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="refvarnorm.spell")
    show_as_usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any) -> None:
        if issubclass(category, UserWarning):
            note(message)
        else:
            show_as_usual(message, category, *place)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show  # type: ignore[assignment]
            status = command() or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, FloatingPointError, MemoryError) as error:
        lines = str(error).splitlines() or [type(error).__name__]
        print("error:", *lines, file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        _interrupts.report(*interrupt.args)
        return 128 + _interrupts.received
