"""The names of a file's inputs, outputs and dynamic axes."""

import collections
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ._errors import ExportError
from ._structure import Leaf, Path

AxisNames = dict[int, str]
DynamicAxes = Mapping[str, Mapping[int, str] | Sequence[int]]


def parameter_names(model: Callable[..., Any], count: int) -> list[str]:
    """The names of forward's first positional arguments."""
    function = model.forward if isinstance(model, torch.nn.Module) else model
    if schema := getattr(function, "schema", None):
        names = [argument.name for argument in schema.arguments if argument.name != "self"]
    else:
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            parameters = []
        names = [
            p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        ]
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
    if isinstance(given, str) or not all(isinstance(name, str) and name for name in given or ()):
        raise ExportError(f"{option} must be a list of names, and is {given!r}")
    names = list(given or ())
    if len(names) > len(defaults):
        raise ExportError(
            f"{option} has {len(names)} names for {len(defaults)} tensors; "
            f"nothing takes {', '.join(map(repr, names[len(defaults) :]))}"
        )
    for name, count in collections.Counter([*names, *taken]).items():
        if count > 1 and name in names:
            raise ExportError(f"the name {name!r} in {option} is given to more than one tensor")
    used = {*names, *taken}
    for name in defaults[len(names) :]:
        while name in used:
            name += "_"
        used.add(name)
        names.append(name)
    return names


def axes_by_name(
    dynamic_axes: DynamicAxes, names: Sequence[str], tensors: Sequence[Leaf]
) -> list[AxisNames]:
    found = []
    for name, leaf in zip(names, tensors, strict=True):
        axes = dynamic_axes.get(name, {})
        if not isinstance(axes, Mapping):
            axes = {axis: f"{name}_dim_{axis}" for axis in axes}
        found.append(_checked(axes, name, leaf.value.dim()))
    return found


def axes_by_position(
    dynamic_shapes: Any,
    names: Sequence[str],
    inputs: Sequence[Leaf],
    parameters: Sequence[str],
    keywords: Sequence[str],
) -> list[AxisNames]:
    """Reads `dynamic_shapes`, which has the structure of forward's arguments."""
    arguments = [*parameters, *keywords]
    if isinstance(dynamic_shapes, Mapping):
        if unknown := [key for key in dynamic_shapes if key not in arguments]:
            raise ExportError(
                f"dynamic_shapes names {unknown[0]!r}, but the arguments are {arguments}"
            )
    elif len(dynamic_shapes) == len(arguments):
        dynamic_shapes = dict(zip(arguments, dynamic_shapes, strict=True))
    else:
        raise ExportError(
            f"dynamic_shapes has {len(dynamic_shapes)} entries for the arguments {arguments}"
        )

    found = []
    for name, leaf in zip(names, inputs, strict=True):
        is_keyword, first, *rest = leaf.path
        spec = dynamic_shapes.get(first if is_keyword else parameters[int(first)])
        for key in rest:
            try:
                spec = (
                    spec
                    if spec is None
                    else getattr(spec, key)
                    if hasattr(spec, "_fields") and isinstance(key, str)
                    else spec[key]
                )
            except (LookupError, TypeError):
                raise ExportError(
                    f"dynamic_shapes does not have the structure of the input {name!r}"
                ) from None
        entries = spec.items() if isinstance(spec, Mapping) else enumerate(spec or ())
        axes = {axis: label for axis, dim in entries if (label := _label(dim, name, axis))}
        found.append(_checked(axes, name, leaf.value.dim()))
    return found


def _label(dim: Any, name: str, axis: int) -> str | None:
    if dim is None or isinstance(dim, int) or dim == torch.export.Dim.STATIC:
        return None
    return dim if isinstance(dim, str) else getattr(dim, "__name__", f"{name}_dim_{axis}")


def _checked(axes: Mapping[int, str], name: str, rank: int) -> AxisNames:
    for axis, label in axes.items():
        if not isinstance(axis, int) or not -rank <= axis < rank:
            raise ExportError(
                f"{name!r} has {rank} axes, so axis {axis!r} ({label}) cannot be dynamic"
            )
        if not isinstance(label, str) or not label:
            raise ExportError(f"axis {axis} of {name!r} needs a name, and has {label!r}")
    return {axis % rank: label for axis, label in axes.items()}
