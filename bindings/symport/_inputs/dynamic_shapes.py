"""Reads the axes that `dynamic_axes` or `dynamic_shapes` makes dynamic."""

import dataclasses
import inspect
import numbers
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.export import Dim

from .. import _C
from .._errors import ExportError, UsageError
from .._structure import Leaf, Path, leaves
from . import naming
from .example import Example

AxisNames = dict[int, str]
DynamicAxes = Mapping[str, Mapping[int, str] | Sequence[int] | None]


@dataclasses.dataclass
class InputAxes:
    names: list[AxisNames]  # for each input
    rules: dict[str, "_C.AxisRule"] = dataclasses.field(default_factory=dict)
    # Dim.AUTO is static if the model fixes its size, and Dim.DYNAMIC must not be.
    optional: set[str] = dataclasses.field(default_factory=set)
    required: set[str] = dataclasses.field(default_factory=set)

    def specs(self, example: Example) -> list["_C.InputSpec"]:
        inputs = zip(example.names, self.names, example.program.inputs, strict=True)
        return [_C.InputSpec(name, axes, not leaf.is_packed) for name, axes, leaf in inputs]

    def settle(self, fixed: Sequence[str]) -> bool:
        """Takes the axes that had no other size. Says whether any has become static."""
        if refused := sorted(self.required.intersection(fixed)):
            raise ExportError(
                f"{', '.join(refused)} is Dim.DYNAMIC, but the model ran at no other size of it. "
                "Use Dim.AUTO, or give inputs of another size in verify_inputs."
            )
        static = self.optional.intersection(fixed)
        self.names = [{i: x for i, x in axes.items() if x not in static} for axes in self.names]
        self.rules = {name: rule for name, rule in self.rules.items() if name not in static}
        return bool(static)


def input_axes(example: Example, dynamic_axes: DynamicAxes | None, shapes: Any) -> InputAxes:
    if shapes is None and dynamic_axes is None:
        shapes = example.dynamic_shapes
    if hasattr(shapes, "dynamic_shapes"):  # a ShapesCollection or AdditionalInputs
        shapes = shapes.dynamic_shapes(example.program.model, *example.program.arguments)
    if not shapes:
        return InputAxes(axes_by_name(dynamic_axes or {}, example.names, example.program.inputs))
    specs = _specs_by_leaf(example, shapes)
    found = InputAxes([])
    for name, leaf in zip(example.names, example.program.inputs, strict=True):
        found.names.append(_read_spec(specs[leaf.path], name, leaf.value, found))
    return found


def axes_by_name(
    dynamic_axes: DynamicAxes, names: Sequence[str], tensors: Sequence[Leaf]
) -> list[AxisNames]:
    if not isinstance(dynamic_axes, Mapping):
        raise UsageError(f"dynamic_axes must be a dict by name, and is {dynamic_axes!r}")
    found = []
    for name, leaf in zip(names, tensors, strict=True):
        axes = dynamic_axes.get(name, None)
        if isinstance(axes, list | tuple | set | range | None):
            axes = {axis: f"{name}_dim_{axis}" for axis in axes or ()}
        if not isinstance(axes, Mapping):
            raise UsageError(
                f"dynamic_axes[{name!r}] must be like {{0: 'batch'}} or [0], and is {axes!r}"
            )
        for axis, label in axes.items():
            if not isinstance(label, str) or not label:
                raise UsageError(f"axis {axis} of {name!r} needs a name, and has {label!r}")
        found.append({_index(axis, name, leaf.value): label for axis, label in axes.items()})
    return found


def _index(axis: Any, name: str, tensor: torch.Tensor) -> int:
    rank = tensor.dim()
    if not isinstance(axis, numbers.Integral) or not -rank <= int(axis) < rank:
        raise UsageError(f"{name!r} has {rank} axes, so axis {axis!r} cannot be dynamic")
    return int(axis) % rank


def _read_spec(spec: Any, name: str, tensor: torch.Tensor, found: InputAxes) -> AxisNames:
    if not _is_tensor_spec(spec) or (isinstance(spec, list | tuple) and len(spec) != tensor.dim()):
        raise UsageError(
            f"dynamic_shapes has {spec!r} for {name!r}, which needs a dict by axis, or a tuple "
            f"of {tensor.dim()}"
        )
    names = {}
    for axis, dim in spec.items() if isinstance(spec, Mapping) else enumerate(spec or ()):
        index = _index(axis, name, tensor)
        size, where = tensor.shape[index], f"axis {index} of {name!r}"
        hint = getattr(getattr(dim, "type", None), "name", None)
        if isinstance(dim, int) and dim != size:
            raise UsageError(f"dynamic_shapes fixes {where} at {dim}, but the example has {size}")
        if isinstance(dim, int | None) or hint == "STATIC":
            continue
        if hint:
            names[index] = f"{name}_dim_{index}"
            (found.optional if hint == "AUTO" else found.required).add(names[index])
        elif isinstance(dim, Dim) or (isinstance(dim, str) and dim):
            names[index] = dim if isinstance(dim, str) else dim.__name__
        else:
            raise UsageError(f"dynamic_shapes has {dim!r} for {where}, which is not a Dim")
        if not isinstance(dim, str):
            _add_rules(dim, names[index], size, where, found)
    return names


def _add_rules(dim: Any, label: str, size: int, where: str, found: InputAxes) -> None:
    root = getattr(dim, "root", dim)
    offset = dim.fn(0) if root is not dim else 0
    scale = dim.fn(1) - offset if root is not dim else 1
    least = root.min or 0
    most = root.max if isinstance(root.max, int) else sys.maxsize
    root_size, remainder = divmod(size - offset, scale)
    if remainder or not least <= root_size <= most:
        raise UsageError(f"{where} is {size} in the example, which {dim!r} does not allow")
    if root is dim:
        found.rules[label] = _C.AxisRule(least, most)
    else:
        found.rules[label] = _C.AxisRule(0, sys.maxsize, root.__name__, scale, offset)
        found.rules.setdefault(root.__name__, _C.AxisRule(max(least, 1), most))


def _is_tensor_spec(spec: Any) -> bool:
    if isinstance(spec, Mapping):
        return all(isinstance(key, int) for key in spec)
    if isinstance(spec, list | tuple):
        return not any(isinstance(part, Mapping | list | tuple) for part in spec)
    return spec is None


def _specs_by_leaf(example: Example, shapes: Any) -> dict[Path, Any]:
    """`shapes` has the structure of forward's arguments."""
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
            or all(_is_tensor_spec(x) for k, x in zip(bound, shapes, strict=True) if k in groups)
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
    if _is_tensor_spec(spec) or not isinstance(spec, Mapping | list | tuple):
        yield spec
    else:
        for part in spec.values() if isinstance(spec, Mapping) else spec:
            yield from _flat_specs(part)
