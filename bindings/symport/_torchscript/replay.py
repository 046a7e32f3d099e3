"""Decides whether TorchScript's trace of a call can stand for the call, by replaying it."""

import functools
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .._calls import flat_tensors
from .._capture.generators import seed_generators
from .._errors import first_line
from .script_operator import with_numbers

# Takes the tensors of a call, where a traced size may be an int, and gives those of its result.
Body = Callable[[list[Any]], list[torch.Tensor]]

_READS = frozenset(("aten::_local_scalar_dense", "aten::equal", "aten::allclose"))
_COPIED_OUT = ("Converting a tensor to a NumPy array", "Converting a tensor to a Python list")


def agree(got: Sequence[torch.Tensor], wanted: Sequence[torch.Tensor]) -> bool:
    """Both come from the same kernels, so only the arithmetic on sizes may round another way."""
    return len(got) == len(wanted) and all(map(_is_close, got, wanted))


def _is_close(got: torch.Tensor, wanted: torch.Tensor) -> bool:
    if got.shape != wanted.shape or got.dtype != wanted.dtype:
        return False
    got, wanted = got.to_dense(), wanted.to_dense()
    if not (wanted.is_floating_point() or wanted.is_complex()) or not wanted.numel():
        return torch.equal(got, wanted)
    rtol = max(1e-4, 4 * torch.finfo(wanted.dtype).eps)
    atol = 0.1 * rtol * float(wanted.abs().nan_to_num(0, 0).max())
    return torch.allclose(got, wanted, rtol, atol, equal_nan=True)


def perturbed(tensor: torch.Tensor, factor: float) -> torch.Tensor:
    """Other values. Integers stay, since they may be indices or lengths."""
    if not tensor.is_floating_point() or tensor.layout != torch.strided:
        return tensor
    return torch.empty_like(tensor).copy_(tensor.flatten().flip(0).view(tensor.shape) * factor)


class _Run(TorchDispatchMode):
    """One run on copies of the inputs, and what it does that operators do not show."""

    def __init__(self, body: Body, inputs: Sequence[Any]) -> None:
        super().__init__()
        self.reads = 0
        self.parameters: dict[int, torch.Tensor] = {}  # that the body finds for itself
        # Asking for a copy-on-write tensor's pointer makes it an ordinary one.
        copies = [_lazy_copy(x) if isinstance(x, torch.Tensor) else x for x in inputs]
        seed_generators(0)
        with self, torch.jit.optimized_execution(False):
            results = body(copies)
        self.exposed = {i for i, x in enumerate(copies) if not _is_lazy(x)}
        self.results, self.inputs = results, copies

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import all of it

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.reads += op._schema.name in _READS
        self.parameters |= {id(x): x for x in flat_tensors([args, kwargs]) if x.requires_grad}
        return op(*args, **(kwargs or {}))


def _lazy_copy(tensor: torch.Tensor) -> torch.Tensor:
    copy = tensor.detach().clone()
    return torch._lazy_clone(copy) if copy.layout == torch.strided else copy


def _is_lazy(value: Any) -> bool:
    is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
    return not is_dense or torch._C._is_cow_tensor(value)  # type: ignore[attr-defined]


class Replay:
    """`numbers` and `weights` are positions: of traced sizes, and of the model's own tensors."""

    def __init__(
        self,
        body: Body,
        tensors: Sequence[torch.Tensor],
        numbers: Collection[int],
        weights: Collection[int],
    ) -> None:
        self._body, self._numbers, self._weights = body, numbers, weights
        self._tensors = [tensor.detach() for tensor in tensors]

    def objection(self, fixed_sizes: Collection[int]) -> str | None:
        """Why the trace is not enough, if it is not. No other run varies one of `fixed_sizes`."""
        eager = self._run_eager(self._tensors)
        self._parameters = list(eager.parameters.values())
        try:
            if self._trace():
                return "it copies a tensor to Python or NumPy"
            replayed = _Run(self._replay, self._tensors)
        except Exception as error:
            return f"it cannot be traced ({first_line(error)})"
        if eager.reads > replayed.reads:
            return "it reads a number or a condition out of a tensor"
        if eager.exposed - replayed.exposed or not self._same(replayed, eager):
            return "it computes outside PyTorch's operators"
        # Only now, as a kernel that works through pointers may not survive inputs of our making.
        for factor in (0.75, -30):
            if self._differs_on(self._changed(functools.partial(perturbed, factor=factor))):
                return "its trace gives another answer on other values"
        if any(map(self._differs_on, self._resized(fixed_sizes))):
            return "its trace holds the example's sizes"
        return None

    def _run_eager(self, tensors: Sequence[torch.Tensor]) -> _Run:
        return _Run(self._body, with_numbers(tensors, self._numbers))

    def _trace(self) -> bool:
        """Whether the tracer saw a tensor's values leave."""
        count = len(self._tensors)

        def traced(*inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
            # Without the inputs the tracer would drop writes to them.
            return (*self._body(list(inputs[:count])), *inputs[:count])

        example = (*(tensor.clone() for tensor in self._tensors), *self._parameters)
        seed_generators(1)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            self._function: Any = torch._C._create_function_from_trace(
                "replayed", traced, example, lambda _: "", False, False, []
            )
        return any(str(warning.message).startswith(_COPIED_OUT) for warning in caught)

    def _replay(self, inputs: list[Any]) -> list[torch.Tensor]:
        results = self._function(*inputs, *self._parameters)
        return list(results[: len(results) - len(inputs)])

    def _same(self, replayed: _Run, eager: _Run) -> bool:
        after = [x for i, x in enumerate(replayed.inputs) if i not in self._numbers]
        return agree(replayed.results + after, eager.results + flat_tensors(eager.inputs))

    def _differs_on(self, tensors: list[torch.Tensor]) -> bool:
        # The replay comes first, or memory that it never fills might hold the right answer.
        try:
            replayed = _Run(self._replay, tensors)
        except Exception:
            replayed = None
        try:
            eager = self._run_eager(tensors)
        except Exception:
            return False  # the function does not take these
        return replayed is None or not self._same(replayed, eager)

    def _changed(
        self,
        tensor: Callable[[torch.Tensor], torch.Tensor],
        number: Callable[[torch.Tensor], torch.Tensor] = lambda x: x,
    ) -> list[torch.Tensor]:
        return [
            x if i in self._weights else number(x) if i in self._numbers else tensor(x)
            for i, x in enumerate(self._tensors)
        ]

    def _resized(self, fixed_sizes: Collection[int]) -> Iterator[list[torch.Tensor]]:
        """Axes of equal size grow together: the leading ones, and then all."""

        def grown(size: int, axes: int | None) -> list[torch.Tensor]:
            return self._changed(lambda x: _grow(x, size, axes), lambda n: n + (n == size))

        sizes = [
            size
            for i, x in enumerate(self._tensors)
            for size in (() if i in self._weights else x.shape)
            if size > 0 and size not in fixed_sizes
        ]
        if sizes:
            yield grown(sizes[0], 1)
        if self._numbers:
            yield self._changed(lambda x: x, lambda n: n - (n > 1).to(n.dtype))
        # An extension's operator may trust the sizes that it is given.
        if all(n.kind().startswith(("aten::", "prim::")) for n in self._function.graph.nodes()):
            yield from (grown(size, None) for size in dict.fromkeys(sizes))


def _grow(tensor: torch.Tensor, size: int, axes: int | None) -> torch.Tensor:
    for axis, length in enumerate(tensor.shape[:axes]):
        if length == size and tensor.layout == torch.strided:
            tensor = torch.cat([tensor, perturbed(tensor.narrow(axis, 0, 1), 0.5)], axis)
    return tensor
