"""What symport raises and warns with."""

import contextlib
import logging
import os
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence

from ._folders import OWN_FOLDER, TORCH_FOLDER
from ._scopes import scoped, set_for_now


class ExportError(RuntimeError):
    """The model cannot be exported as it is. Nothing was written."""


class UnsupportedError(ExportError):
    """The model uses operators that have no translation."""


class MismatchError(ExportError):
    """The graph and eager PyTorch give different answers."""


class ExportWarning(UserWarning):
    """The file was written, with a limit that its user should know."""


class UsageError(ExportError, ValueError):
    """An option, or a file that it names, cannot be used."""


def warn(message: str) -> None:
    """Gives an ExportWarning from the line that called symport."""
    level = 1
    while sys._getframe(level - 1).f_code.co_filename.startswith(OWN_FOLDER):
        level += 1
    warnings.warn(message, ExportWarning, stacklevel=level)


def users_line(frames: Sequence[traceback.FrameSummary] | None = None) -> str:
    """The innermost that is neither symport's nor PyTorch's; by default, of the present calls."""
    frames = traceback.extract_stack() if frames is None else frames
    users = [x for x in frames if not x.filename.startswith((OWN_FOLDER, TORCH_FOLDER))]
    return f"{users[-1].filename}:{users[-1].lineno}" if users else ""


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


@scoped
def without_logs() -> None:
    """PyTorch logs a traceback before some of its errors, also those that the caller handles."""
    set_for_now(lambda: logging.root.manager.disable, logging.disable, logging.ERROR)


@contextlib.contextmanager
def blamed_on(what: str) -> Iterator[None]:
    """Turns what the user's function raises into an ExportError that names its line."""
    try:
        yield
    except ExportError:
        raise
    except Exception as error:
        line = users_line(traceback.extract_tb(error.__traceback__)[1:])
        place = f" at {line}" if line else ""
        kind = type(error).__name__
        raise ExportError(f"{what} raises {kind}{place}: {first_line(error)}") from error


def vouching_hint(place: str) -> str:
    return (
        f'\nOnly if it never affects a result, pass vouch=["{os.path.basename(place)}"]. If it '
        "does, that file is wrong."
    )
