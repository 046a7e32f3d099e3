"""Exports PyTorch models to ONNX, and checks the result against eager PyTorch."""

import torch as _torch  # noqa: F401  (loads the libraries that the extension links)

from ._errors import ExportError, ExportWarning, MismatchError, UnsupportedError
from ._export import export
from ._exported_model import ExportedModel
from ._functions import opaque
from ._hook import hook, install, uninstall
from ._host import runtime_library
from ._report import Report
from ._session import session

__version__ = "0.1.0"
__all__ = [
    "ExportError",
    "ExportWarning",
    "ExportedModel",
    "MismatchError",
    "Report",
    "UnsupportedError",
    "export",
    "hook",
    "install",
    "opaque",
    "runtime_library",
    "session",
    "uninstall",
]
