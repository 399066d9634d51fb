"""Recursive variation-norm regularisation for MLPs.

`refvarnorm.reference` states the method, and is the file to read. docs/library.md lists the public names.
"""

from . import _migrations, conformance, datasets, diagnostics, reference, storage  # noqa: F401
from .bounds import least_variation, slope_bound
from .diagnostics import gradient_variance
from .evaluation import forward, value_and_grad, variation
from .importers import from_kernels, from_torch, to_torch
from .network import Network
from .pruning import prune
from .registration import register_activation, register_cost
from .settings import AdamW, Objective
from .storage import load, save
from .training import Run, train

__version__ = "0.4.0"

__all__ = [
    "AdamW",
    "Network",
    "Objective",
    "Run",
    "conformance",
    "datasets",
    "diagnostics",
    "forward",
    "from_kernels",
    "from_torch",
    "gradient_variance",
    "least_variation",
    "load",
    "prune",
    "reference",
    "register_activation",
    "register_cost",
    "save",
    "slope_bound",
    "to_torch",
    "train",
    "value_and_grad",
    "variation",
]
