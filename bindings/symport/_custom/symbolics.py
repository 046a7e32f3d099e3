"""symport.register_symbolic, and which of the user's symbolics a call has."""

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .._calls import Function, FunctionCall, qualified_name
from . import bridge, onnx_ops
from .sketch import Block

# On what `opaque` returns: the function that it marks.
OPAQUE_MARK = "_symport_opaque"

_OPERATOR_NAME = re.compile(r"\w+::\w+(\.\w+)?")


@dataclasses.dataclass(frozen=True)
class Translation:
    symbolic: Callable[..., Any] | None
    outputs: int | None = None
    shapes: Callable[..., Any] | None = None
    kernel: Callable[..., Any] | None = None
    # What PyTorch's convention adds to the call's own arguments.
    keywords: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def draw(
        self, call: FunctionCall | None, arguments: Sequence[Any], count: int, opset: int
    ) -> Block:
        return bridge.draw(self, call, arguments, count, opset)


class _WrittenNode(Translation):
    """Its symbolic takes the call's arguments, and needs no graph of PyTorch's."""

    def draw(
        self, call: FunctionCall | None, arguments: Sequence[Any], count: int, opset: int
    ) -> Block:
        assert self.symbolic is not None
        block: Block = self.symbolic(arguments)
        return block


_registered: dict[Function | str, Translation] = {}


def register_symbolic(
    target: Any,
    fn: Callable[..., Any] | None,
    outputs: int | None = None,
    shapes: Callable[..., Any] | None = None,
    kernel: Callable[..., Any] | None = None,
) -> None:
    """Says what `target` is in ONNX, for all later exports. It comes before any other symbolic.

    `target` is an autograd.Function, a function that `opaque` returned, or an operator: one of
    `torch.ops`, a `torch.library.custom_op`, or a name such as "aten::gelu" or "aten::add.Tensor".

    `fn(g, *args)` is a symbolic as `torch.onnx` has them. With None the call is a custom node, and
    with nothing else either the registration is removed. `outputs` is the number of tensors that
    the call must return. `shapes(*args)` gives a shape for each of them, from arguments whose
    tensors have only `shape` and `dtype`; None in a shape is a size that depends on data.
    `kernel(*args)` computes what the symbolic's custom nodes do, and is held to the call's results.
    """
    key = _key_of(target)
    for name, given in (("fn", fn), ("shapes", shapes), ("kernel", kernel)):
        if given is not None and not callable(given):
            raise TypeError(f"{name} must be a function or None, and is {type(given).__name__}")
    if outputs is not None and (type(outputs) is not int or outputs < 1):
        raise ValueError(f"outputs must be a positive integer or None, and is {outputs!r}")
    translation = Translation(fn, outputs, shapes, kernel)
    if translation == Translation(None):
        _registered.pop(key, None)
    else:
        _registered[key] = translation


def _key_of(target: Any) -> Function | str:
    if isinstance(target, type) and issubclass(target, torch.autograd.Function):
        return target
    if isinstance(target, torch._ops.OpOverloadPacket):
        return str(target._qualified_op_name)
    if isinstance(target, torch._library.custom_ops.CustomOpDef):
        target = target._opoverload
    if isinstance(target, torch._ops.OpOverload):
        return f"{target._schema.name}.{target._overloadname}"
    if isinstance(target, str):
        if not _OPERATOR_NAME.fullmatch(target):
            raise ValueError(f'an operator has a name such as "aten::gelu", not {target!r}')
        return target
    if (marked := getattr(target, OPAQUE_MARK, None)) is not None:
        function: Function = marked
        return function
    named = qualified_name(target) if callable(target) else repr(target)
    raise TypeError(
        f"{named} is neither an autograd.Function nor an operator, so a trace does not see its "
        "calls. Call it through `function = symport.opaque(function)`, and register that."
    )


def translation_of_function(function: Function) -> Translation | None:
    if translation := _registered.get(function):
        return translation
    if not (isinstance(function, type) and issubclass(function, torch.autograd.Function)):
        return None
    if symbolic := getattr(function, "symbolic", None):
        return Translation(symbolic)
    if symbolic := bridge.registered_with_torch("prim::PythonOp"):
        keywords = {"name": function.__name__, "module": function.__module__, "inplace": 0}
        return Translation(symbolic, keywords=keywords)
    return None


def translation_of_operator(name: str, overload: str, opset: int) -> Translation | None:
    if name in onnx_ops.OPERATORS:
        return _WrittenNode(functools.partial(onnx_ops.draw, name))
    ours = _registered.get(f"{name}.{overload or 'default'}") or _registered.get(name)
    symbolic = bridge.registered_with_torch(name, opset)
    return ours or (Translation(symbolic) if symbolic else None)


def is_registered(name: str, opset: int) -> bool:
    """Whether any overload of the operator has a translation."""
    names = (key.partition(".")[0] for key in list(_registered) if isinstance(key, str))
    is_ours = name in onnx_ops.OPERATORS or name in names
    return is_ours or bridge.registered_with_torch(name, opset) is not None
