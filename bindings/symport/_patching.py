"""Temporary changes to PyTorch's attributes."""

import functools
import inspect
import threading
import types
from collections.abc import Callable, Iterable
from typing import Any

from torch.jit import _script

from . import _C
from ._scopes import defer, in_own_scope, scoped

# The owner, the attribute's name, and what takes its place.
Patch = tuple[Any, str, Any]

_INHERITED = object()

# Exports and traces patch PyTorch, so they take turns.
turn = threading.RLock()


def apply(owner: Any, name: str, replacement: Any) -> None:
    """To apply a patch twice is to apply it once."""
    if replacement is not _INHERITED:
        setattr(owner, name, replacement)
    elif name in vars(owner):
        delattr(owner, name)


def undoing(owner: Any, name: str, _: Any) -> Patch:
    """The patch that undoes this one."""
    is_slot = inspect.isfunction(owner) and hasattr(type(owner), name)
    return owner, name, getattr(owner, name) if is_slot else vars(owner).get(name, _INHERITED)


def patch(patches: Iterable[Patch]) -> None:
    """Until the scope ends."""
    for each in patches:
        defer(apply, *undoing(*each))
        apply(*each)


def hidden_from_script(patches: Iterable[Patch]) -> list[Patch]:
    """TorchScript knows PyTorch's functions by identity, so it compiles with the originals."""
    original = _script._script_impl  # type: ignore[attr-defined]

    @in_own_scope
    def compile_unpatched(*args: Any, **kwargs: Any) -> Any:
        patch(reversed(originals))
        return original(*args, **kwargs)  # type: ignore[no-untyped-call,unused-ignore]

    patches = [*patches, (_script, "_script_impl", compile_unpatched)]
    originals = [undoing(*each) for each in patches]
    return patches


@scoped
def patched(patches: Iterable[Patch]) -> None:
    patch(hidden_from_script(patches))


class Globals:
    """A module's globals, as attributes."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.__dict__ = names


class _Hook:
    """Its one attribute is a handler, which `install` is given."""

    def __init__(self, install: Callable[[Any], None]) -> None:
        vars(self).update(install=install, handler=None)

    def __setattr__(self, name: str, handler: Any) -> None:
        vars(self)["install"](handler)
        vars(self)[name] = handler


def hook_patch(install: Callable[[Any], None], handler: Any, last: Any = None) -> Patch:
    """For what no attribute holds. `install` gets the handler, and afterwards `last`."""
    hook = _Hook(install)
    vars(hook)["handler"] = last
    return hook, "handler", handler


def method_patch(owner: type, name: str, method: Any) -> Patch:
    """For a type that is written in C."""
    return hook_patch(functools.partial(_C.set_method, owner, name), method, vars(owner)[name])


def subscript_patch(owner: type, name: str, method: Any) -> Patch:
    """For a `__getitem__` that the class inherits from C, and that makes no sequence of it."""

    def install(method: Any) -> None:
        apply(owner, name, method or _INHERITED)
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
