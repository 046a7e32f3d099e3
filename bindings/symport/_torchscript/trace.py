"""symport.trace, which is torch.jit.trace with a result that can be saved."""

import contextlib
import functools
import inspect
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO, Any

import torch
from torch import nn

from .._calls import Function
from .._capture.generators import seed_generators
from .._capture.model_state import leaving_no_mark, module_of
from .._errors import MismatchError, warn
from .._inputs.example import as_arguments, check_model
from .._patching import Patch, turn
from .._runtime.session import KnownFunctions
from .._structure import leaves, tensor_leaves, with_tensors
from .replay import agree, perturbed
from .script_calls import CallTracer
from .script_operator import call_nodes

# Positional and keyword arguments.
_Example = tuple[tuple[Any, ...], dict[str, Any]]

_local = threading.local()


def trace(
    model: Callable[..., Any], args: Any = (), *, kwargs: Mapping[str, Any] | None = None
) -> torch.jit.ScriptModule:
    """Traces `model(*args, **kwargs)` to a ScriptModule that `torch.jit.save` accepts.

    A Function or a custom operator is replaced by its body where that reproduces it, and is
    otherwise called through PyTorch's dispatcher. Raises `MismatchError` if the module and the
    model disagree, on the example or on other values. docs/torchscript.md has the details.
    """
    check_model(model)
    if isinstance(model, torch.jit.ScriptModule):
        return model
    args = as_arguments(args)
    module = _as_module(model)
    if kwargs:
        names = inspect.signature(module.forward).parameters
        args, kwargs = (), {**dict(zip(names, args, strict=False)), **kwargs}
    example = (args, dict(kwargs or {}))
    copies = _with_values(example, torch.clone)
    with _tracing(module, example) as tracer, leaving_no_mark(module), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`torch.jit.trace")  # that it is deprecated
        traced: torch.jit.ScriptModule = torch.jit._trace.trace(
            module,
            copies[0] if not kwargs else None,
            example_kwarg_inputs=copies[1] or None,
            check_trace=False,
            strict=False,
        )
    _verify(traced, module, module, example)
    _warn_of_calls(traced, tracer)
    return traced


def load_traced(
    f: str | os.PathLike[str] | IO[bytes],
    functions: Iterable[Function] | Mapping[str, Function] = (),
    **options: Any,
) -> torch.jit.ScriptModule:
    """`torch.jit.load(f, **options)`, for an archive that calls Python functions.

    Nothing is imported because the archive names it: `functions` is as for `symport.session`, and a
    missing one raises LookupError.
    """
    module: torch.jit.ScriptModule = torch.jit._serialization.load(f, **options)
    known = KnownFunctions(functions, "symport.load_traced")
    for graph, node in call_nodes(module):
        name, arguments = (node.inputsAt(i).toIValue() for i in (0, 1))
        # This process may know another function by the same name.
        here = graph.insertConstant(known.restore(name, arguments).remember())
        here.node().moveBefore(node)
        node.replaceInput(0, here)
    return module


def trace_patches() -> list[Patch]:
    # Newer releases of PyTorch have neither.
    names = [name for name in ("trace", "trace_module") if hasattr(torch.jit, name)]
    return [(torch.jit, name, _saveable(getattr(torch.jit, name))) for name in names]


def _saveable(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        # PyTorch checks a trace by tracing again.
        if getattr(_local, "is_tracing", False):
            return original(*args, **kwargs)
        given = inspect.signature(original).bind(*args, **kwargs).arguments
        model = next(iter(given.values()))
        module = _as_module(model)
        examples = _with_values(_examples_by_method(given), torch.clone)
        with _tracing(module, examples) as tracer:
            traced = original(*args, **kwargs)
        if tracer.has_calls and given.get("check_trace", True):
            for name, example in examples.items():
                _verify(_method(traced, name), _method(model, name), module, example)
        if tracer.has_calls:
            _warn_of_calls(traced, tracer)
        return traced

    return hooked


def _method(model: Any, name: str) -> Any:
    return model if name == "forward" else getattr(model, name)


def _examples_by_method(given: Mapping[str, Any]) -> dict[str, _Example]:
    """From the arguments of torch.jit.trace or torch.jit.trace_module."""
    if keywords := given.get("example_kwarg_inputs"):
        return {"forward": ((), keywords)}
    inputs = given.get("inputs") or {"forward": given.get("example_inputs", ())}
    if given.get("example_inputs_is_kwarg"):
        return {name: ((), keywords) for name, keywords in inputs.items()}
    return {
        name: ((args,) if isinstance(args, torch.Tensor | dict) else tuple(args), {})
        for name, args in inputs.items()
    }


def _as_module(function: Callable[..., Any]) -> nn.Module:
    if isinstance(function, nn.Module):
        return function

    class Traced(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = module_of(function)
            self.forward = function

    return Traced()


@contextlib.contextmanager
def _tracing(module: nn.Module, example: Any) -> Iterator[CallTracer]:
    tracer = CallTracer(module, [leaf.value for leaf in tensor_leaves(example)])
    _local.is_tracing = True
    try:
        with turn, tracer.intercepting():
            yield tracer
    finally:
        _local.is_tracing = False


def _with_values(tree: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    return with_tensors(tree, [change(leaf.value.detach()) for leaf in tensor_leaves(tree)])


def _verify(traced: Any, model: Any, module: nn.Module, example: _Example) -> None:
    def run(function: Any, inputs: _Example) -> list[torch.Tensor]:
        args, kwargs = _with_values(inputs, torch.clone)
        with turn, leaving_no_mark(module), torch.jit.optimized_execution(False):
            seed_generators(0)
            found = leaves(function(*args, **kwargs))
            return [torch.as_tensor(leaf.value).detach().clone() for leaf in found]

    other = _with_values(example, lambda x: perturbed(x, 0.75))
    for inputs, where in ((example, "the example"), (other, "other values than the example's")):
        try:
            wanted = run(model, inputs)
        except Exception:
            if inputs is example:
                raise
            continue  # the model does not take these
        if not agree(run(traced, inputs), wanted):
            raise MismatchError(
                f"The traced module differs from the model on {where}. A trace does not see an "
                "extension or NumPy fill a tensor: wrap that function with symport.opaque. Nor "
                "does it follow a branch or a number that depends on the data: script that part "
                "(torch.jit.script_if_tracing). A TracerWarning, if there is one, names the line."
            )


def _warn_of_calls(traced: Any, tracer: CallTracer) -> None:
    names = dict.fromkeys(node.inputsAt(0).toIValue() for _, node in call_nodes(traced))
    if kept := [f"{name}, as {tracer.reasons[name]}" for name in names if name in tracer.reasons]:
        warn(
            f"The traced module calls Python: {'; '.join(kept)}. In another process, open its "
            "archive with symport.load_traced(path, functions=[...])."
        )
