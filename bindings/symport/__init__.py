"""Exports PyTorch models to ONNX, and checks the result against eager PyTorch."""

from . import _thin  # noqa: F401  (before anything that needs the extension)
from ._capture.functions import opaque
from ._custom.plugins import cmake_prefix_path, load_plugin
from ._custom.symbolics import register_symbolic
from ._errors import ExportError, ExportWarning, MismatchError, UnsupportedError
from ._exporting.export import export
from ._exporting.export_folder import export_folder
from ._exporting.exported_model import ExportedModel
from ._exporting.hook import hook, install, uninstall
from ._exporting.report import Report
from ._runtime.host import runtime_library
from ._runtime.session import session
from ._torchscript.trace import load_traced, trace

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
    "export_folder",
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
