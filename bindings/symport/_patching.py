"""Temporary changes to PyTorch's attributes."""

import contextlib
import functools
import inspect
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from torch.jit import _script

from . import _C

# The owner, the attribute's name, and what takes its place.
Patch = tuple[Any, str, Any]

_INHERITED = object()

# Exports and traces patch PyTorch and seed the global generators, so they take turns.
turn = threading.RLock()


def _apply(owner: Any, name: str, replacement: Any) -> Patch:
    """Returns the patch that undoes this one."""
    is_slot = inspect.isfunction(owner) and hasattr(type(owner), name)
    own = getattr(owner, name) if is_slot else vars(owner).get(name, _INHERITED)
    if replacement is _INHERITED:
        delattr(owner, name)
    else:
        setattr(owner, name, replacement)
    return owner, name, own


@contextlib.contextmanager
def _applied(patches: Iterable[Patch]) -> Iterator[list[Patch]]:
    undoing: list[Patch] = []
    try:
        for patch in patches:
            undoing.insert(0, _apply(*patch))
        yield undoing
    finally:
        for patch in undoing:
            _apply(*patch)


@contextlib.contextmanager
def patched(patches: Iterable[Patch]) -> Iterator[None]:
    """TorchScript knows PyTorch's functions by identity, so it compiles with the originals."""
    original = _script._script_impl  # type: ignore[attr-defined]

    def compile_unpatched(*args: Any, **kwargs: Any) -> Any:
        with _applied(undoing):
            return original(*args, **kwargs)  # type: ignore[no-untyped-call,unused-ignore]

    with _applied([*patches, (_script, "_script_impl", compile_unpatched)]) as undoing:
        yield


class _Hook:
    """Its one attribute is a handler, which `install` is given."""

    def __init__(self, install: Callable[[Any], None]) -> None:
        vars(self).update(install=install, handler=None)

    def __setattr__(self, name: str, handler: Any) -> None:
        vars(self)["install"](handler)
        vars(self)[name] = handler


def hook_patch(install: Callable[[Any], None], handler: Any, undoing: Any = None) -> Patch:
    """For what no attribute holds. `install` gets the handler, and afterwards `undoing`."""
    hook = _Hook(install)
    vars(hook)["handler"] = undoing
    return hook, "handler", handler


def method_patch(owner: type, name: str, method: Any) -> Patch:
    """For a type that is written in C."""
    return hook_patch(functools.partial(_C.set_method, owner, name), method, vars(owner)[name])


def subscript_patch(owner: type, name: str, method: Any) -> Patch:
    """For a `__getitem__` that the class inherits from C, and that makes no sequence of it."""

    def install(method: Any) -> None:
        _apply(owner, name, method or _INHERITED)
        _C.drop_sequence_item(owner)

    return hook_patch(install, method)


def copy_of(function: Any) -> Callable[..., Any]:
    """One that no redirection changes."""
    copy = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def redirection(owner: Any, name: str, replacement: Callable[..., Any]) -> list[Patch]:
    """Changes a function from within, so that a reference that was imported earlier follows."""
    function = inspect.unwrap(getattr(owner, name))
    if not inspect.isfunction(function) or function.__closure__:
        return [(owner, name, replacement)]

    def forward(*args: Any, _symport_target: Any, **kwargs: Any) -> Any:
        return _symport_target(*args, **kwargs)

    return [
        (function, "__signature__", inspect.signature(function)),
        (
            function,
            "__kwdefaults__",
            {**(function.__kwdefaults__ or {}), "_symport_target": replacement},
        ),
        (function, "__code__", forward.__code__),
    ]
