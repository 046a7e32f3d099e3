"""What symport raises and warns with."""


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
