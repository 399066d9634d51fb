"""Reading the list [kernel, bias, kernel, bias, ...] of Keras and Flax. Only shapes are looked at."""

from collections.abc import Sequence
from typing import Any


def named(weights: Sequence[Any], zeros: Any) -> dict[str, Any]:
    """The arrays u1, b1, ..., a and b_out. `zeros(n, dtype)` makes a bias for a layer that has none."""
    matrices: list[Any] = []
    biases: list[Any] = []
    for i, array in enumerate(weights):
        if array.ndim == 2 and (not matrices or len(array) == len(matrices[-1])):
            matrices.append(array.T)
            biases.append(None)
        elif matrices and biases[-1] is None and array.shape == matrices[-1].shape[:1]:
            biases[-1] = array
        else:
            raise ValueError(
                f"weights[{i}] has shape {array.shape}; expected dense layers alone, each an (in, out) "
                "kernel that fits the layer before it, and then its bias"
            )
    if len(matrices) < 2:
        raise ValueError("weights holds no hidden layer; expected at least two kernels")

    arrays = {}
    for l, (matrix, bias) in enumerate(zip(matrices, biases, strict=True), 1):
        is_readout = l == len(matrices)
        arrays["a" if is_readout else f"u{l}"] = matrix
        arrays["b_out" if is_readout else f"b{l}"] = (
            zeros(len(matrix), matrix.dtype) if bias is None else bias
        )
    return arrays
