"""Checks of export's options. One that is accepted works; any other is refused by name."""

import errno
import io
import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import IO, Any, TypeVar

import torch

from .. import _C
from .._errors import UsageError

T = TypeVar("T")
Destination = str | os.PathLike[str] | IO[bytes]

# Keywords of torch.onnx.export, with the values under which symport does what they ask. `dynamo`
# and `fallback` choose among PyTorch's own exporters, and Functions are always tried inline.
_HONOURED: dict[str, tuple[Any, ...]] = {
    "dynamo": (True, False),
    "fallback": (True, False),
    "autograd_inlining": (True,),
    "export_modules_as_functions": (False, None, set(), (), []),
    "custom_translation_table": (None, {}),
    "profile": (False,),
    "dump_exported_program": (False,),
}
_HONOURED_EXPORT_TYPES = ("ONNX", "ONNX_FALLTHROUGH", "ONNX_ATEN_FALLBACK")


def choice(option: str, value: T, allowed: Sequence[Any]) -> T:
    if value not in allowed:
        raise UsageError(
            f"{option} is {value!r}, and must be one of {', '.join(map(repr, allowed))}"
        )
    return value


def opset(version: Any) -> int:
    if version not in _C.OPSETS:
        raise UsageError(
            f"opset_version is {version!r}, and symport writes opsets {_C.OPSETS[0]} to "
            f"{_C.OPSETS[-1]}. To override a script's choice, use `symport run --opset N` or "
            "symport.hook(opset_version=N)."
        )
    return int(version)


def refuse_unhonoured(keywords: Mapping[str, Any]) -> None:
    for name, value in keywords.items():
        if name == "operator_export_type":
            choice(name, getattr(value, "name", value or "ONNX"), _HONOURED_EXPORT_TYPES)
        elif name not in _HONOURED:
            raise UsageError(f"symport has no option {name!r}")
        elif value not in _HONOURED[name]:
            raise UsageError(f"symport does not support {name}={value!r}; leave the option out")


def wants_training(training: Any, dynamo: Any = False) -> bool | None:
    """None: each module keeps its own mode, as it does in PyTorch with `dynamo=True`."""
    modes = torch.onnx.TrainingMode
    meanings = {
        None: None if dynamo else False,
        False: False,
        True: True,
        modes.EVAL: False,
        modes.TRAINING: True,
        modes.PRESERVE: None,
    }
    return meanings[choice("training", training, list(meanings))]


def tolerance(rtol: float | None, atol: float | None) -> "_C.Tolerance | None":
    for option, value in (("rtol", rtol), ("atol", atol)):
        if value is not None and not (isinstance(value, int | float) and 0 <= value < math.inf):
            raise UsageError(f"{option} is {value!r}, and must be a number that is not negative")
    if rtol is None and atol is None:
        return None
    return _C.Tolerance(1e-3 if rtol is None else rtol, 1e-4 if atol is None else atol)


def verify_inputs(given: Any, verify: object) -> Sequence[Any]:
    if not isinstance(given, list | tuple | None):
        raise UsageError("verify_inputs must be a list, each of whose items is like args")
    if given and not verify:
        raise UsageError("verify_inputs has no use with verify=False")
    return given or ()


def custom_opsets(given: Any) -> dict[str, int]:
    if not isinstance(given, Mapping | None) or not all(
        isinstance(domain, str) and isinstance(version, int) and 0 < version < 2**31
        for domain, version in (given or {}).items()
    ):
        raise UsageError(f"custom_opsets must be like {{'vendor': 2}}, and is {given!r}")
    return dict(given or {})


def report_path(report: Any, folder: str | os.PathLike[str], path: str | None) -> str | None:
    """`report=True` names the page after the model, and makes its folder as PyTorch would."""
    if report is True:
        os.makedirs(folder, exist_ok=True)
        report = os.path.join(folder, f"{os.path.basename(path or 'model.onnx')}.html")
    if report and not isinstance(report, str | os.PathLike):
        raise UsageError(f"report must be a bool or a path, and is {report!r}")
    taken = [os.path.realpath(path) + suffix for suffix in ("", ".data")] if path else []
    if report and os.path.realpath(report) in taken:
        raise UsageError(f"report names a file of the model, {os.fspath(report)}; give it another")
    return check_destination(report) if report else None


def check_destination(f: Any, external_data: bool | None = None) -> str | None:
    """The path, or None for a stream. A bad one is refused before the work and not after it."""
    is_stream = hasattr(f, "write") and not isinstance(f, io.TextIOBase)
    if is_stream and isinstance(f, io.BufferedReader):
        raise UsageError('f is open for reading; open it with "wb"')
    if is_stream and external_data:
        raise UsageError("external_data=True needs a path to write beside, and f is a stream")
    if is_stream:
        return None
    if not isinstance(f, str | bytes | os.PathLike) or not os.fspath(f):
        raise UsageError(f"f must be a path or a binary stream to write the model to, and is {f!r}")
    path = os.fsdecode(f)
    folder = os.path.dirname(path) or "."
    if not os.path.isdir(folder):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), folder)
    if os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    return path


def vouched_lines(vouch: Any) -> list[tuple[str, int]]:
    lines = [vouch] if isinstance(vouch, str) else vouch or ()
    if not isinstance(lines, Sequence):
        raise UsageError(f"vouch must be a list of lines such as 'model.py:12', and is {vouch!r}")
    found = []
    for line in lines:
        match = isinstance(line, str) and re.fullmatch(
            r"\s*(?:\./)?(.*\S)\s*:\s*([1-9][0-9]{0,8})\s*", line
        )
        if not match:
            raise UsageError(
                f"vouch has {line!r}, and needs a file and a line, as in 'model.py:12'"
            )
        found.append((match[1].removeprefix("/"), int(match[2])))
    return found
