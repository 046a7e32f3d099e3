"""einx, which writes a Python function for each set of shapes, with the sizes as literals.

Here it writes one for axes whose sizes are distinct primes. The factors of each literal then name
its axes, and traced sizes take its place. A call that this does not cover runs as einx has it.
"""

import ast
import functools
import math
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CodeType
from typing import Any, NamedTuple

import torch

from .._patching import Patch, copy_of, patched
from .frames import Rejection
from .numbers import is_live, value_of
from .recording import active_recorder, paused

_API = "einx._src.frontend.api"
_ADAPTER = "einx._src.adapter.einx_from_namedtensor"
# Above any number of an axis, and small enough for the int32 in which einx multiplies them.
_PRIMES = [n for n in range(11, 256) if all(n % k for k in range(2, n))]

_Sizes = Mapping[str, Any]


class _Call(NamedTuple):
    operation: Callable[..., Any]
    description: str
    operands: tuple[Any, ...]  # the shape of each tensor, and a zero of each number's type
    options: tuple[tuple[str, Any], ...]
    traced: tuple[str, ...]  # the options that are traced numbers


class _Template(NamedTuple):
    inputs: list[Any]  # einx's solved expression for each operand
    fixed: dict[str, int]  # the axes that follow nothing
    sums: dict[str, Any]  # the expressions of joined axes, which are factors too
    code: CodeType  # it defines `op`, which reads the others from `sizes`


def _kind(expression: Any) -> str:
    return type(expression).__name__


def _parts(expression: Any) -> list[Any]:
    return [expression.inner] if hasattr(expression, "inner") else expression.children


def _size(expression: Any, sizes: _Sizes) -> Any:
    """None while an axis in it is unknown."""
    if _kind(expression) == "Axis":
        return sizes.get(expression.name)
    return _joined(expression, [_size(part, sizes) for part in _parts(expression)])


def _joined(expression: Any, parts: list[Any]) -> Any:
    if any(part is None for part in parts):
        return None
    join = sum if _kind(expression) == "ConcatenatedAxis" else math.prod
    return parts[0] if len(parts) == 1 else join(parts)


def _learn(expression: Any, size: Any, sizes: dict[str, Any]) -> None:
    """Solves for the one unknown axis of an expression of this size, if there is just one."""
    if _kind(expression) == "Axis":
        sizes.setdefault(expression.name, size)
        return
    parts = _parts(expression)
    unknown = [part for part in parts if _size(part, sizes) is None]
    if len(unknown) == 1 and len(parts) > 1:
        rest = _joined(expression, [_size(x, sizes) for x in parts if x is not unknown[0]])
        size = size - rest if _kind(expression) == "ConcatenatedAxis" else size // rest
    if len(unknown) == 1:
        _learn(unknown[0], size, sizes)


def _equations(inputs: Sequence[Any], shapes: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    for expression, shape in zip(inputs, shapes, strict=True):
        yield from zip(expression, shape if isinstance(shape, tuple) else (), strict=True)


def _solved(inputs: Sequence[Any], shapes: Sequence[Any], known: _Sizes) -> dict[str, Any]:
    sizes, count = dict(known), -1
    while count < (count := len(sizes)):
        for expression, size in _equations(inputs, shapes):
            _learn(expression, size, sizes)
    return sizes


def _written(call: _Call) -> tuple[str, list[Any], list[Any]]:
    """einx's source for the call, and the expressions of its operands and of its results."""
    adapter: Any = sys.modules[_ADAPTER]
    solve, thread, solutions = adapter.solve, threading.get_ident(), []

    def watched(*args: Any, **kwargs: Any) -> Any:
        solution = solve(*args, **kwargs)
        if threading.get_ident() == thread:
            solutions.append(solution)
        return solution

    operands = [torch.empty(x, device="meta") if type(x) is tuple else x for x in call.operands]
    uncached = sys.modules[_API].api(call.operation)
    with patched([(adapter, "solve", watched)]):
        source = uncached(call.description, *operands, **dict(call.options, graph=True))
    ((inputs, outputs),) = solutions
    return source, inputs, outputs


def _rewritten(call: _Call, inputs: list[Any], sizes: _Sizes) -> str:
    """einx's source where the axes have these sizes."""
    operands = tuple(
        tuple(_size(axis, sizes) for axis in expression) if type(operand) is tuple else operand
        for expression, operand in zip(inputs, call.operands, strict=True)
    )
    options = tuple((k, sizes[k] if k in call.traced else x) for k, x in call.options)
    return _written(call._replace(operands=operands, options=options))[0]


def _takes(call: _Call, inputs: list[Any], sizes: _Sizes) -> bool:
    try:
        _rewritten(call, inputs, sizes)
    except Exception:
        return False
    return True


class _Factoring(ast.NodeTransformer):
    def __init__(self, factors: _Sizes) -> None:
        self._factors = factors

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if type(node.value) is not int or node.value <= 0:
            return node
        rest, found = node.value, []
        for name, factor in self._factors.items():
            while rest % factor == 0:
                rest //= factor
                found.append(f"sizes[{name!r}]")
        found += [str(rest)] if rest > 1 or not found else []
        return ast.parse(" * ".join(found), mode="eval").body


def _template_for(call: _Call) -> _Template | None:
    _, inputs, outputs = _written(call)
    nodes = [node for expression in (*inputs, *outputs) for node in expression.nodes()]
    axes = {node.name: node.value for node in nodes if _kind(node) == "Axis"}
    given = {"unnamed", *(name for name, _ in call.options)}
    known = {name: size for name, size in axes.items() if name.partition(".")[0] in given}
    solved = _solved(inputs, call.operands, known)
    free = [*call.traced, *(name for name in solved if name not in known)]
    if not known.keys() >= set(call.traced):
        return None
    numbers = [*known.values(), *(x for _, x in call.options if type(x) is int and x)]
    primes = [p for p in _PRIMES if all(number % p for number in numbers)]
    if not _takes(call, inputs, axes | dict(zip(free, primes, strict=False))):
        # Such as the axis that holds one coordinate for each axis of a table.
        free = [name for name in free if _takes(call, inputs, axes | {name: primes[0]})]
    sums = {
        str(node): node
        for node in nodes
        if _kind(node) == "ConcatenatedAxis"
        and any(getattr(x, "name", None) in free for x in node.nodes())
    }

    def general_source(primes: list[int]) -> str:
        chosen = dict(zip(free, primes[: len(free)], strict=True))
        factors = {name: _size(node, axes | chosen) for name, node in sums.items()} | chosen
        source = _rewritten(call, inputs, axes | chosen)
        return ast.unparse(_Factoring(factors).visit(ast.parse(source)))

    # Other primes give the same source, unless a literal is more than a product of sizes.
    source = general_source(primes[::2])
    if source != general_source(primes[1::2]) or "def op(" not in source or "const" in source:
        return None
    fixed = {name: size for name, size in axes.items() if name not in free}
    return _Template(inputs, fixed, sums, compile(source, __file__, "exec"))


@functools.lru_cache(1024)
def _template(call: _Call) -> _Template | None:
    try:
        return _template_for(call)
    except Exception:  # einx raises it again if the call itself is at fault
        return None


def _call_of(operation: Any, args: tuple[Any, ...], options: dict[str, Any]) -> _Call | None:
    """To be made while sizes are plain."""
    plain = {name: tuple(x) if type(x) is list else value_of(x) for name, x in options.items()}
    items = (n for x in plain.values() for n in (x if type(x) is tuple else [x]))
    is_covered = (
        any(isinstance(x, torch.Tensor) for x in args)
        and type(args[0]) is str
        and all(isinstance(x, torch.Tensor | int | float) for x in args[1:])
        and all(type(item) in (bool, int, str, type(None)) for item in items)
        and not options.get("graph")
    )
    if not is_covered:
        return None
    operands = (
        tuple(x.shape) if isinstance(x, torch.Tensor) else type(value_of(x))() for x in args[1:]
    )
    traced = (name for name, x in options.items() if is_live(x))
    return _Call(operation, args[0], tuple(operands), tuple(plain.items()), tuple(traced))


def _as_operand(x: Any) -> Any:
    """einx would make the same tensor, of a plain number."""
    if not is_live(x):
        return x
    return torch.scalar_tensor(x, dtype=torch.int64 if isinstance(x, int) else None)


def _run(operation: Any, original: Any, /, *args: Any, **options: Any) -> Any:
    template = None
    if active_recorder():
        with paused():
            call = _call_of(operation, args, options)
            template = call and _template(call)
    if not template or not call:
        return original(*args, **options)
    shapes = [getattr(x, "shape", None) for x in args[1:]]
    known = template.fixed | {name: options[name] for name in call.traced}
    sizes = _solved(template.inputs, shapes, known)
    stated = ((template.fixed[k], options[k]) for k in call.traced if k in template.fixed)
    found = ((_size(x, sizes), size) for x, size in _equations(template.inputs, shapes))
    for wanted, size in (*stated, *found):
        if wanted is not size and wanted != size:
            raise Rejection(f"the sizes do not fit {call.description!r}")
    sizes |= {name: _size(expression, sizes) for name, expression in template.sums.items()}
    scope: dict[str, Any] = {"sizes": sizes}
    exec(template.code, scope)
    return scope["op"](*map(_as_operand, args[1:]))


def _forward(*args: Any, _symport_target: Any, **kwargs: Any) -> Any:
    return _symport_target(*args, **kwargs)


def einx_patches() -> list[Patch]:
    """Each operation is changed from within, since models import them by name."""
    if _API not in sys.modules or _ADAPTER not in sys.modules:
        return []
    patches: list[Patch] = []
    for function in {id(x): x for x in vars(sys.modules["einx"]).values()}.values():
        is_operation = getattr(function, "__globals__", None) is vars(sys.modules[_API])
        if is_operation and hasattr(function, "__wrapped__") and function.__kwdefaults__:
            target = functools.partial(_run, function.__wrapped__, copy_of(function))
            code = _forward.__code__.replace(co_freevars=function.__code__.co_freevars)
            patches.append(
                (function, "__kwdefaults__", {**function.__kwdefaults__, "_symport_target": target})
            )
            patches.append((function, "__code__", code))
    return patches
