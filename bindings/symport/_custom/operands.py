"""A call's arguments while it is lowered, when its tensors have types but no contents."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .. import _C
from .._calls import FunctionCall, flat_tensors


@dataclasses.dataclass(frozen=True, eq=False)
class Operand:
    """An argument that is a value of the graph: a tensor, or a number that was traced."""

    index: int
    dtype: torch.dtype
    shape: tuple[int | _C.Dim, ...]
    is_number: bool
    number: float | _C.Dim | None  # None unless it is a constant or a size
    literal: torch.Tensor | None  # a constant that is no weight

    @property
    def is_constant_number(self) -> bool:
        return isinstance(self.number, int | float)


def operands_in(arguments: Sequence[Any]) -> list[Operand]:
    return [leaf for leaf in pytree.tree_leaves(arguments) if isinstance(leaf, Operand)]


def substitute(arguments: Sequence[Any], change: Callable[[Operand], Any]) -> list[Any]:
    return list(pytree.tree_map_only(Operand, change, arguments))


def bind(
    call: FunctionCall | None, arguments: Sequence[Any], change: Callable[[Operand], Any]
) -> tuple[Sequence[Any], dict[str, Any]]:
    """The arguments as the function (or without one the operator) got them, but for `change`."""
    if call is None:
        return substitute(arguments, change), {}
    first_lifted = len(arguments) - len(call.lifted)
    stay_plain = [x.index >= first_lifted and x.is_constant_number for x in arguments]
    pairs = zip(arguments, stay_plain, strict=True)
    return call.bind([x.number if is_plain else change(x) for x, is_plain in pairs])


@dataclasses.dataclass(frozen=True)
class KernelCall:
    """A user's kernel for an operator, which runs on the inputs of the operator's node."""

    kernel: Callable[..., Any]
    arguments: Sequence[Any]

    def run(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        def supply(operand: Operand) -> Any:
            tensor = tensors[operand.index]
            return tensor.item() if operand.is_number else tensor.clone()

        return flat_tensors(self.kernel(*substitute(self.arguments, supply)))
