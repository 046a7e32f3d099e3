"""What a command prints and exits with, also when it fails."""

import dataclasses
import enum
import os
import sysconfig
import traceback
from typing import Any

import torch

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
    frames = traceback.extract_tb(error.__traceback__)
    summary = "".join(traceback.format_exception_only(error)).strip()
    if frames[-1].filename.startswith(_OURS):
        return "fault", Exit.FAULT, f"{summary}\nThis is a fault of symport. Please report it."
    outside = [frame for frame in frames if not frame.filename.startswith(_OURS)]
    users = [frame for frame in outside if not frame.filename.startswith(_LIBRARIES)]
    others = [frame for frame in outside if not frame.filename.startswith(_TORCH)]
    place = (users or others or outside)[-1]
    return (
        "model",
        Exit.MODEL,
        f"{place.filename}:{place.lineno} raised {summary}\n--traceback shows how it got there.",
    )
