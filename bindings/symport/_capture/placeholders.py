"""Finds calls whose results are arbitrary, and so only give shapes and types."""

import contextlib
import random
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from .draws import python_generators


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
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with _marking_new_memory() if may_be_empty else contextlib.nullcontext():
        yield results
    is_unwritten = may_be_empty and bool(results) and all(map(_is_unwritten, results))
    # NaN may also be a true answer, to inputs that hold it.
    is_unwritten = is_unwritten and not any(x.isnan().any() for x in inputs)
    if is_unwritten or _other_generators() != before:
        torch.rand((), device="cpu")
    # These draws are the node's own, and none of the trace's.
    random.setstate(python_state)
    np.random.set_state(numpy_state)


def _other_generators() -> object:
    gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return python_generators(), [x.tolist() for x in gpus]


@contextlib.contextmanager
def _marking_new_memory() -> Iterator[None]:
    """In deterministic mode, torch.empty and its kin give NaN or the largest integer."""
    was_on = torch.are_deterministic_algorithms_enabled()
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(was_on, warn_only=only_warned)


def _is_unwritten(x: torch.Tensor) -> bool:
    if x.dtype in (torch.int32, torch.int64):
        return x.numel() > 0 and bool(x.eq(torch.iinfo(x.dtype).max).all())
    return x.numel() > 0 and x.is_floating_point() and bool(x.isnan().all())
