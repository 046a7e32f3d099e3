"""Finds the tensors of other arguments that take the places of the example's."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from .._capture.program import Program
from .._structure import children_of, tensor_leaves
from . import naming

_MISSING = object()


class Unlike(TypeError):
    """The arguments are not like the example's."""


def tensors_in_place(
    program: Program, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[torch.Tensor]:
    """Arguments and keys go by name, and all that is no tensor must be as in the example.

    Tensors alone may also stand for the graph's inputs, in order.
    """
    example = _by_name(program.model, *program.arguments)
    try:
        return _match_all(program.model, example, _by_name(program.model, args, kwargs))
    except Unlike:
        if kwargs or len(args) != len(program.inputs) or not all(map(torch.is_tensor, args)):
            raise
    fixed = {name: x for name, x in example.items() if x is not None and not tensor_leaves(x)}
    _match_all(program.model, fixed, {})
    return list(args)


def _by_name(model: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    named = dict(zip(naming.parameter_names(model, len(args)), args, strict=True))
    if twice := named.keys() & kwargs.keys():
        raise Unlike(f"{min(twice)!r} is given both by position and by name")
    return named | dict(kwargs)


def _match_all(model: Any, example: dict[str, Any], given: dict[str, Any]) -> list[torch.Tensor]:
    signature = naming.signature_of(model)
    parameters = signature.parameters.values() if signature else ()
    defaults = {x.name: x.default for x in parameters if x.default is not x.empty}
    if unknown := [name for name in given if name not in example and name not in defaults]:
        raise Unlike(f"the example has no argument {unknown[0]!r}, only {list(example)}")
    found: list[torch.Tensor] = []
    for name in example | given:
        default = defaults.get(name, _MISSING)
        if name not in given and (default is _MISSING or tensor_leaves(example[name])):
            raise Unlike(f"the argument {name!r} is missing")
        if name not in example and given[name] is not default and tensor_leaves(given[name]):
            raise Unlike(f"the example has no argument {name!r}, so the graph has no input for it")
        if name in example or given[name] is not default:
            found += _match(example.get(name, default), given.get(name, default), name, frozenset())
    return found


def _match(example: Any, given: Any, name: str, above: frozenset[int]) -> Iterator[torch.Tensor]:
    if isinstance(example, torch.Tensor):
        if not isinstance(given, torch.Tensor):
            way = "; convert it with torch.from_numpy" if isinstance(given, np.ndarray) else ""
            raise Unlike(f"{name!r} must be a tensor, and is {type(given).__name__}{way}")
        yield given
        return
    if id(example) in above:
        return
    ours, theirs = children_of(example), children_of(given)
    if ours is None or theirs is None:
        if ours is not None and tensor_leaves(example):
            raise Unlike(f"{name!r} must be like the example's, and is {type(given).__name__}")
        if example is not given and not _is_equal(example, given):
            shown = "a tensor" if tensor_leaves(given) else repr(given)
            raise Unlike(
                f"{name!r} is {shown}, and the graph has the example's {example!r} in its place. "
                "Only tensors are inputs."
            )
        return
    if isinstance(example, tuple | list) and isinstance(given, tuple | list):
        ours, theirs = dict(enumerate(ours.values())), dict(enumerate(theirs.values()))
    if ours.keys() != theirs.keys():
        raise Unlike(f"{name!r} has the parts {list(theirs)}, and the example's has {list(ours)}")
    for key, part in ours.items():
        yield from _match(part, theirs[key], f"{name}.{key}", above | {id(example)})


def _is_equal(example: Any, given: Any) -> bool:
    if isinstance(given, torch.Tensor):
        return False
    both_nan = isinstance(example, float) and example != example and given != given
    return both_nan or bool(np.array_equal(example, given))
