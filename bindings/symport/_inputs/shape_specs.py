"""Finds each tensor's part of `dynamic_shapes`, which has the structure of forward's arguments."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.export import Dim

from .._errors import UsageError
from .._structure import Path, leaves
from . import naming
from .example import Example


def is_tensor_spec(spec: Any) -> bool:
    if isinstance(spec, Mapping):
        return all(isinstance(key, int) for key in spec)
    if isinstance(spec, list | tuple):
        return not any(isinstance(part, Mapping | list | tuple) for part in spec)
    return spec is None


def specs_by_leaf(example: Example, shapes: Any) -> dict[Path, Any]:
    args, keywords = example.program.arguments
    specs = {}
    for (is_keyword, key), spec in _specs_by_argument(example, shapes).items():
        inside = leaves(keywords[str(key)] if is_keyword else args[int(key)])
        tensors = [leaf for leaf in inside if isinstance(leaf.value, torch.Tensor)]
        try:
            parts = {leaf.path: _follow(spec, leaf.path) for leaf in inside}
        except (LookupError, TypeError, AttributeError):
            # For a dataclass or a cache, torch.export takes lists in the order of the tensors.
            flat = list(_flat_specs(spec))
            in_order = inside if len(flat) == len(inside) else tensors
            if len(flat) != len(in_order):
                raise UsageError(
                    f"dynamic_shapes does not have the structure of the argument {key!r}"
                ) from None
            parts = {leaf.path: part for leaf, part in zip(in_order, flat, strict=True)}
        for leaf in inside:
            part = parts.get(leaf.path)
            if isinstance(leaf.value, torch.Tensor):
                specs[(is_keyword, key, *leaf.path)] = part
            elif part not in (None, Dim.STATIC, Dim.AUTO, leaf.value):
                raise UsageError(
                    f"dynamic_shapes makes the number {leaf.value} in the argument {key!r} "
                    "dynamic, but only tensors become inputs. Pass it as a tensor."
                )
    return specs


def _specs_by_argument(example: Example, shapes: Any) -> dict[Path, Any]:
    """By the first two steps of a leaf's path. `*args` and `**kwargs` may be nested or flat."""
    model, (args, keywords) = example.program.model, example.program.arguments
    signature = naming.signature_of(model)
    parameters = signature.parameters if signature else {}
    positional = naming.parameter_names(model, len(args))
    named = [*(name for name in parameters if name in keywords), *keywords]
    paths: dict[str, Path] = {name: (0, i) for i, name in enumerate(positional)}
    paths |= {name: (1, name) for name in named}
    groups = {
        parameter.name: [name for name in names if name not in parameters]
        for parameter in parameters.values()
        for kind, names in (
            (inspect.Parameter.VAR_POSITIONAL, positional),
            (inspect.Parameter.VAR_KEYWORD, keywords),
        )
        if parameter.kind == kind and any(name not in parameters for name in names)
    }
    if isinstance(shapes, list | tuple):
        bound = [name for name in parameters if name in paths or name in groups]
        is_flat = len(shapes) == len(paths) and (
            len(bound) != len(paths)
            or all(is_tensor_spec(x) for k, x in zip(bound, shapes, strict=True) if k in groups)
        )
        if not is_flat and len(shapes) != len(bound):
            raise UsageError(
                f"dynamic_shapes has {len(shapes)} entries for the arguments {list(paths)}"
            )
        shapes = dict(zip(paths if is_flat else bound, shapes, strict=True))
    if not isinstance(shapes, Mapping):
        raise UsageError(f"dynamic_shapes must be a dict, a tuple or a list, and is {shapes!r}")
    by_name = dict(shapes)
    for group, names in groups.items():
        nested = by_name.pop(group, None) or {}
        by_name |= nested if isinstance(nested, Mapping) else zip(names, nested, strict=False)
    if unknown := [key for key, spec in by_name.items() if key not in paths and spec is not None]:
        raise UsageError(
            f"dynamic_shapes names {unknown[0]!r}, but the arguments are {list(paths)}"
        )
    return {path: by_name.get(name) for name, path in paths.items()}


def _follow(spec: Any, path: Path) -> Any:
    for key in path:
        if spec is not None:
            spec = getattr(spec, str(key)) if hasattr(spec, "_fields") else spec[key]
    return spec


def _flat_specs(spec: Any) -> Iterator[Any]:
    if is_tensor_spec(spec) or not isinstance(spec, Mapping | list | tuple):
        yield spec
    else:
        for part in spec.values() if isinstance(spec, Mapping) else spec:
            yield from _flat_specs(part)
