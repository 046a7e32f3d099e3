"""The shapes of a custom node's results, by the user's rule or by an operator's fake kernel."""

import functools
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _C
from .._calls import FunctionCall, flat_tensors
from .._errors import ExportError, blamed_on
from .operands import Operand, bind, substitute

Size = int | _C.Dim | None


def by_rule(
    rule: Callable[..., Any], call: FunctionCall | None, arguments: Sequence[Any]
) -> Sequence[Sequence[Size]]:
    def outline(x: Operand) -> Any:
        return x.number if x.is_number else types.SimpleNamespace(shape=x.shape, dtype=x.dtype)

    args, kwargs = bind(call, arguments, outline)
    with blamed_on("its shape rule"):
        given = rule(*args, **kwargs)
    shapes = [given] if _is_shape(given) else given
    if not isinstance(shapes, tuple | list) or not all(map(_is_shape, shapes)):
        raise ExportError(f"its shape rule must give a shape for each result, and gives {given!r}")
    return shapes


def _is_shape(x: Any) -> bool:
    return isinstance(x, tuple | list) and all(
        size is None or isinstance(size, _C.Dim) or (isinstance(size, int) and size >= 0)
        for size in x
    )


def by_fake_kernel(
    name: str,
    overload: str,
    arguments: Sequence[Any],
    example: Callable[[_C.Dim], int | None],
    fresh: Callable[[], _C.Dim],
) -> Sequence[Sequence[Size]]:
    """Nothing if there is no such kernel, or if it holds only for some sizes."""
    qualified = f"{name}.{overload}" if overload else name
    try:
        if not torch._C._dispatch_has_kernel_for_dispatch_key(qualified, "Meta"):
            return []
        namespace, _, short = name.partition("::")
        op = getattr(getattr(getattr(torch.ops, namespace), short), overload or "default")
        return _FakeRun(example, fresh).shapes(op, arguments)
    except Exception:
        # Many were written for tensors of known sizes. Running the real kernel remains.
        return []


class _FakeRun:
    def __init__(
        self, example: Callable[[_C.Dim], int | None], fresh: Callable[[], _C.Dim]
    ) -> None:
        from torch.fx.experimental.symbolic_shapes import ShapeEnv  # this takes a second

        self._environment = ShapeEnv(specialize_zero_one=False, duck_shape=False)
        self._example, self._fresh = example, fresh
        self._integers: dict[_C.Dim, Any] = {}
        self._dims: dict[Any, _C.Dim] = {}

    def shapes(self, op: Any, arguments: Sequence[Any]) -> list[list[Size]]:
        def fake(x: Operand) -> Any:
            if x.is_number:
                return self._integer(x.number)
            return torch.empty([self._integer(size) for size in x.shape], dtype=x.dtype)

        with torch._subclasses.FakeTensorMode(shape_env=self._environment):
            given = list(zip(op._schema.arguments, substitute(arguments, fake), strict=True))
            results = flat_tensors(
                op(
                    *(value for each, value in given if not each.kwarg_only),
                    **{each.name: value for each, value in given if each.kwarg_only},
                )
            )
        if not all(_is_harmless(guard.expr) for guard in self._environment.guards):
            return []
        results += flat_tensors([value for each, value in given if each.is_write])
        return [
            [size if isinstance(size, int) else self._size(size.node.expr) for size in result.shape]
            for result in results
        ]

    def _integer(self, size: Any) -> Any:
        if not isinstance(size, _C.Dim):
            return size
        if size not in self._integers:
            hint = self._example(size) or 2
            source = torch._dynamo.source.ConstantSource(f"size{len(self._dims)}")
            symbol = self._environment.create_symbol(hint, source, do_not_specialize_zero_one=True)
            self._integers[size] = self._environment.create_symintnode(symbol, hint=hint)
            self._dims[symbol] = size
        return self._integers[size]

    def _size(self, expression: Any) -> Any:
        if expression.is_Integer:
            return int(expression)
        if expression.is_Symbol:
            return self._dims.setdefault(expression, self._fresh())
        combine = _COMBINATIONS.get(type(expression).__name__)
        parts = [self._size(part) for part in expression.args] if combine else [None]
        if combine is None or any(part is None for part in parts):
            return None
        return functools.reduce(combine, parts)


def _is_harmless(condition: Any) -> bool:
    """That two axes agree, or that one is not 0 or 1, which strides depend on."""
    kind = type(condition).__name__
    return (kind == "Equality" and not condition.rhs.is_number) or (
        kind == "Unequality" and condition.rhs in (0, 1)
    )


_COMBINATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Pow": lambda base, exponent: functools.reduce(operator.mul, [base] * exponent),
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Min": lambda a, b: (a if isinstance(a, _C.Dim) else _C.Dim(a)).min(b),
    "Max": lambda a, b: (a if isinstance(a, _C.Dim) else _C.Dim(a)).max(b),
}
