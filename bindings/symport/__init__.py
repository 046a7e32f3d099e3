"""Exports PyTorch models to ONNX, and checks the result against eager PyTorch."""

from . import _torch_check  # noqa: F401  (before anything that needs the extension)
from ._errors import ExportError, ExportWarning, MismatchError, UnsupportedError
from ._export import export
from ._exported_model import ExportedModel
from ._functions import opaque
from ._hook import hook, install, uninstall
from ._host import runtime_library
from ._plugins import cmake_prefix_path, load_plugin
from ._report import Report
from ._session import session
from ._symbolics import register_symbolic
from ._trace import load_traced, trace

__version__ = "0.1.0"
__all__ = [
    "ExportError",
    "ExportWarning",
    "ExportedModel",
    "MismatchError",
    "Report",
    "UnsupportedError",
    "cmake_prefix_path",
    "export",
    "hook",
    "install",
    "load_plugin",
    "load_traced",
    "opaque",
    "register_symbolic",
    "runtime_library",
    "session",
    "trace",
    "uninstall",
]
