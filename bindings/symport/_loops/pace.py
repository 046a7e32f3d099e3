"""Leaves out the steps of a long loop that would only count on."""

from collections.abc import Sequence
from typing import Any

import torch

from .heap import Place
from .items import mapped


def _outline(value: Any) -> Any:
    return tuple(value.shape) if isinstance(value, torch.Tensor) else value


def _measure(value: Any) -> tuple[int, Any]:
    """What may go up by the same amount in each step, and what must stay."""
    if isinstance(value, list | tuple):
        return len(value), [mapped(x, _outline) for x in value[-1:]]
    return (value, int) if type(value) is int else (0, _outline(value))


class Pace:
    """How the carried variables change from one unrecorded step to the next."""

    HEADS = 3  # show whether that is steady

    def __init__(self) -> None:
        self._seen: list[list[tuple[int, Any]]] = []

    def note(self, carried: Sequence[Place]) -> None:
        self._carried = carried
        self._seen.append([_measure(place.value) for place in carried])

    def is_steady(self) -> bool:
        return len(self._seen) == self.HEADS and all(
            a[1] == b[1] == c[1] and b[0] - a[0] == c[0] - b[0] and (a[1] is int or a[0] <= b[0])
            for a, b, c in zip(*self._seen, strict=True)
        )

    def advance(self, steps: int) -> None:
        """Counters and lengths become those of so many steps later. Tensors stay as they are."""
        for place, (before, _), (now, _) in zip(self._carried, *self._seen[-2:], strict=True):
            value, gain = place.value, now - before
            if not gain:
                continue
            if isinstance(value, list):
                value += value[-gain:] * steps
            else:
                place.put(value + (gain if type(value) is int else value[-gain:]) * steps)
