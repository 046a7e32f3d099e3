"""While torch.jit.trace runs, makes each Function and custom operator something that can be saved.

A call becomes its body where a replay shows that this is enough. Otherwise a custom operator stays
as it is, and a Python function becomes a call of the operator in script_operator.py.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torch._ops import OpOverload, OpOverloadPacket

from .._calls import FunctionCall, flat_tensors
from .._capture.functions import apply_around, apply_patch, opaque_calls_go_to
from .._capture.model_state import leaving_no_mark
from .._patching import patched
from .._structure import with_tensors
from .replay import Replay, agree
from .script_operator import CALL, invoke, with_numbers

# Every process that can load an archive has these, or they have no body.
_BUILT_IN = ("aten::", "prim::", "quantized::", "_quantized::", "profiler::", "symport::")
_ARITHMETIC = frozenset(
    ("add", "sub", "rsub", "mul", "div", "floor_divide", "remainder", "pow", "neg", "reciprocal")
)

_Arguments = Sequence[Any]
_Keywords = Mapping[str, Any]


@contextlib.contextmanager
def tracing_state(state: Any) -> Iterator[Any]:
    """Pauses PyTorch's tracer with None, and resumes it with what the pause yielded."""
    before = torch._C._get_tracing_state()
    torch._C._set_tracing_state(state)  # type: ignore[attr-defined]
    try:
        yield before
    finally:
        torch._C._set_tracing_state(before)  # type: ignore[attr-defined]


class CallTracer:
    def __init__(self, model: nn.Module, example: Sequence[torch.Tensor]) -> None:
        self.has_calls = False
        self.reasons: dict[str, str] = {}  # why a function was kept whole, by its name
        self._model = model
        self._thread = threading.get_ident()
        self._objections: dict[tuple[Any, ...], str | None] = {}
        weights = [*model.parameters(), *model.buffers()]
        self._weights = set(map(id, weights))
        self._fixed_sizes = _sizes_in(weights) - _sizes_in(example)

    @contextlib.contextmanager
    def intercepting(self) -> Iterator[None]:
        def opaque(function: Any, args: _Arguments, kwargs: _Keywords) -> Any:
            if not self._is_tracing():
                return function(*args, **kwargs)
            return self._call_whole(function, args, kwargs, "it is marked as opaque")

        patches = [
            apply_patch(self._is_tracing, self._function),
            (OpOverload, "__call__", self._operator_patch(OpOverload.__call__)),
            (OpOverloadPacket, "__call__", self._operator_patch(OpOverloadPacket.__call__)),
        ]
        with patched(patches), opaque_calls_go_to(opaque):
            yield

    def _is_tracing(self) -> bool:
        return threading.get_ident() == self._thread and torch._C._is_tracing()

    def _function(self, function: Any, args: _Arguments, kwargs: _Keywords) -> Any:
        def body(*args: Any, **kwargs: Any) -> Any:
            with tracing_state(None) as state:
                return apply_around(function, args, kwargs, lambda: tracing_state(state))[1]

        if reason := self._objection(function, body, args, kwargs):
            return self._call_whole(function, args, kwargs, reason)
        return body(*args, **kwargs)

    def _operator_patch(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def call(op: Any, /, *args: Any, **kwargs: Any) -> Any:
            name = op._schema.name if isinstance(op, OpOverload) else op._qualified_op_name
            if name.startswith(_BUILT_IN) or not self._is_tracing():
                return original(op, *args, **kwargs)
            if isinstance(op, OpOverloadPacket):
                with tracing_state(None):
                    op = getattr(op, torch._C._jit_resolve_packet(name, *args, **kwargs))
            return self._operator(op, args, kwargs)

        return call

    def _operator(self, op: Any, args: _Arguments, kwargs: _Keywords) -> Any:
        def body(*args: Any, **kwargs: Any) -> Any:
            keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
            for tensor in flat_tensors([args, kwargs]):
                keys = keys | torch._C._dispatch_keys(tensor)
            return op.redispatch(keys & torch._C._after_ADInplaceOrView_keyset, *args, **kwargs)

        is_dispatched = torch._C._dispatch_has_kernel(op.name())
        if is_dispatched and not self._objection(op, body, args, kwargs):
            return body(*args, **kwargs)
        call, tensors, numbers = _capture(op, args, kwargs)
        with tracing_state(None):
            plain = call.bind(with_numbers(tensors, numbers))
        result = op._op(*plain[0], **plain[1])
        _follow_sizes(op._schema, args, kwargs)
        return result

    def _objection(
        self, function: Any, body: Callable[..., Any], args: _Arguments, kwargs: _Keywords
    ) -> str | None:
        self.has_calls = True
        call, tensors, numbers = _capture(function, args, kwargs)

        def run(inputs: list[Any]) -> list[torch.Tensor]:
            args, kwargs = call.bind(inputs)
            return flat_tensors(body(*args, **kwargs))

        with tracing_state(None):
            key = (function, call.arguments, *((x.shape, x.dtype) for x in tensors))
            if key not in self._objections:
                weights = [i for i, x in enumerate(tensors) if id(x) in self._weights]
                with self._aside():
                    replay = Replay(run, tensors, numbers, weights)
                    self._objections[key] = replay.objection(self._fixed_sizes)
        return self._objections[key]

    def _call_whole(self, function: Any, args: _Arguments, kwargs: _Keywords, reason: str) -> Any:
        self.has_calls = True
        call, tensors, numbers = _capture(function, args, kwargs)
        with tracing_state(None), self._aside():
            copies = [x.detach().clone() for x in tensors]
            example = invoke(call, copies, numbers)
            results = flat_tensors(example)
            written = [
                i
                for i, (copy, tensor) in enumerate(zip(copies, tensors, strict=True))
                if copy._version
                or not _is_unchanged(copy, tensor)
                # What it does may not show on the example.
                or (not results and i not in numbers and id(tensor) not in self._weights)
            ]
        name = call.remember()
        if call.objects:
            reason += ", and it takes a Python object, so it runs only in this process"
        self.reasons[name] = reason
        outputs = CALL(name, call.arguments, tensors, numbers, written)
        with torch.no_grad():
            for i, value in zip(written, outputs[len(results) :], strict=True):
                tensors[i].copy_(value)
        own = {id(copies[i]): tensors[i] for i in written}
        return with_tensors(
            example, [own.get(id(x), output) for x, output in zip(results, outputs, strict=False)]
        )

    @contextlib.contextmanager
    def _aside(self) -> Iterator[None]:
        with leaving_no_mark(self._model), torch.inference_mode(False), torch.no_grad():
            yield


def _is_unchanged(copy: torch.Tensor, tensor: torch.Tensor) -> bool:
    if copy.layout != torch.strided or copy.shape != tensor.shape:
        return agree([copy], [tensor])
    return bool(((copy == tensor) | (copy.isnan() & tensor.isnan())).all())


def _sizes_in(tensors: Sequence[torch.Tensor]) -> set[int]:
    return {size for x in tensors if not nn.parameter.is_lazy(x) for size in x.shape}


def _capture(
    function: Any, args: _Arguments, kwargs: _Keywords
) -> tuple[FunctionCall, list[torch.Tensor], list[int]]:
    call, tensors = FunctionCall.capture(function, args, kwargs, _is_size)
    return call, tensors, [i for i, tensor in enumerate(tensors) if _is_size(tensor)]


def _is_size(value: Any) -> bool:
    """Whether this is a tensor only because it is traced, and a Python number in eager."""
    if not isinstance(value, torch.Tensor) or value.dim() != 0 or value.requires_grad:
        return False
    pending, has_size = [_traced(value).node()], False
    while pending:
        node = pending.pop()
        if node.kind() == "prim::NumToTensor":
            has_size = True
        elif node.kind().removeprefix("aten::") in _ARITHMETIC:
            pending += [operand.node() for operand in node.inputs()]
        elif node.kind() != "prim::Constant":
            return False
    return has_size


def _traced(tensor: torch.Tensor) -> torch.Value:
    value: torch.Value = torch._C._get_value_trace(tensor)  # type: ignore[attr-defined]
    return value


def _follow_sizes(schema: torch.FunctionSchema, args: _Arguments, kwargs: _Keywords) -> None:
    """The tracer makes constants of the sizes that a custom operator is given as numbers."""
    graph: Any = torch._C._get_tracing_state().graph()

    def as_number(value: Any, kind: Any, node: torch.Node) -> Any:
        if isinstance(kind, torch.OptionalType):
            kind = kind.getElementType()
        if isinstance(kind, torch.ListType):
            items = [as_number(item, kind.getElementType(), node) for item in value]
            made = graph.create("prim::ListConstruct", items)
        elif isinstance(value, torch.Tensor):
            conversion = {"int": "Int", "float": "Float"}.get(str(kind), "ScalarImplicit")
            made = graph.create(f"aten::{conversion}", [_traced(value)])
        else:
            made = graph.insertConstant(value).node()
            made.moveBefore(node)
            return made.output()
        return made.insertBefore(node).output().setType(kind)

    for i, argument in enumerate(schema.arguments):
        value = args[i] if i < len(args) else kwargs.get(argument.name)
        if "Tensor" not in str(argument.type) and any(map(_is_size, flat_tensors(value))):
            node = graph.findAllNodes(schema.name)[-1]
            node.replaceInput(i, as_number(value, argument.type, node))
