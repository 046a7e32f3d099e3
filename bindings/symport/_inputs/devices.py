"""What the place of a model's tensors asks of an export."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch

from .._errors import UsageError


@contextlib.contextmanager
def comparable(tensors: Mapping[str, torch.Tensor]) -> Iterator[None]:
    """Inside this, eager's results can be compared with the host's."""
    for name, tensor in tensors.items():
        if tensor.is_meta:
            raise UsageError(
                f"{name!r} is on the meta device, so it has no values to run on or to write. "
                "Load the weights first; memory-mapped ones take no memory."
            )
    with full_precision(tensor.device for tensor in tensors.values()):
        yield


@contextlib.contextmanager
def full_precision(devices: Iterable[torch.device]) -> Iterator[None]:
    """By default cuDNN rounds float32 to ten bits, which is beyond verification's tolerance."""
    cudnn: Any = torch.backends.cudnn
    with contextlib.ExitStack() as undo:
        if any(device.type == "cuda" for device in devices):
            for backend in (torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn):
                undo.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
                backend.fp32_precision = "ieee"
        yield
