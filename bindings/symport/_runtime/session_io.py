"""Runs an ONNX Runtime session on PyTorch's tensors."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import onnxruntime as ort
import torch

from .. import _C

_BFLOAT16 = "tensor(bfloat16)"  # NumPy has no such type


def run_session(
    session: ort.InferenceSession,
    inputs: Mapping[str, torch.Tensor],
    names: Sequence[str] | None = None,
) -> list[Any]:
    """The outputs of those names, or all. One that is not a tensor of numbers is None."""
    stored = _C.as_stored(list(inputs.values()))
    feed = dict(zip(inputs, map(_to_runtime, stored), strict=True))
    return list(map(_from_runtime, session.run_with_ort_values(names, feed)))


def _to_runtime(tensor: torch.Tensor) -> ort.OrtValue:
    dense = tensor.contiguous()
    if dense.dtype != torch.bfloat16:
        return ort.OrtValue.ortvalue_from_numpy(dense.numpy())
    bits = dense.view(torch.uint16).numpy()
    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, onnx.TensorProto.BFLOAT16)


def _from_runtime(value: ort.OrtValue) -> torch.Tensor | None:
    if not value.is_tensor() or value.data_type() == "tensor(string)":
        return None
    if value.data_type() != _BFLOAT16:
        array = value.numpy()
        # PyTorch does not take ONNX Runtime's spelling of uint64.
        return torch.from_numpy(array.view(array.dtype.name).copy())
    tensor = torch.empty(value.shape(), dtype=torch.bfloat16, device="cpu")
    if tensor.numel():
        ctypes.memmove(tensor.data_ptr(), value.data_ptr(), tensor.nbytes)
    return tensor
