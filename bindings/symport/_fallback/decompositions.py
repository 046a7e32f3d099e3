"""PyTorch's own description of an operator by other operators, traced with symbolic sizes.

The extension imports this module when it meets the first operator without a symbolic.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from .. import _C
from .._errors import first_line, without_logs
from .._scopes import signals_held

# PyTorch's enumerations, by the numbers that stand for them in an operator's arguments.
ENUMERATIONS: dict[str, tuple[Any, ...]] = {
    "ScalarType": (
        *(torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
        *(torch.float16, torch.float32, torch.float64),
        *(torch.complex32, torch.complex64, torch.complex128, torch.bool),
        *(torch.qint8, torch.quint8, torch.qint32, torch.bfloat16),
    ),
    "Layout": (torch.strided, torch.sparse_coo),
    "MemoryFormat": (
        *(torch.contiguous_format, torch.preserve_format),
        *(torch.channels_last, torch.channels_last_3d),
    ),
}

Rule = Callable[..., Any]
Arguments = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Size:
    """An integer that is known only at run time."""

    name: str
    example: int | None
    follows_data: bool
    may_be_negative: bool


@dataclasses.dataclass(frozen=True)
class Stored:
    """A tensor of the graph. It may stand for a complex tensor, or for a Python number."""

    dtype: str
    shape: list[Size | int]
    is_complex: bool
    is_number: bool


def rules_of(op: OpOverload) -> list[Rule]:
    """The decompositions written for compilers come first: they keep sizes symbolic."""
    rules = [decomposition_table[op]] if op in decomposition_table else []
    return [*rules, op.decompose] if op._can_decompose() else rules


def decompose(
    name: str, overload: str, arguments: Arguments
) -> "_C.DecompositionWriter | str | None":
    """The graph; or a text that says why there is none; or None if PyTorch offers nothing."""
    op = _find_operator(name, overload, arguments)
    if op is None:
        return None
    complaints = []
    for rule in rules_of(op):
        for hints in _choices_of_hints(arguments):
            try:
                with signals_held(), without_logs():
                    return _trace(op, rule, arguments, hints)
            except _FixedSize as error:
                complaints.append(f"holds for only one value of the dynamic size '{error}'")
            except Exception as error:
                complaints.append(f"cannot be traced: {first_line(error)}")
    return complaints[0] if complaints else None


class _FixedSize(Exception):
    pass


def _find_operator(name: str, overload: str, arguments: Arguments) -> OpOverload | None:
    """Removing mutation gives an operator a name that PyTorch may not have."""
    bare = name.removeprefix("aten::")
    for candidate in (bare, f"{bare}_", bare.removesuffix("_functional")):
        packet = getattr(torch.ops.aten, candidate, None)
        op = getattr(packet, overload or "default", None)
        if isinstance(op, OpOverload) and set(arguments) <= {x.name for x in op._schema.arguments}:
            return op if torch._C._dispatch_has_kernel(op.name()) else None
    return None


def _choices_of_hints(arguments: Arguments) -> list[dict[Size, int | None]]:
    """The values that a rule is to go by where it branches on a size, best first.

    Without one it must be right for all. At 0 and 1, rules take short cuts that hold only there.
    """
    parts = (x.shape if isinstance(x, Stored) else [x] for x in pytree.tree_leaves(arguments))
    sizes = [size for part in parts for size in part if isinstance(size, Size)]
    example = {size: size.example for size in sizes}
    choices = [
        {size: None if size.follows_data else hint for size, hint in example.items()},
        example,
        {size: hint + 2 if hint in (0, 1) else hint for size, hint in example.items()},
    ]
    return [choice for i, choice in enumerate(choices) if choice not in choices[:i]]


class _WithoutPrimitives(TorchDispatchMode):
    """Runs each of PyTorch's primitives as the ATen operators that compute it."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return getattr(op, "impl_aten", op)(*args, **(kwargs or {}))


def _trace(
    op: OpOverload, rule: Rule, arguments: Arguments, hints: Mapping[Size, int | None]
) -> "_C.DecompositionWriter":
    # These take seconds to import.
    from torch._subclasses.functional_tensor import FunctionalTensorMode, dispatch_functionalize
    from torch.fx.experimental import _config
    from torch.fx.experimental.proxy_tensor import make_fx

    from .fake_arguments import FakeArguments
    from .fx_import import import_graph

    with _config.patch(backed_size_oblivious=True):  # type: ignore[attr-defined]
        fakes = FakeArguments(arguments, hints)

        def run(*placeholders: Any) -> list[Any]:
            with _WithoutPrimitives():
                return _outputs(op, rule, fakes.filled(placeholders))

        pure = dispatch_functionalize(run, FunctionalTensorMode())
        with fakes.mode:
            module = make_fx(pure, tracing_mode="symbolic", _allow_non_fake_inputs=True)(
                *fakes.placeholders
            )
    if fixed := fakes.fixed_sizes():
        raise _FixedSize(fixed[0].name)
    return import_graph(module, fakes)


def _outputs(op: OpOverload, rule: Rule, given: Arguments) -> list[Any]:
    """The operator's results, and then what it writes to unless that is its only result."""
    args, kwargs, written = [], {}, []
    for formal in op._schema.arguments:
        value = _as_declared(given.get(formal.name, formal.default_value), formal, op)
        if formal.is_write and value is not None:
            value = value.clone()
            written.append(value)
        if formal.kwarg_only:
            kwargs[formal.name] = value
        else:
            args.append(value)
    result = rule(*args, **kwargs)
    if result is NotImplemented:
        raise NotImplementedError("it does not cover these arguments")
    results = [result] if len(op._schema.returns) == 1 else list(result or ())
    return written if op._schema.name.endswith("_") and written else [*results, *written]


def _as_declared(value: Any, formal: torch.Argument, op: OpOverload) -> Any:
    kind = str(formal.real_type).removeprefix("Optional[").removesuffix("]")
    if value is None:
        return None
    if kind in ENUMERATIONS:
        return ENUMERATIONS[kind][value]
    if kind == "Device":
        return torch.device("cpu")
    takes_numbers = torch._C._should_allow_numbers_as_tensors(op._schema.name.split("::")[1])
    if kind == "Tensor" and not isinstance(value, torch.Tensor) and not takes_numbers:
        return torch.full((), value, device="cpu")
    return value
