"""What a command prints and exits with, also when it fails."""

import dataclasses
import enum
import os
import sysconfig
import traceback
from typing import Any

import torch

from .._capture.program import Program
from .._errors import ExportError, MismatchError, UnsupportedError, UsageError

_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_TORCH = os.path.dirname(torch.__file__) + os.sep
_LIBRARIES = (_TORCH, "<frozen", *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))


class Exit(enum.IntEnum):
    DONE = 0
    REFUSED = 1
    USAGE = 2
    MODEL = 3
    FAULT = 4
    INTERRUPTED = 130


@dataclasses.dataclass
class Outcome:
    data: dict[str, Any]
    text: str = ""
    exit: int = Exit.DONE


def failure(error: BaseException) -> Outcome:
    kind, code, message = _classify(error)
    return Outcome({"error": {"kind": kind, "message": message}}, exit=code)


def _classify(error: BaseException) -> tuple[str, Exit, str]:
    match error:
        case KeyboardInterrupt():
            return "interrupted", Exit.INTERRUPTED, "interrupted"
        case MismatchError():
            return "mismatch", Exit.REFUSED, str(error)
        case UnsupportedError():
            return "unsupported", Exit.REFUSED, str(error)
        case UsageError():
            return "usage", Exit.USAGE, str(error)
        case ExportError():
            return "refused", Exit.REFUSED, str(error)
        case OSError(strerror=str(cause), filename=path):
            return "usage", Exit.USAGE, f"{path}: {cause}" if path else cause
        case SyntaxError(filename=str(path), lineno=int(line)):
            return "model", Exit.MODEL, f"{path}:{line} has a syntax error: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    summary = "".join(traceback.format_exception_only(error)).strip()
    # While forward runs, some of PyTorch's own errors pass through symport's patches.
    is_in_forward = any(
        frame.f_code is Program._call.__code__
        for frame, _ in traceback.walk_tb(error.__traceback__)
    )
    if frames[-1].filename.startswith(_OURS) and not is_in_forward:
        return "fault", Exit.FAULT, f"{summary}\nThis is a fault of symport. Please report it."
    outside = [frame for frame in frames if not frame.filename.startswith(_OURS)]
    users = [frame for frame in outside if not frame.filename.startswith(_LIBRARIES)]
    others = [frame for frame in outside if not frame.filename.startswith(_TORCH)]
    places = [f"{frame.filename}:{frame.lineno}" for frame in users or others or outside]
    place = places[-1] if places else "the model"
    return "model", Exit.MODEL, f"{place} raised {summary}\n--traceback shows how it got there."
