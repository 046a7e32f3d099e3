"""torch.cond and torch.while_loop, run directly: PyTorch's own would compile them on each call."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._patching import Patch
from .._structure import tensor_leaves, with_tensors
from .recording import active_recorder


def _tensors(tree: Any) -> list[torch.Tensor]:
    return [leaf.value for leaf in tensor_leaves(tree)]


def _recorded(
    record: Callable[[Callable[[], list[torch.Tensor]]], None], run: Callable[[], Any]
) -> Any:
    results = []

    def run_apart() -> list[torch.Tensor]:
        # A result may be one of the operands, which must keep its own value.
        result = run()
        results.append(with_tensors(result, [tensor.clone() for tensor in _tensors(result)]))
        return _tensors(results[0])

    record(run_apart)
    return results[0]


def cond(
    pred: Any,
    true_fn: Callable[..., Any],
    false_fn: Callable[..., Any],
    operands: Sequence[Any] = (),
) -> Any:
    def run() -> Any:
        return (true_fn if pred else false_fn)(*operands)

    recorder = active_recorder()
    if not recorder or not isinstance(pred, torch.Tensor):
        return run()
    then, other = (lambda _, fn=fn: _tensors(fn(*operands)) for fn in (true_fn, false_fn))
    return _recorded(lambda results: recorder.record_cond(pred, then, other, results), run)


def while_loop(
    cond_fn: Callable[..., Any], body_fn: Callable[..., Any], carried_inputs: Sequence[Any]
) -> Any:
    # As in PyTorch, a Python number is carried as a tensor.
    initial = tuple(torch.tensor(x) if isinstance(x, int | float) else x for x in carried_inputs)

    def run() -> Any:
        carried = initial
        while cond_fn(*carried):
            carried = tuple(body_fn(*carried))
        return carried

    recorder = active_recorder()
    if not recorder:
        return run()
    condition, body = (
        lambda flat, fn=fn: _tensors(fn(*with_tensors(initial, flat))) for fn in (cond_fn, body_fn)
    )
    return _recorded(
        lambda results: recorder.record_while(_tensors(initial), condition, body, results), run
    )


def control_flow_patches() -> list[Patch]:
    owners = [torch, sys.modules.get("torch._higher_order_ops")]
    return [(owner, fn.__name__, fn) for owner in owners if owner for fn in (cond, while_loop)]
