"""Puts symport in the place of torch.onnx.export."""

import contextlib
import functools
import inspect
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from ._export import export
from ._patching import Patch, patched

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
)

_lock = threading.Lock()
_installed: contextlib.ExitStack | None = None


def _takes_keywords(model: Any, args: tuple[Any, ...]) -> bool:
    """Whether the dict that ends `args` holds keyword arguments, as for torch.onnx.export."""
    function = model.forward if isinstance(model, torch.nn.Module) else model
    try:
        inspect.signature(function).bind(*args[:-1], **args[-1])
    except (TypeError, ValueError):
        return False
    return True


def _export(model: Any, args: Any = (), f: Any = None, *positional: Any, **options: Any) -> Any:
    options |= zip(_POSITIONAL, positional, strict=False)
    ends_in_dict = isinstance(args, tuple) and bool(args) and isinstance(args[-1], Mapping)
    if ends_in_dict and not options.get("kwargs") and _takes_keywords(model, args):
        args, options["kwargs"] = args[:-1], args[-1]
    # These are the stock exporter's defaults, which callers pass on without meaning them.
    options["verify"] = options.get("verify") or True
    options.setdefault("in_onnx_export", True)
    return export(model, args, f, **options)


def _patches() -> list[Patch]:
    return [(torch.onnx, "export", functools.wraps(torch.onnx.export)(_export))]


def install() -> None:
    """Makes `torch.onnx.export` use symport, until `uninstall` is called."""
    global _installed
    with _lock:
        if _installed is None:
            _installed = contextlib.ExitStack()
            _installed.enter_context(patched(_patches()))


def uninstall() -> None:
    """Gives PyTorch its own functions back."""
    global _installed
    with _lock:
        if _installed is not None:
            _installed.close()
            _installed = None


@contextlib.contextmanager
def hook() -> Iterator[None]:
    """`install` for the length of a `with` block."""
    was_installed = _installed is not None
    install()
    try:
        yield
    finally:
        if not was_installed:
            uninstall()
