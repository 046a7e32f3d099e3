"""The names of a file's inputs and outputs."""

import collections
import inspect
from collections.abc import Collection, Sequence
from typing import Any

import torch

from .._errors import UsageError
from .._structure import Leaf, Path


def signature_of(model: Any) -> inspect.Signature | None:
    """Of forward, scripted or not."""
    function = model.forward if isinstance(model, torch.nn.Module) else model
    if not isinstance(function, torch.ScriptMethod | torch.jit.ScriptFunction):
        try:
            return inspect.signature(function)
        except (TypeError, ValueError):
            return None
    parameter = inspect.Parameter
    schema: Any = function.schema
    return inspect.Signature(
        [
            parameter(
                argument.name if argument.name.isidentifier() else f"input_{i}",
                parameter.KEYWORD_ONLY if argument.kwarg_only else parameter.POSITIONAL_OR_KEYWORD,
                default=argument.default_value if argument.has_default_value() else parameter.empty,
            )
            for i, argument in enumerate(schema.arguments)
            if i > 0 or not isinstance(function, torch.ScriptMethod)
        ],
        __validate_parameters__=False,
    )


def parameter_names(model: Any, count: int) -> list[str]:
    """The names of forward's first positional arguments."""
    signature = signature_of(model)
    parameters = signature.parameters.values() if signature else ()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [names[i] if i < len(names) else f"input_{i}" for i in range(count)]


def default_input_names(inputs: Sequence[Leaf], parameters: Sequence[str]) -> list[str]:
    def name(path: Path) -> str:
        is_keyword, first, *rest = path
        return "_".join(map(str, [first if is_keyword else parameters[int(first)], *rest]))

    return [name(leaf.path) for leaf in inputs]


def default_output_names(outputs: Sequence[Leaf]) -> list[str]:
    def name(path: Path) -> str:
        is_keyed = bool(path) and isinstance(path[0], str)
        return "_".join(map(str, path if is_keyed else ("output", *path)))

    return [name(leaf.path) for leaf in outputs]


def choose_names(
    option: str, given: Sequence[str] | None, defaults: Sequence[str], taken: Sequence[str]
) -> list[str]:
    """The user's names, then defaults that clash with nothing."""
    is_list = isinstance(given, Collection | None) and not isinstance(given, str)
    if not is_list or not all(isinstance(name, str) and name for name in given or ()):
        raise UsageError(f"{option} must be a list of names, and is {given!r}")
    names = list(given or ())
    if len(names) > len(defaults):
        raise UsageError(
            f"{option} has {len(names)} names for {len(defaults)} tensors; "
            f"nothing takes {', '.join(map(repr, names[len(defaults) :]))}. A Python number is "
            "fixed in the file and has no name, unless you make it a tensor."
        )
    for name, count in collections.Counter([*names, *taken]).items():
        if count > 1 and name in names:
            raise UsageError(f"the name {name!r} in {option} is given to more than one tensor")
    used = {*names, *taken}
    for name in defaults[len(names) :]:
        while name in used:
            name += "_"
        used.add(name)
        names.append(name)
    return names
