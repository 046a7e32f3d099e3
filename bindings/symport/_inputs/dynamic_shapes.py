"""Reads the axes that `dynamic_axes` or `dynamic_shapes` makes dynamic."""

import dataclasses
import numbers
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export import Dim

from .. import _C
from .._errors import ExportError, UsageError
from .._structure import Leaf
from .example import Example
from .shape_specs import is_tensor_spec, specs_by_leaf

AxisNames = dict[int, str]
DynamicAxes = Mapping[str, Mapping[int, str] | Sequence[int] | None]

# These labels say that a size is unknown, and not that two sizes are equal.
_UNKNOWN = ("?", "*", "-1", "None")


@dataclasses.dataclass
class InputAxes:
    names: list[AxisNames]  # for each input
    rules: dict[str, "_C.AxisRule"] = dataclasses.field(default_factory=dict)
    # Dim.AUTO is static if the model fixes its size, and Dim.DYNAMIC must not be.
    optional: set[str] = dataclasses.field(default_factory=set)
    required: set[str] = dataclasses.field(default_factory=set)
    labels: dict[str, str] = dataclasses.field(default_factory=dict)  # new ones, by the old

    def label(self, name: str) -> str:
        return self.labels.get(name, name)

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
    if shapes := _resolved(example, shapes):
        return _read_shapes(example, shapes, {})
    given = axes_by_name(dynamic_axes or {}, example.names, example.program.inputs)
    if not (declared := _resolved(example, example.dynamic_shapes)):
        return InputAxes(given)
    # What the model itself declares stays dynamic, and dynamic_axes names it or adds to it.
    labels: dict[str, str] = {}
    for own, wanted in zip(_read_shapes(example, declared, {}).names, given, strict=True):
        labels = {own[axis]: wanted[axis] for axis in wanted if axis in own} | labels
    found = _read_shapes(example, declared, labels)
    found.names = [wanted | own for own, wanted in zip(found.names, given, strict=True)]
    return found


def _resolved(example: Example, shapes: Any) -> Any:
    if hasattr(shapes, "dynamic_shapes"):  # a ShapesCollection or AdditionalInputs
        return shapes.dynamic_shapes(example.program.model, *example.program.arguments)
    return shapes


def _read_shapes(example: Example, shapes: Any, labels: dict[str, str]) -> InputAxes:
    specs = specs_by_leaf(example, shapes)
    found = InputAxes([], labels=labels)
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
        labels = {_index(axis, name, leaf.value): label for axis, label in axes.items()}
        found.append({i: f"{name}_dim_{i}" if x in _UNKNOWN else x for i, x in labels.items()})
    return found


def _index(axis: Any, name: str, tensor: torch.Tensor) -> int:
    rank = tensor.dim()
    if not isinstance(axis, numbers.Integral) or not -rank <= int(axis) < rank:
        raise UsageError(f"{name!r} has {rank} axes, so axis {axis!r} cannot be dynamic")
    return int(axis) % rank


def _read_spec(spec: Any, name: str, tensor: torch.Tensor, found: InputAxes) -> AxisNames:
    if not is_tensor_spec(spec) or (isinstance(spec, list | tuple) and len(spec) != tensor.dim()):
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
            names[index] = found.label(f"{name}_dim_{index}")
            (found.optional if hint == "AUTO" else found.required).add(names[index])
        elif isinstance(dim, Dim) or (isinstance(dim, str) and dim):
            names[index] = found.label(dim if isinstance(dim, str) else dim.__name__)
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
        base = found.label(root.__name__)
        found.rules[label] = _C.AxisRule(0, sys.maxsize, base, scale, offset)
        found.rules.setdefault(base, _C.AxisRule(max(least, 1), most))
