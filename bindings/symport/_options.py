"""Checks of export's options. One that is accepted works; any other is refused by name."""

import errno
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import torch

from ._errors import ExportError

T = TypeVar("T")

# Keywords of torch.onnx.export, with the values under which symport does what they ask. `dynamo`
# and `fallback` choose among PyTorch's own exporters, and Functions are always tried inline.
_HONOURED: dict[str, tuple[Any, ...]] = {
    "dynamo": (True, False),
    "fallback": (True, False),
    "autograd_inlining": (True,),
    "export_modules_as_functions": (False,),
    "custom_translation_table": (None, {}),
    "report": (False,),
    "profile": (False,),
    "dump_exported_program": (False,),
    "artifacts_dir": (".",),
}
_HONOURED_EXPORT_TYPES = ("ONNX", "ONNX_FALLTHROUGH", "ONNX_ATEN_FALLBACK")


def choice(option: str, value: T, allowed: Sequence[Any]) -> T:
    if value not in allowed:
        raise ExportError(
            f"{option} is {value!r}, and must be one of {', '.join(map(repr, allowed))}"
        )
    return value


def refuse_unhonoured(keywords: Mapping[str, Any]) -> None:
    for name, value in keywords.items():
        if name == "operator_export_type":
            choice(name, getattr(value, "name", value or "ONNX"), _HONOURED_EXPORT_TYPES)
        elif name not in _HONOURED:
            raise ExportError(f"symport.export has no option {name!r}")
        elif value not in _HONOURED[name]:
            raise ExportError(f"symport does not support {name}={value!r}; leave the option out")


def wants_training(training: Any) -> bool | None:
    """None: each module keeps its own mode."""
    modes = torch.onnx.TrainingMode
    meanings = {
        None: False,
        False: False,
        True: True,
        modes.EVAL: False,
        modes.TRAINING: True,
        modes.PRESERVE: None,
    }
    return meanings[choice("training", training, list(meanings))]


def check_destination(f: Any) -> str | None:
    """The path, or None for a stream. A bad one is refused before the work and not after it."""
    if hasattr(f, "write"):
        return None
    if not isinstance(f, str | os.PathLike):
        raise ExportError(
            f"f must be a path or a binary stream to write the model to, and is {f!r}"
        )
    path = os.fsdecode(f)
    folder = os.path.dirname(path) or "."
    if not os.path.isdir(folder):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), folder)
    if os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    return path
