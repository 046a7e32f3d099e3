"""What the place of a model's tensors asks of an export."""

import contextlib
from collections.abc import Iterator, Mapping

import torch

from .. import _C
from .._errors import UsageError


@contextlib.contextmanager
def comparable(tensors: Mapping[str, torch.Tensor]) -> Iterator[None]:
    """Inside this, eager does on any device what it would on the host."""
    for name, tensor in tensors.items():
        if tensor.is_meta:
            raise UsageError(
                f"{name!r} is on the meta device, so it has no values to run on or to write. "
                "Load the weights first; memory-mapped ones take no memory."
            )
    settings = _C.HostParity()
    try:
        yield
    finally:
        settings.end()
