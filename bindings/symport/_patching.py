"""Temporary changes to PyTorch's attributes."""

import contextlib
import inspect
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

# The owner, the attribute's name, and what takes its place.
Patch = tuple[Any, str, Any]

_INHERITED = object()

# Exports and traces patch PyTorch and seed the global generators, so they take turns.
turn = threading.RLock()


@contextlib.contextmanager
def patched(patches: Iterable[Patch]) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for owner, name, replacement in patches:
            is_slot = inspect.isfunction(owner) and hasattr(type(owner), name)
            own = getattr(owner, name) if is_slot else vars(owner).get(name, _INHERITED)
            setattr(owner, name, replacement)
            if own is _INHERITED:
                undo.callback(delattr, owner, name)
            else:
                undo.callback(setattr, owner, name, own)
        yield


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
