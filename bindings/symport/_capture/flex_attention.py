"""flex_attention as plain operators. The user's functions get all positions at once."""

import math
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from .._errors import ExportError, users_line
from .._patching import Patch, copy_of, redirection
from .numbers import value_of
from .recording import active_recorder, paused

_MODULE = "torch.nn.attention.flex_attention"


class _ChainedIndices(TorchFunctionMode):
    """For single positions, `table[b][i]` is `table[b, i]`. Only the second broadcasts."""

    def __init__(self) -> None:
        super().__init__()
        self._sources: dict[torch.Tensor, tuple[torch.Tensor, tuple[Any, ...]]] = {}

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not torch.Tensor.__getitem__:
            return func(*args, **kwargs or {})
        table, earlier = self._sources.get(args[0], (args[0], ()))
        indices = (*earlier, *(args[1] if isinstance(args[1], tuple) else args[1:]))
        result = table[indices]
        if any(isinstance(index, torch.Tensor) for index in indices):
            self._sources[result] = table, indices
        return result


def _everywhere(function: Callable[..., Any], *args: torch.Tensor) -> torch.Tensor:
    """It is written for one position, so the last one is asked on its own as well."""
    with _ChainedIndices():
        result: torch.Tensor = function(*args)
    with paused():
        if all(x.numel() for x in args):
            alone = function(*(x.flatten()[-1] for x in args))
            last = result.flatten()[-1]
            if result.dim() not in (0, 4) or not last.isclose(alone, 1e-3, equal_nan=True):
                raise ExportError(
                    f"{users_line()}: flex_attention's {function.__name__} gives other results "
                    "when its indices are tensors that broadcast. Write it with elementwise "
                    "operators and indexing."
                )
    return result


def _attend(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    score_mod: Any = None,
    block_mask: Any = None,
    scale: Any = None,
    enable_gqa: bool = False,
    return_lse: bool = False,
    kernel_options: Any = None,
    *,
    return_aux: Any = None,
) -> Any:
    module = sys.modules[_MODULE]
    if enable_gqa:
        key, value = (x.repeat_interleave(query.size(1) // x.size(1), 1) for x in (key, value))
    wide = torch.promote_types(query.dtype, torch.float32)
    scores = query.to(wide) @ key.to(wide).mT * (query.size(3) ** -0.5 if scale is None else scale)
    positions = [
        torch.arange(size, device=query.device).view([-1 if i == axis else 1 for i in range(4)])
        for axis, size in enumerate(scores.shape)
    ]
    if score_mod:
        scores = _everywhere(score_mod, scores, *positions).expand_as(scores)
    if block_mask is not None and block_mask.mask_mod is not module.noop_mask:
        scores = torch.where(_everywhere(block_mask.mask_mod, *positions), scores, -math.inf)
    elif block_mask is not None:
        with paused():
            if not block_mask.to_dense().all():
                raise ExportError(
                    f"{users_line()}: PyTorch heeds the blocks of a BlockMask only when it "
                    "compiles flex_attention. Give the mask a mask_mod that says the same."
                )
    result = torch._safe_softmax(scores, -1).to(query.dtype) @ value.to(query.dtype)
    if return_aux is None:
        return (result, scores.logsumexp(-1)) if return_lse else result
    return result, module.AuxOutput(
        lse=scores.logsumexp(-1) if return_aux.lse else None,
        max_scores=scores.amax(-1) if return_aux.max_scores else None,
    )


def flex_attention_patches() -> list[Patch]:
    module: Any = sys.modules.get(_MODULE)
    if module is None:
        return []
    attend, create = copy_of(module.flex_attention), copy_of(module.create_block_mask)

    def flex_attention(*args: Any, **kwargs: Any) -> Any:
        return (_attend if active_recorder() else attend)(*args, **kwargs)

    def create_block_mask(*args: Any, **kwargs: Any) -> Any:
        """Its blocks only save work. The trace needs nothing of it but its function."""
        args, kwargs = pytree.tree_map(value_of, (args, kwargs))
        with paused():
            return create(*args, **kwargs)

    return [
        *redirection(module, "flex_attention", flex_attention),
        *redirection(module, "create_block_mask", create_block_mask),
    ]
