"""Puts symport in the place of torch.onnx.export."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from .. import _C
from .._errors import UsageError
from .._inputs.example import as_arguments
from .._inputs.naming import signature_of
from .._patching import Patch, apply, hidden_from_script, redirection, turn, undoing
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

# The options of each open block, with its thread. `install` has the key None, and no thread.
_blocks: dict[object, tuple[int | None, dict[str, Any]]] = {}
_undoing: list[Patch] = []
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
    # Callers pass on the stock default, False, without meaning it.
    options["verify"] = True
    options.setdefault("in_onnx_export", True)
    # Options by position are older than the dynamo exporter.
    gives_program = options.setdefault("dynamo", not positional) or f is None
    # Callers pass on this default of PyTorch's too, which writes a stream in one piece.
    if not isinstance(f, str | bytes | os.PathLike | None):
        options.pop("external_data", None)
    options |= {"_keep_graph": gives_program, "_name_weights": True}
    result = export(model, args, f, **options | _overrides())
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


def _overrides() -> dict[str, Any]:
    """A thread that has no block of its own may be working for any other."""
    blocks, thread = list(_blocks.values()), threading.get_ident()
    if any(owner == thread for owner, _ in blocks):
        blocks = [block for block in blocks if block[0] in (thread, None)]
    return {name: value for _, options in blocks for name, value in options.items()}


def _unpatch() -> None:
    while _undoing:
        apply(*_undoing[-1])
        _undoing.pop()


def _enter(key: object, thread: int | None, options: dict[str, Any]) -> None:
    with turn:
        if not _blocks:
            _unpatch()
            for each in hidden_from_script(_patches()):
                _undoing.append(undoing(*each))
                apply(*each)
        _blocks.pop(key, None)
        _blocks[key] = thread, options


def _leave(*keys: object) -> None:
    with turn:
        for key in keys:
            _blocks.pop(key, None)
        if not _blocks:
            _unpatch()


def install(**options: Any) -> None:
    """Makes `torch.onnx.export` use symport, until `uninstall` is called.

    `options` are keywords of `symport.export`, and override those of each call.
    """
    _C.complete(functools.partial(_enter, None, None, options))


def uninstall() -> None:
    """Gives PyTorch its own functions back."""
    _C.complete(functools.partial(_leave, *_blocks))


def hook(**options: Any) -> contextlib.AbstractContextManager[None, None]:
    """`install` for the length of a `with` block. Blocks of several threads may overlap."""
    key = object()
    leave = functools.partial(_C.complete, functools.partial(_leave, key))

    class Block(contextlib.ContextDecorator):
        def __enter__(self) -> None:
            try:
                _enter(key, threading.get_ident(), options)
            except BaseException:
                leave()
                raise

        # An interrupt could stop a method in Python before its first line.
        __exit__: Any = staticmethod(leave)

        def _recreate_cm(self) -> Any:
            return hook(**options)

    return Block()


@contextlib.contextmanager
def watching(watcher: Callable[[Report], None]) -> Iterator[None]:
    """Tells `watcher` of each export under the hook."""
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)
