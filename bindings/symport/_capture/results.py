"""Which of forward's results are the file's outputs."""

from typing import Any

import numpy as np
import torch

from .. import _C
from .._structure import Leaf, all_leaves
from .numbers import is_live, value_of


def outputs_in(result: Any) -> list[Leaf]:
    """Tensors, arrays and numbers. A fixed number in an object is only how that is built."""

    def is_output(leaf: Leaf) -> bool:
        if isinstance(leaf.value, np.ndarray):
            return leaf.value.dtype.kind in "biufc"
        return torch.is_tensor(leaf.value) or is_live(leaf.value) or not leaf.is_in_object

    return list(filter(is_output, all_leaves(result)))


def as_tensor(result: Any, recorder: "_C.Recorder | None" = None) -> torch.Tensor:
    if isinstance(result, torch.Tensor):
        return result
    if recorder and is_live(result):
        return recorder.tensor_for(result)
    # What NumPy computes from the inputs is a guard, so an array here is a constant.
    if isinstance(result, np.ndarray):
        return torch.from_numpy(result.copy())
    return torch.tensor(value_of(result))
