"""One ONNX file of a folder, before it is exported."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

Tensors = dict[str, torch.Tensor]
Axes = dict[str, dict[int, str]]

# transformers.js knows the batch by this label, and starts a cache's other labelled axes at 0.
BATCH = "batch_size"
TOKENS = {0: BATCH, 1: "sequence_length"}


def parameters_of(model: Any) -> set[str]:
    return set(inspect.signature(model.forward).parameters)


class Call(nn.Module):
    """A function from tensors to tensors, both by name. The model gives its weights their names."""

    def __init__(self, model: nn.Module, names: list[str], function: Callable[[Tensors], Tensors]):
        super().__init__()
        self.model, self._names, self._function = model, names, function

    def forward(self, *tensors: torch.Tensor) -> Tensors:
        return self._function(dict(zip(self._names, tensors, strict=True)))


@dataclasses.dataclass
class Graph:
    function: Callable[[Tensors], Tensors]
    example: Tensors
    axes: Axes
    others: list[Tensors] = dataclasses.field(default_factory=list)  # to verify it on as well
    caches: list[str] = dataclasses.field(default_factory=list)  # the inputs for its last outputs
    # From the user's calibration, or from None: inputs to measure a loss of precision on.
    samples: Callable[[list[Any] | None], list[Tensors]] | None = None
