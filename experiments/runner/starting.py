"""Ctrl-C during the slow imports of `python -m ...`. This file must itself import nothing slow."""

import os
import signal
import sys


def end_at_once_on_ctrl_c() -> None:
    """Until `refvarnorm.commands.guarded` takes over, there is nothing to save or to tidy up."""

    def end(number: int, frame: object) -> None:
        print("interrupted", file=sys.stderr, flush=True)
        os._exit(130)  # an import may catch an exception, or turn it into another

    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as it is in a background job
        signal.signal(signal.SIGINT, end)
