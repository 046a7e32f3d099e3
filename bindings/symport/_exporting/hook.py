"""Puts symport in the place of torch.onnx.export."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from .._errors import UsageError
from .._inputs.example import as_arguments
from .._inputs.naming import signature_of
from .._patching import Patch, patched, redirection
from .._torchscript.trace import trace_patches
from .export import export
from .report import Report

# The order in which the TorchScript-based exporter took its options by position.
_POSITIONAL = (
    "export_params",
    "verbose",
    "training",
    "input_names",
    "output_names",
    "operator_export_type",
    "opset_version",
    "do_constant_folding",
    "dynamic_axes",
    "keep_initializers_as_inputs",
    "custom_opsets",
    "export_modules_as_functions",
    "autograd_inlining",
)

_lock = threading.Lock()
_installed: contextlib.ExitStack | None = None
_overrides: dict[str, Any] = {}
_watchers: list[Callable[[Report], None]] = []


def _ends_in_keywords(model: Any, args: tuple[Any, ...]) -> bool:
    """Whether a dict ends `args` and holds keyword arguments, as for torch.onnx.export."""
    if not args or not isinstance(args[-1], Mapping) or not (signature := signature_of(model)):
        return False
    try:
        signature.bind(*args[:-1], **args[-1])
    except TypeError:
        return False
    return True


def _export(model: Any, args: Any = (), f: Any = None, *positional: Any, **options: Any) -> Any:
    by_position = dict(zip(_POSITIONAL, positional, strict=False))
    if len(positional) > len(_POSITIONAL) or by_position.keys() & options.keys():
        raise UsageError("an option is given both by position and by name, or one too many is")
    options |= by_position
    is_tuple = as_arguments(args) is args
    if is_tuple and not options.get("kwargs") and _ends_in_keywords(model, args):
        args, options["kwargs"] = args[:-1], args[-1]
    # Callers pass on the stock default, False, without meaning it. Its True means ONNX Runtime.
    options["verify"] = "onnxruntime" if options.get("verify") else True
    options.setdefault("in_onnx_export", True)
    # Options by position are older than the dynamo exporter.
    gives_program = options.setdefault("dynamo", not positional) or f is None
    options |= {"_keep_graph": gives_program, "_name_weights": True}
    result = export(model, args, f, **options | _overrides)
    for watcher in _watchers:
        watcher(result)
    return result if gives_program else None


def _legacy_export(*args: Any, **options: Any) -> Any:
    return _export(*args, **options, dynamo=False)


def _patches() -> list[Patch]:
    return [
        *redirection(torch.onnx, "export", _export),
        *redirection(torch.onnx.utils, "export", _legacy_export),
        *trace_patches(),
    ]


def install(**options: Any) -> None:
    """Makes `torch.onnx.export` use symport, until `uninstall` is called.

    `options` are keywords of `symport.export`, and override those of each call.
    """
    global _installed, _overrides
    with _lock:
        _overrides = options
        if _installed is None:
            undo = contextlib.ExitStack()
            undo.enter_context(patched(_patches()))
            _installed = undo


def uninstall() -> None:
    """Gives PyTorch its own functions back."""
    global _installed
    with _lock:
        if _installed is not None:
            _installed.close()
            _installed = None


@contextlib.contextmanager
def hook(**options: Any) -> Iterator[None]:
    """`install` for the length of a `with` block."""
    outer = None if _installed is None else _overrides
    install(**(outer or {}) | options)
    try:
        yield
    finally:
        if outer is None:
            uninstall()
        else:
            install(**outer)


@contextlib.contextmanager
def watching(watcher: Callable[[Report], None]) -> Iterator[None]:
    """Tells `watcher` of each export under the hook."""
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)
