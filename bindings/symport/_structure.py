"""Takes nested arguments and results apart into tensors, and puts them together again."""

import copy
import dataclasses
import enum
import itertools
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence
from torch.utils import _pytree as pytree

from ._errors import ExportError

# The keys, indices and attribute names that lead to a leaf.
Path = tuple[str | int, ...]

_DEEPEST = 100
_MOST_CONTAINERS = 200_000
_NOT_CONTAINERS = (torch.nn.Module, type, types.ModuleType, enum.Enum, torch.Tensor, np.ndarray)
_LEAVES = (torch.Tensor, np.ndarray, np.number, np.bool_, int, float)


class _Parts(NamedTuple):
    """A container's children by key, and how to make one like it of others."""

    children: list[tuple[str | int, Any]]
    like: Callable[[list[Any]], Any]
    is_object: bool = False


@dataclasses.dataclass(frozen=True)
class Leaf:
    path: Path
    value: Any
    # In a PackedSequence, whose tensors only make sense together.
    is_packed: bool = False
    # In an object that is no container, such as a cache with its counters.
    is_in_object: bool = False


def leaves(tree: Any) -> list[Leaf]:
    """The tensors and Python numbers, in order."""
    return [x for x in all_leaves(tree) if isinstance(x.value, torch.Tensor | int | float)]


def array_leaves(tree: Any) -> list[Leaf]:
    return [leaf for leaf in all_leaves(tree) if isinstance(leaf.value, np.ndarray)]


def tensor_leaves(tree: Any) -> list[Leaf]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf.value, torch.Tensor)]


def with_tensors(tree: Any, tensors: Iterable[torch.Tensor]) -> Any:
    """A copy of the containers, which the model may change, around other tensors."""
    return _rebuild(tree, iter(tensors), frozenset())


def all_leaves(tree: Any) -> Iterator[Leaf]:
    """With NumPy's arrays and numbers."""
    return _leaves(Leaf((), tree), frozenset(), itertools.count(1))


def children_of(tree: Any) -> dict[str | int, Any] | None:
    parts = None if isinstance(tree, _LEAVES) else _parts(tree)
    return dict(parts.children) if parts else None


def _leaves(at: Leaf, above: frozenset[int], containers: Iterator[int]) -> Iterator[Leaf]:
    tree = at.value
    if len(at.path) > _DEEPEST:
        raise ExportError(f"an argument or a result is nested more than {_DEEPEST} levels deep")
    if isinstance(tree, _LEAVES):
        yield at
    elif id(tree) not in above and (parts := _parts(tree)):
        if next(containers) > _MOST_CONTAINERS:
            raise ExportError(f"the arguments or results hold over {_MOST_CONTAINERS:,} containers")
        flags = at.is_packed or isinstance(tree, PackedSequence), at.is_in_object or parts.is_object
        for key, child in parts.children:
            yield from _leaves(Leaf((*at.path, key), child, *flags), above | {id(tree)}, containers)


def _rebuild(tree: Any, tensors: Iterator[torch.Tensor], above: frozenset[int]) -> Any:
    if isinstance(tree, torch.Tensor):
        return next(tensors)
    if id(tree) in above or not (parts := _parts(tree)):
        return tree
    return parts.like([_rebuild(child, tensors, above | {id(tree)}) for _, child in parts.children])


def _parts(tree: Any) -> _Parts | None:
    kind = type(tree)
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return _Parts(
            list(zip(tree._fields, tree, strict=True)), lambda new: tuple.__new__(kind, new)
        )
    if isinstance(tree, tuple | list):
        return _Parts(list(enumerate(tree)), kind)
    if isinstance(tree, Mapping):
        children: list[tuple[str | int, Any]] = [(str(key), tree[key]) for key in tree]
        return _Parts(children, lambda new: _mapping_like(tree, new))
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        return _attributes(tree, [field.name for field in dataclasses.fields(tree)])
    if kind in pytree.SUPPORTED_NODES:
        node = pytree.SUPPORTED_NODES[kind]
        items, context = node.flatten_fn(tree)
        return _Parts(list(enumerate(items)), lambda new: node.unflatten_fn(new, context))
    # Any other object that holds tensors, such as a cache of keys and values.
    is_function = callable(tree) and not hasattr(kind, "__getitem__")
    if is_function or isinstance(tree, _NOT_CONTAINERS):
        return None
    names = [*getattr(tree, "__dict__", ()), *(x for x in slots_of(kind) if hasattr(tree, x))]
    return _attributes(tree, names)._replace(is_object=True) if names else None


def slots_of(kind: type) -> list[str]:
    return [
        name
        for base in reversed(kind.__mro__)
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    ]


def _mapping_like(old: Mapping[Any, Any], values: list[Any]) -> Any:
    if not isinstance(old, MutableMapping):
        return dict(zip(old, values, strict=True))
    new = copy.copy(old)
    for key, value in zip(old, values, strict=True):
        new[key] = value
    return new


def _attributes(tree: Any, names: list[str]) -> _Parts:
    def like(values: list[Any]) -> Any:
        if all(value is getattr(tree, name) for name, value in zip(names, values, strict=True)):
            return tree
        new = copy.copy(tree)
        for name, value in zip(names, values, strict=True):
            object.__setattr__(new, name, value)
        return new

    return _Parts([(name, getattr(tree, name)) for name in names], like)
