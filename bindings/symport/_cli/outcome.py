"""What a command prints and exits with, also when it fails."""

import dataclasses
import enum
import sysconfig
import traceback
from typing import Any

from .._capture.program import Program
from .._errors import ExportError, MismatchError, UnsupportedError, UsageError
from .._folders import OWN_FOLDER, TORCH_FOLDER

_LIBRARIES = (TORCH_FOLDER, "<frozen", *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))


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
    frames = traceback.extract_tb(error.__traceback__)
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
        case OSError(strerror=str(cause), filename=path) if not _is_users(frames):
            return "usage", Exit.USAGE, f"{path}: {cause}" if path else cause
        case SyntaxError(filename=str(path), lineno=int(line)):
            return "model", Exit.MODEL, f"{path}:{line} has a syntax error: {error.msg}"
    summary = "".join(traceback.format_exception_only(error)).strip()
    # While forward runs, some of PyTorch's own errors pass through symport's patches.
    is_in_forward = any(
        frame.f_code is Program._call.__code__
        for frame, _ in traceback.walk_tb(error.__traceback__)
    )
    if frames[-1].filename.startswith(OWN_FOLDER) and not is_in_forward:
        return "fault", Exit.FAULT, f"{summary}\nThis is a fault of symport. Please report it."
    outside = [frame for frame in frames if not frame.filename.startswith(OWN_FOLDER)]
    users = [frame for frame in outside if not frame.filename.startswith(_LIBRARIES)]
    others = [frame for frame in outside if not frame.filename.startswith(TORCH_FOLDER)]
    places = [f"{frame.filename}:{frame.lineno}" for frame in users or others or outside]
    place = places[-1] if places else "the model"
    return "model", Exit.MODEL, f"{place} raised {summary}\n--traceback shows how it got there."


def _is_users(frames: traceback.StackSummary) -> bool:
    """Whether the user's code made the call that failed, and not symport."""
    for frame in reversed(frames):
        if frame.filename.startswith(OWN_FOLDER):
            return False
        if not frame.filename.startswith(_LIBRARIES):
            return True
    return False
