"""opt_einsum, which torch.einsum too asks for the order in which to multiply its operands.

It compares many products of sizes to find the cheapest order. Every order gives the same result, so
it gets plain sizes, and none of those comparisons is a guard.
"""

import sys
from typing import Any

import torch

from .._patching import Patch
from .einx_calls import einx_patches
from .numbers import value_of
from .recording import paused, while_recording


def _with_plain_shape(operand: Any) -> Any:
    """An expression that is made ahead of its operands has a named tuple for each."""
    is_shape = isinstance(operand, tuple) and hasattr(operand, "shape")
    return type(operand)(tuple(map(value_of, operand[0]))) if is_shape else operand


def _order(_: Any, original: Any, *operands: Any, **options: Any) -> Any:
    # Any other caller gets the costs too.
    if not options.get("einsum_call") and sys._getframe(2).f_code is not torch.einsum.__code__:
        return original(*operands, **options)
    with paused():
        # Only einsum itself is right whether or not an axis of size 1 is broadcast.
        return original(*map(_with_plain_shape, operands), **{**options, "use_blas": False})


def contraction_patches() -> list[Patch]:
    modules = (sys.modules.get(name) for name in ("opt_einsum", "opt_einsum.contract"))
    ordering = [while_recording(module, "contract_path", _order) for module in modules if module]
    return [*ordering, *einx_patches()]
