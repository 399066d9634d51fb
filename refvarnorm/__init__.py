"""Recursive variation-norm regularisation for MLPs.

The names in `__all__` are public. Modules whose names start with an underscore are not.
"""

from . import conformance, datasets
from ._diagnostics import gradient_variance
from ._evaluation import forward, value_and_grad, variation
from ._importers import from_kernels, from_torch
from ._network import Network
from ._settings import AdamW, Objective
from ._storage import load, save
from ._training import Run, train

__version__ = "0.1.0"

__all__ = [
    "AdamW",
    "Network",
    "Objective",
    "Run",
    "conformance",
    "datasets",
    "forward",
    "from_kernels",
    "from_torch",
    "gradient_variance",
    "load",
    "save",
    "train",
    "value_and_grad",
    "variation",
]
