"""Finds the elements of a model's outputs that its random numbers reach."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .. import _C

_MOST_RUNS = 256
_QUIET_RUNS = 48  # in a row that find no further element
# The share of a draw that is taken to the high end, and not the low. None leaves it as it is.
_HIGH_SHARES = (None, 0, 1, 0.5, 0.5, 0.5, 0.5, 0.5)
_TINY = 1e-6


def random_elements(run: Callable[[int], list[torch.Tensor]]) -> list[torch.Tensor | None]:
    """For each output, a mask of what changes with the seed; None if even its shape does."""
    first: list[torch.Tensor] = []
    masks: list[torch.Tensor | None] = []
    found, found_at = 0, 0
    for seed in range(1, _MOST_RUNS + 1):
        if seed > found_at + _QUIET_RUNS:
            break
        extremes = _Extremes()
        try:
            with extremes:
                outputs = _C.as_stored(run(seed))
        except Exception:  # on numbers that it would hardly ever draw
            continue
        if not first:
            first, masks = outputs, [torch.zeros_like(x, dtype=torch.bool) for x in outputs]
            continue
        masks = [
            mask | ((a != b) & (a.eq(a) | b.eq(b)))
            if mask is not None and a.shape == b.shape
            else None
            for mask, a, b in zip(masks, first, outputs, strict=True)
        ]
        if all(mask is None or mask.all() for mask in masks):
            break
        if (count := sum(1 if mask is None else int(mask.sum()) for mask in masks)) != found:
            found, found_at = count, seed
        if not (extremes.has_drawn or found):
            break
    return masks


class _Extremes(TorchDispatchMode):
    """Often takes a draw to an end of its range, so that rare outcomes show within a few runs.

    It chooses with the operator's own generator, so what forward seeds stays the same in each run.
    """

    def __init__(self) -> None:
        super().__init__()
        self.has_drawn = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or else its import would take seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func._schema.name.removeprefix("aten::").removesuffix("_like")
        if torch.Tag.nondeterministic_seeded not in func.tags or "attention" in name:
            return func(*args, **kwargs)
        self.has_drawn = True
        if name == "multinomial":
            args = ((args[0] > 0).to(args[0].dtype), *args[1:])
        result = func(*args, **kwargs)
        given = dict(zip((x.name for x in func._schema.arguments), args, strict=False)) | kwargs
        if not (ends := _ends(name, given)) or result.is_complex():
            return result
        source = {"generator": kwargs.get("generator"), "device": result.device}
        share = _HIGH_SHARES[int(torch.randint(len(_HIGH_SHARES), (), **source))]
        if share is None:
            return result
        is_high = torch.rand(result.shape, **source) < share
        return result.copy_(torch.where(is_high, ends[1], ends[0]))


def _ends(name: str, given: dict[str, Any]) -> tuple[Any, Any] | None:
    match name.removesuffix("_"):
        case "bernoulli":
            chance = given.get("p", 0.5 if name.endswith("_") else given["self"])
            return chance >= 1, chance > 0
        case "rand" | "uniform":
            low, high = given.get("from", 0.0), given.get("to", 1.0)
            return low + (high - low) * _TINY, high - (high - low) * _TINY
        case "randn" | "normal":
            mean, deviation = given.get("mean", 0.0), given.get("std", 1.0)
            return mean - 6 * deviation, mean + 6 * deviation
        case "exponential":
            return _TINY / given.get("lambd", 1.0), 14 / given.get("lambd", 1.0)
        case "randint":
            return given.get("low", 0), given["high"] - 1
    return None
