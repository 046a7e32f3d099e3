"""What the place of a model's tensors asks of an export."""

from collections.abc import Mapping

import torch

from .. import _C
from .._errors import UsageError


def make_comparable(tensors: Mapping[str, torch.Tensor]) -> None:
    """Until the scope ends, eager does on any device what it would on the host."""
    for name, tensor in tensors.items():
        if tensor.is_meta:
            raise UsageError(
                f"{name!r} is on the meta device, so it has no values to run on or to write. "
                "Load the weights first; memory-mapped ones take no memory."
            )
    _C.match_host()
