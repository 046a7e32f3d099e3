"""The dispatcher operator by which a TorchScript archive calls a Python function.

docs/torchscript.md defines it. Archives name it, so a change to it takes a new version.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import torch

from .._calls import FunctionCall, MissingFunction, flat_tensors, remembered_function
from .._capture.functions import opaque

_library = torch.library.Library("symport", "FRAGMENT")
# Conservative: the function may draw random numbers, so calls are never merged, folded or dropped.
_library.define(
    "call_v1(str function, str arguments, Tensor[] inputs, int[] numbers, int[] written)"
    " -> Tensor[]",
    alias_analysis="CONSERVATIVE",
)
CALL = torch.ops.symport.call_v1.default


def with_numbers(tensors: Sequence[torch.Tensor], numbers: Collection[int]) -> list[Any]:
    return [x.item() if i in numbers else x for i, x in enumerate(tensors)]


def invoke(call: FunctionCall, tensors: Sequence[torch.Tensor], numbers: Sequence[int]) -> Any:
    args, kwargs = call.bind(with_numbers(tensors, numbers))
    function = call.function
    if isinstance(function, type) and issubclass(function, torch.autograd.Function):
        return function.apply(*args, **kwargs)
    return opaque(function)(*args, **kwargs)


def run_call(
    name: str,
    arguments: str,
    inputs: Sequence[torch.Tensor],
    numbers: Sequence[int],
    written: Sequence[int],
) -> list[torch.Tensor]:
    function = remembered_function(name)
    if function is None:
        raise MissingFunction(
            f"the module calls the Python function {name}, which this process has not traced. "
            "Import it, and open the archive with symport.load_traced(path, functions=[...])."
        )
    tensors = [x.clone() if i in written else x for i, x in enumerate(inputs)]
    result = invoke(FunctionCall.restore(function, arguments), tensors, numbers)
    return flat_tensors(result) + [tensors[i] for i in written]


# Above autograd, so that a Function keeps its own backward.
_library.impl("call_v1", run_call, "CompositeImplicitAutograd")


def call_nodes(module: Any) -> Iterator[tuple[Any, Any]]:
    """The operator's nodes in a scripted module and its submodules, or in a scripted function."""
    if isinstance(module, torch.jit.ScriptFunction):
        graphs: list[Any] = [module.graph]
    else:
        scripted = [part._c for part in module.modules()]
        graphs = [c._get_method(name).graph for c in scripted for name in c._method_names()]
    # Modules of one class share their graphs.
    for graph in {id(graph): graph for graph in graphs}.values():
        yield from ((graph, node) for node in graph.findAllNodes(CALL.name()))
