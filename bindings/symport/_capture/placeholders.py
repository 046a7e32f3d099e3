"""Finds calls whose results are arbitrary, and so only give shapes and types."""

import contextlib
import random
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from .._scopes import scoped, set_for_now
from .draws import python_generators
from .generators import SHARED, is_alone, set_state, state_of
from .switches import determinism, set_determinism


@contextlib.contextmanager
def watched_for_placeholders(
    inputs: Sequence[torch.Tensor], may_be_empty: bool
) -> Iterator[list[torch.Tensor]]:
    """The caller adds the call's results to the list.

    The recorder tells such a call by PyTorch's generator, so this moves it if the call drew from
    another generator or, with `may_be_empty`, returned memory that nothing wrote.
    """
    results: list[torch.Tensor] = []
    before = _other_generators()
    states = [(x, state_of(x)) for x in (random, np.random, *(SHARED if is_alone() else ()))]
    with _marking_new_memory() if may_be_empty else contextlib.nullcontext():
        yield results
    is_unwritten = may_be_empty and bool(results) and all(map(_is_unwritten, results))
    # NaN may also be a true answer, to inputs that hold it.
    is_unwritten = is_unwritten and not any(x.isnan().any() for x in inputs)
    if is_unwritten or _other_generators() != before:
        torch.rand((), device="cpu")
    # These draws are the node's own, and none of the trace's.
    for generator, state in states:
        set_state(generator, state)


def _other_generators() -> object:
    gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return python_generators(), [x.tolist() for x in gpus]


@scoped
def _marking_new_memory() -> None:
    """In deterministic mode, torch.empty and its kin give NaN or the largest integer."""
    set_for_now(determinism, set_determinism, (True, True))


def _is_unwritten(x: torch.Tensor) -> bool:
    if x.dtype in (torch.int32, torch.int64):
        return x.numel() > 0 and bool(x.eq(torch.iinfo(x.dtype).max).all())
    return x.numel() > 0 and x.is_floating_point() and bool(x.isnan().all())
