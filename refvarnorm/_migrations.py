"""What lets the pickles of earlier releases open. No other file of the core knows of those releases."""

import sys

from . import network, settings, training
from .training import _schedules

# A pickle looks for each class in the module that held it at the time.
MOVED = {
    "refvarnorm._network": network,  # in 0.1
    "refvarnorm._settings": settings,  # in 0.1
    "refvarnorm._training": training,  # in 0.1
    "refvarnorm._schedules": _schedules,  # in 0.3
}
sys.modules.update(MOVED)
