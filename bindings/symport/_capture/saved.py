"""The contents of one mutable object as they were, for each kind of object."""

import array
import collections
import operator
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils import _pytree as pytree

from .generators import set_state, state_of

SEQUENCES = (list, collections.deque, set)
BUFFERS = (np.ndarray, bytearray, array.array)


class Change(NamedTuple):
    """`table[key]` is `value` now."""

    table: Any
    key: Any
    value: Any


class Place(NamedTuple):
    """Where an object was found. Its table is None if nothing can be put there."""

    name: str
    table: Any = None
    key: Any = None


def join(path: str, name: Any) -> str:
    return f"{path}.{name}" if path else str(name)


def _are_same(now: Iterable[Any], first: Iterable[Any]) -> bool:
    return all(map(operator.is_, now, first))


class Saved:
    """To restore twice, or again after an interrupt, is to restore once."""

    def __init__(self, live: Any, place: Place) -> None:
        self.live, self.place = live, place

    def is_changed(self) -> bool:
        return True

    def restore(self) -> None:
        raise NotImplementedError

    def changes(self) -> Iterator[tuple[str, Change]]:
        name, table, key = self.place
        yield name, Change({} if table is None else table, key, self.live)


class SavedDict(Saved):
    """A subclass may forbid changes or compute its items, so its base does the work."""

    def __init__(self, live: Any, place: Place) -> None:
        super().__init__(live, place)
        is_ordered = isinstance(live, collections.OrderedDict)
        self._base: Any = collections.OrderedDict if is_ordered else dict
        self.first = live.copy() if type(live) is dict else dict(self._base.items(live))

    def _has_same_keys(self) -> bool:
        keys = self._base.keys(self.live)
        return len(keys) == len(self.first) and _are_same(keys, self.first)

    def is_changed(self) -> bool:
        if not self.first:
            return bool(self._base.__len__(self.live))
        values = self._base.values(self.live)
        return not (self._has_same_keys() and _are_same(values, self.first.values()))

    def restore(self) -> None:
        if not self._has_same_keys():
            self._base.clear(self.live)
        for key, value in self.first.items():
            self._base.__setitem__(self.live, key, value)

    def changes(self) -> Iterator[tuple[str, Change]]:
        for key, value in self._base.items(self.live):
            if self.first.get(key) is not value:
                yield join(self.place.name, key), Change(self.live, key, value)


class SavedSequence(Saved):
    def __init__(self, live: Any, place: Place) -> None:
        super().__init__(live, place)
        self._base: Any = next(kind for kind in SEQUENCES if isinstance(live, kind))
        self.first = tuple(self._base.__iter__(live))

    def is_changed(self) -> bool:
        now = tuple(self._base.__iter__(self.live))
        if self._base is set:
            return set(map(id, now)) != set(map(id, self.first))
        return len(now) != len(self.first) or not _are_same(now, self.first)

    def restore(self) -> None:
        self._base.clear(self.live)
        (set.update if self._base is set else self._base.extend)(self.live, self.first)


class SavedBuffer(Saved):
    def __init__(self, live: Any, place: Place) -> None:
        super().__init__(live, place)
        self._first = np.array(live) if isinstance(live, np.ndarray) else live[:]

    def is_changed(self) -> bool:
        now, first = (np.ravel(np.asarray(x)).view(np.uint8) for x in (self.live, self._first))
        return not np.array_equal(now, first)

    def restore(self) -> None:
        if isinstance(self.live, np.ndarray):
            np.copyto(self.live, self._first)
        else:
            self.live[:] = self._first


class SavedSlots(Saved):
    def __init__(self, live: Any, place: Place, names: list[str]) -> None:
        super().__init__(live, place)
        self._names = names
        self.first = self._now()

    def _now(self) -> dict[str, Any]:
        return {name: getattr(self.live, name) for name in self._names if hasattr(self.live, name)}

    def __setitem__(self, name: str, value: Any) -> None:
        object.__setattr__(self.live, name, value)

    def is_changed(self) -> bool:
        now = self._now()
        return now.keys() != self.first.keys() or not _are_same(now.values(), self.first.values())

    def restore(self) -> None:
        for name in self._now().keys() - self.first.keys():
            object.__delattr__(self.live, name)
        for name, value in self.first.items():
            self[name] = value

    def changes(self) -> Iterator[tuple[str, Change]]:
        for name, value in self._now().items():
            if self.first.get(name) is not value:
                yield join(self.place.name, name), Change(self, name, value)


class SavedScript(Saved):
    """The attributes that a ScriptModule keeps in C++. Each read of one gives a new copy."""

    def __init__(self, live: Any, place: Place) -> None:
        super().__init__(live._c, place)
        found = torch._C._jit_debug_module_iterators(self.live)["named_attributes"]  # type: ignore[attr-defined]
        plain = torch.Tensor | int | float | str | None
        self.first = {
            name: value
            for name, value in found
            if all(isinstance(x, plain) for x in pytree.tree_leaves(value))
        }

    def restore(self) -> None:
        def identity(value: Any) -> Any:
            return pytree.tree_map_only(torch.Tensor, id, value)

        for name, value in self.first.items():
            now = self.live.getattr(name)
            if now is not value and identity(now) != identity(value):
                self.live.setattr(name, value)


class SavedGenerator(Saved):
    def __init__(self, live: Any, place: Place) -> None:
        super().__init__(live, place)
        self._first = state_of(live)

    def restore(self) -> None:
        set_state(self.live, self._first)
