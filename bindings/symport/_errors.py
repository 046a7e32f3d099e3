"""What symport raises and warns with."""

import contextlib
import traceback
from collections.abc import Iterator
from pathlib import Path

import torch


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


@contextlib.contextmanager
def blamed_on(what: str) -> Iterator[None]:
    """Turns what the user's function raises into an ExportError that names its line."""
    try:
        yield
    except ExportError:
        raise
    except Exception as error:
        libraries = tuple(str(Path(file).parent) + "/" for file in (__file__, torch.__file__))
        frames = traceback.extract_tb(error.__traceback__)[1:]
        places = [
            f" at {x.filename}:{x.lineno}" for x in frames if not x.filename.startswith(libraries)
        ]
        summary = str(error).strip().partition("\n")[0]
        raise ExportError(
            f"{what} raises {type(error).__name__}{''.join(places[-1:])}: {summary}"
        ) from error
