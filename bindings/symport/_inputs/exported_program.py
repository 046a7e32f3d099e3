"""An ExportedProgram as a model with an example and dynamic shapes."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export import Dim, ExportedProgram, ShapesCollection
from torch.export.graph_signature import InputKind
from torch.fx._pytree import tree_flatten_spec
from torch.utils import _pytree as pytree

from .._errors import UsageError

# torch.export reasons as if no size were below this, and its programs take 0 and 1 all the same.
_NOMINAL_LEAST = 2


def as_model(
    program: ExportedProgram, args: Sequence[Any], kwargs: Mapping[str, Any] | None
) -> tuple[Any, tuple[Any, ...], dict[str, Any], ShapesCollection]:
    """The module, which checks the program's conditions, its arguments, and their shapes."""
    example = (tuple(args), dict(kwargs or {})) if args or kwargs else program.example_inputs
    if example is None:
        raise UsageError("the ExportedProgram has no example inputs; pass them as args")
    # The shapes are found by each tensor's identity, and one tensor may be given twice.
    leaves = pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, _leaves(program, example))
    shapes = _dynamic_shapes(program, leaves)
    program = copy.copy(program)
    program.example_inputs = example = pytree.tree_unflatten(leaves, program.call_spec.in_spec)
    # PyTorch warns here of its own use of what it has deprecated.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return program.module(), example[0], example[1], shapes


def _leaves(program: ExportedProgram, example: Any) -> list[Any]:
    """In the program's order."""
    structure = program.call_spec.in_spec
    try:
        leaves = tree_flatten_spec(example, structure)
    except (LookupError, TypeError, RuntimeError):
        leaves = []
    if not len(leaves) == len(pytree.tree_leaves(example)) == structure.num_leaves:
        raise UsageError(
            "args and kwargs do not have the structure that the ExportedProgram takes, which is "
            f"{pytree.treespec_pprint(structure)}. Leave them out to use its own example."
        )
    return leaves


def _dynamic_shapes(program: ExportedProgram, leaves: Sequence[Any]) -> ShapesCollection:
    placeholders = program.graph.find_nodes(op="placeholder")
    inputs = {
        node.name: node.meta.get("val")
        for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True)
        if spec.kind == InputKind.USER_INPUT
    }
    sizes = {name: _dynamic_sizes(name, declared) for name, declared in inputs.items()}
    # The program keeps no names for its sizes, so each is named after its first axis.
    names: dict[Any, str] = {}
    for name, dynamic in sizes.items():
        for axis, size in dynamic.items():
            names.setdefault(size, f"{name}_dim_{axis}")

    def as_dim(size: Any) -> Any:
        root, *others = size.free_symbols
        offset, term = size.as_coeff_Add()
        scale, factor = term.as_coeff_Mul()
        if others or factor != root or scale < 1 or root not in program.range_constraints:
            return Dim(names[size])
        bounds = program.range_constraints[root]
        dim = Dim(
            names.setdefault(root, f"{names[size]}_base"),
            min=int(bounds.lower) if bounds.lower > _NOMINAL_LEAST or size != root else None,
            max=int(bounds.upper) if bounds.upper.is_Integer else None,
        )
        dim = dim if scale == 1 else int(scale) * dim
        return dim + int(offset) if offset else dim

    shapes = ShapesCollection()
    for leaf, dynamic in zip(leaves, sizes.values(), strict=True):
        if dynamic:
            shapes[leaf] = {axis: as_dim(size) for axis, size in dynamic.items()}
    return shapes


def _dynamic_sizes(name: str, declared: Any) -> dict[int, Any]:
    if isinstance(declared, torch.SymInt | torch.SymFloat):
        raise UsageError(
            f"the ExportedProgram's input {name!r} is a dynamic Python number, but only tensors "
            "become inputs. Pass it as a tensor, and call item() on it in forward."
        )
    shape: Any = declared.shape if isinstance(declared, torch.Tensor) else ()
    sizes = {axis: size.node.expr for axis, size in enumerate(shape) if not isinstance(size, int)}
    return {axis: size for axis, size in sizes.items() if size.free_symbols}
