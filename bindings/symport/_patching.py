"""Temporary changes to PyTorch's attributes."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

# The owner, the attribute's name, and what takes its place.
Patch = tuple[Any, str, Any]

_INHERITED = object()


@contextlib.contextmanager
def patched(patches: Iterable[Patch]) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for owner, name, replacement in patches:
            own = vars(owner).get(name, _INHERITED)
            setattr(owner, name, replacement)
            if own is _INHERITED:
                undo.callback(delattr, owner, name)
            else:
                undo.callback(setattr, owner, name, own)
        yield
