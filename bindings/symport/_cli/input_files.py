"""Reads the tensors of `example.npz`, `x.npy` or `ids:int64=tokens.npy`."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .._errors import UsageError
from .._structure import tensor_leaves
from .input_specs import dtype_named, refuse_oversized
from .saved_files import Unread, load_file, needs_pickle

_SUFFIXES = (".npz", ".npy", ".pt", ".pth", ".safetensors")


def file_of(text: str) -> tuple[str, str] | None:
    """What stands before the path, and the path. None if the text describes a random input."""
    for label, path in [("", text), *re.findall(r"^([^=\[]*)=(.+)", text)]:
        if os.path.isfile(path := os.path.expanduser(path)):
            return label, path
    return ("", text.rpartition("=")[2]) if text.lower().endswith(_SUFFIXES) else None


def read_inputs(
    label: str, path: str, parameters: Collection[str], allow_pickle: bool
) -> list[tuple[str, torch.Tensor, bool]]:
    """Each tensor with its name, which may be empty, and whether its type was asked for."""
    name, _, dtype_name = (part.strip() for part in label.partition(":"))
    content = load_file(path, allow_pickle, "a file of arrays or tensors")
    if not name and torch.is_tensor(content) and Path(path).stem in parameters:
        name = Path(path).stem
    tensors = _named_tensors(content, name, path, list(parameters))
    for key, tensor in tensors:
        refuse_oversized(key, tuple(tensor.shape), tensor.itemsize)
    if not dtype_name:
        return [(key, tensor.detach(), False) for key, tensor in tensors]
    if (dtype := dtype_named(dtype_name)) is None:
        raise UsageError(f"--input {label}={path}: {dtype_name!r} is no type, such as float32")
    return [(key, tensor.detach().to(dtype), True) for key, tensor in tensors]


def _named_tensors(
    content: Any, name: str, path: str, parameters: list[str]
) -> list[tuple[str, torch.Tensor]]:
    """A tensor inside a tuple or a dict is named like `state.0`."""
    if isinstance(content, nn.Module | torch.export.ExportedProgram):
        raise UsageError(f"{path} holds a model, and not its inputs")
    # NumPy's names for arrays that were saved without any.
    if isinstance(content, Mapping) and list(content) == [f"arr_{i}" for i in range(len(content))]:
        content = list(content.values())
    parts = content.values() if isinstance(content, Mapping) else content
    parts = list(parts) if isinstance(content, Mapping | list | tuple) else [content]
    if any(isinstance(part, Unread) for part in parts):
        raise needs_pickle(path)
    if not tensor_leaves(content):
        raise UsageError(f"{path} holds no array")
    if others := [part for part in parts if not tensor_leaves(part)]:
        raise UsageError(
            f"{path} holds {type(others[0]).__name__} beside its tensors. Leave that out of the "
            "file, and give it as --keyword NAME=VALUE."
        )

    def name_of(steps: tuple[str | int, ...]) -> str:
        if name:
            return ".".join(map(str, [name, *(steps[1:] if is_alone else steps)]))
        first, *rest = steps or [0]
        if isinstance(first, int):
            first = parameters[first] if rest and first < len(parameters) else ""
        return ".".join(map(str, [first, *rest])) if first else ""

    is_alone = len(parts) == 1 and torch.is_tensor(parts[0])
    return [(name_of(leaf.path), leaf.value) for leaf in tensor_leaves(content)]
