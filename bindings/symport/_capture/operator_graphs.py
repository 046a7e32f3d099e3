"""Records the graphs of ATen operators that torch.export and make_fx make, with symbolic sizes.

Such a graph is run like any other model, from the lines and modules that it was traced in.
"""

import contextlib
import copy
import re
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import fx, nn
from torch._ops import OperatorBase, OpOverload
from torch.utils import _pytree as pytree

from .._folders import TORCH_FOLDER
from .._patching import Patch
from . import control_flow
from .frames import Rejection
from .recording import active_recorder

_aten = torch.ops.aten
_FRAME = re.compile(r'File "(.+)", line (\d+)')
# These only restate what the types or other assertions of the program say.
_HINTS = ("aten::_assert_tensor_metadata", "aten::sym_constrain_range")


def operator_graph_patches(modules: Iterable[nn.Module]) -> list[Patch]:
    """Each GraphModule has a class of its own."""
    return [
        (type(module), "forward", _recordable_forward(module))
        for module in modules
        if isinstance(module, fx.GraphModule)
        and any(isinstance(node.target, OperatorBase) for node in module.graph.nodes)
    ]


def quiet_graph_patch() -> Patch:
    """A GraphModule prints a traceback when it raises, as it may on a probe."""
    return fx.graph_module, "print", lambda *_, **__: None


def _recordable_forward(module: fx.GraphModule) -> Any:
    graph = copy.deepcopy(module.graph)
    for place, node in enumerate(graph.nodes):
        if node.op == "call_function":
            node.target = _step(node, place)
    return type(fx.GraphModule(module, graph)).forward


def _step(node: fx.Node, place: int) -> Callable[..., Any]:
    """Calls the node's target from the line and the module that the node was traced in."""
    target: Any = node.target
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    users = [frame for frame in frames if not frame[0].startswith(TORCH_FOLDER)]
    file, line = (users or frames or [("<graph>", place + 1)])[-1]
    call = lambda *given: _call(*given)  # noqa: E731  (its one line is to be the user's)
    call.__code__ = call.__code__.replace(co_filename=file, co_firstlineno=int(line))
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]

    def step(*args: Any, **kwargs: Any) -> Any:
        recorder = active_recorder()
        if not recorder:
            return target(*args, **kwargs)
        with contextlib.ExitStack() as leave:
            if paths and paths[-1]:
                recorder.enter_module(paths[-1])
                leave.callback(recorder.leave_module)
            return call(target, args, kwargs)

    return step


def _call(target: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if isinstance(target, OpOverload) and target._schema.name.startswith(_HINTS):
        return None
    return _REPLACEMENTS.get(target, target)(*args, **kwargs)


def _assert(holds: Any, message: str = "") -> None:
    if not holds:
        raise Rejection(message)


def _while_loop(condition: Any, body: Any, carried: Any, fixed: Any) -> Any:
    return control_flow.while_loop(
        lambda *now: condition(*now, *fixed), lambda *now: body(*now, *fixed), carried
    )


def _scan(combine: Any, initial: Any, sequences: Any, fixed: Any) -> list[torch.Tensor]:
    """As a loop, which fills in one row of each stacked result at each step."""
    count, carries = sequences[0].size(0), len(initial)

    def step(index: torch.Tensor, *state: torch.Tensor) -> list[torch.Tensor]:
        results = combine(
            *state[:carries], *(x.index_select(0, index)[0] for x in sequences), *fixed
        )
        pairs = zip(state[carries:], results[carries:], strict=True)
        filled = [stack.index_copy(0, index, row[None]) for stack, row in pairs]
        return [index + 1, *results[:carries], *filled]

    # Only the shapes of these rows are used.
    rows = combine(*initial, *(x[0] for x in sequences), *fixed)[carries:]
    stacks = [row.new_zeros(count, *row.shape) for row in rows]
    first = [sequences[0].new_zeros(1, dtype=torch.int64), *initial, *stacks]
    return list(control_flow.while_loop(lambda index, *_: index[0] < count, step, first)[1:])


_REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    _aten.sym_size.int: lambda tensor, dim: tensor.size(dim),
    _aten.sym_numel.default: lambda tensor: tensor.numel(),
    torch.sym_sum: lambda *terms: sum(pytree.tree_leaves(terms)),
    _aten._assert_scalar.default: _assert,
    _aten._assert_async.default: _assert,
    _aten._assert_async.msg: _assert,
    torch.ops.higher_order.cond: control_flow.cond,
    torch.ops.higher_order.while_loop: _while_loop,
    torch.ops.higher_order.scan: _scan,
    torch.ops.higher_order.map_impl: lambda body, rows, fixed: _scan(body, [], rows, fixed),
}
