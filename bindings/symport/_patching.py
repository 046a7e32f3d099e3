"""Temporary changes to PyTorch's attributes."""

import contextlib
import inspect
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from torch.jit import _script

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
