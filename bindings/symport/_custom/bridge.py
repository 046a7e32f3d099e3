"""Runs a symbolic that was written for torch.onnx.export, on a scratch graph of PyTorch's.

This is the only module that uses the code of PyTorch's own exporter.
"""

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import onnx
import torch
from torch.onnx._internal.torchscript_exporter import jit_utils, registration
from torch.onnx._internal.torchscript_exporter._globals import GLOBALS

from .. import _C
from .._calls import FunctionCall
from .._errors import ExportError, blamed_on
from .._patching import patched
from .operands import Operand, bind, operands_in
from .sketch import Block, SketchReader

if TYPE_CHECKING:
    from .symbolics import Translation

_Value = torch._C.Value


def registered_with_torch(name: str, opset: int = _C.OPSETS[-1]) -> Callable[..., Any] | None:
    """What torch.onnx.register_custom_op_symbolic was given for the operator."""
    group = registration.registry.get_function_group(name)
    given = group._functions._overrides if group else {}
    versions = [version for version in given if version <= opset]
    symbolic = given[max(versions)] if versions else None
    # Importing torchvision registers symbolics that are less exact than the bundled ones.
    is_bundled = getattr(symbolic, "__module__", None) == "torchvision.ops._register_onnx_ops"
    return None if is_bundled else symbolic


def draw(
    translation: "Translation",
    call: FunctionCall | None,
    arguments: Sequence[Any],
    count: int,
    opset: int,
) -> Block:
    """The nodes that the symbolic writes for a call with `count` results, or 0 if not known."""
    settings = {
        "_export_onnx_opset_version": opset,
        "_in_onnx_export": True,
        "onnx_shape_inference": True,
        "operator_export_type": torch.onnx.OperatorExportTypes.ONNX,
    }
    with patched((GLOBALS, *each) for each in settings.items()), blamed_on("its symbolic"):
        try:
            return _Drawing(arguments, opset).run(translation, call, count, plain_numbers=False)
        except TypeError:
            # A size is a value to a symbolic, but one that is static may be wanted as an attribute.
            if not any(x.is_constant_number for x in operands_in(arguments)):
                raise
        return _Drawing(arguments, opset).run(translation, call, count, plain_numbers=True)


@dataclasses.dataclass
class _Context(jit_utils.GraphContext):
    """The `g` of a symbolic. The contexts of its blocks are copies, which share these fields."""

    uncounted: list[_Value] = dataclasses.field(default_factory=list)  # made without `outputs=`
    # PyTorch's graph gives a string back only if it is UTF-8.
    blobs: dict[tuple[_Value, str], bytes] = dataclasses.field(default_factory=dict)

    def op(self, opname: str, *raw_args: Any, outputs: int | None = None, **kwargs: Any) -> Any:
        inputs = [self.value_of(argument) for argument in raw_args]
        # The call's own constants are on the host, and PyTorch's shape inference may mix the two.
        kwargs = {key: x.cpu() if isinstance(x, torch.Tensor) else x for key, x in kwargs.items()}
        for key, given in kwargs.items():
            if isinstance(given, torch._C.Value):
                raise TypeError(
                    f"the attribute {key} of {opname} is given a value that follows the model's "
                    "inputs, and an attribute is fixed in the file. Pass it as an input of the node"
                )
        if outputs is not None and outputs < 1:
            raise ValueError(f"{opname} is given outputs={outputs}")
        with patched([(GLOBALS, "onnx_shape_inference", False)]):
            made = super().op(opname, *inputs, outputs=outputs or 1, **kwargs)
        first = made[0] if isinstance(made, tuple) else made
        # This only informs the symbolic, and it fails on the forms of other opsets.
        with contextlib.suppress(RuntimeError, IndexError):
            torch._C._jit_pass_onnx_node_shape_type_inference(first.node(), {}, self.opset)
        if outputs is None:
            self.uncounted.append(first)
        for key, value in kwargs.items():
            if isinstance(value, bytes):
                self.blobs[first, key.removesuffix("_s")] = value
        return made

    def value_of(self, argument: Any) -> _Value:
        """An operator's argument, in the form that symbolics expect."""
        value: _Value
        if isinstance(argument, _Value):
            value = argument
        elif argument is None:
            value = self.op("prim::Constant").setType(torch._C.NoneType.get())
        elif isinstance(argument, str):
            value = self.op("Constant", value_s=argument)
        elif isinstance(argument, list | tuple) and not all(map(_is_number, argument)):
            value = self.op("prim::ListConstruct", *argument)
            are_sizes = all(map(_is_size, value.node().inputs()))
            value.setType(
                torch._C.ListType.ofInts() if are_sizes else torch._C.ListType.ofTensors()
            )
        else:
            value = self.op("Constant", value_t=_exact_tensor(argument))
        return value


def _is_size(value: _Value) -> bool:
    kind = value.type()
    is_scalar = isinstance(kind, torch._C.TensorType) and kind.dim() == 0
    return is_scalar and kind.dtype() == torch.int64


def _is_number(x: Any) -> bool:
    return isinstance(x, int | float)


def _exact_tensor(x: Any) -> torch.Tensor:
    if isinstance(x, torch.Tensor):
        return x
    numbers = x if isinstance(x, list | tuple) else [x]
    is_real = any(isinstance(number, float) for number in numbers)
    dtype = torch.float64 if is_real else None if numbers else torch.int64
    return torch.tensor(x, dtype=dtype, device="cpu")


class _Drawing:
    def __init__(self, arguments: Sequence[Any], opset: int) -> None:
        # This empties PyTorch's cache of shapes, which knows values only by their names.
        torch._C._jit_pass_onnx_graph_shape_type_inference(torch._C.Graph(), {}, opset)
        self._graph = torch._C.Graph()
        self._g = _Context(self._graph, self._graph.block(), opset, None, {}, {}, set())  # type: ignore[arg-type]
        self._arguments = arguments
        self._dims: dict[int, _C.Dim] = {}  # by the numbers that PyTorch has for unknown sizes
        self._inputs = [self._add_input(operand) for operand in operands_in(arguments)]

    def _add_input(self, operand: Operand) -> _Value:
        sizes = [size if isinstance(size, int) else None for size in operand.shape]
        scalar = torch.empty((), dtype=operand.dtype, device="cpu")
        like: Any = torch._C.TensorType.create_from_tensor(scalar)
        if None in sizes:
            kind = like.with_sizes(sizes)
            symbols = zip(kind.symbolic_sizes(), operand.shape, strict=True)
            self._dims |= {symbol: size for symbol, size in symbols if isinstance(size, _C.Dim)}
        else:
            whole = torch.empty(operand.shape, dtype=operand.dtype, device="meta")  # type: ignore[arg-type]
            kind = torch._C.TensorType.create_from_tensor(whole).with_device(like.device())  # type: ignore[attr-defined]
        return self._graph.addInput().setType(kind)

    def run(
        self, translation: "Translation", call: FunctionCall | None, count: int, plain_numbers: bool
    ) -> Block:
        g, symbolic = self._g, translation.symbolic
        assert symbolic is not None
        args, kwargs = bind(call, self._arguments, self._stand_for)
        if call is None:
            args = [g.value_of(argument) for argument in args]
            if "_outputs" in inspect.signature(symbolic).parameters and count:
                kwargs["_outputs"] = count
        elif not plain_numbers:
            direct, _ = bind(call, self._arguments, lambda operand: operand)
            pairs = zip(args, direct, strict=True)
            args = [g.value_of(x) if isinstance(given, Operand) else x for x, given in pairs]
        results = self._results(symbolic(g, *args, **kwargs, **translation.keywords), count)

        for result in filter(None, results):
            self._graph.registerOutput(result)
        # Symbolics count on this to give the operands of Add and its kin one element type.
        torch._C._jit_pass_onnx_scalar_type_analysis(self._graph, False, g.opset)
        operands = operands_in(self._arguments)
        literals = {self._inputs[x.index]: x.literal for x in operands if x.literal is not None}
        block = SketchReader(self._dims, literals, g.blobs).read(self._graph.block())
        outputs = iter(block.outputs)
        block.outputs = [next(outputs) if result else None for result in results]
        return block

    def _stand_for(self, operand: Operand) -> Any:
        if operand.is_constant_number:
            return operand.number
        if operand.literal is not None:
            return self._g.value_of(operand.literal)
        return self._inputs[operand.index]

    def _results(self, returned: Any, count: int) -> list[_Value | None]:
        if returned is None:
            raise ExportError("its symbolic returns None")
        results = _flattened(returned)
        only = results[0] if len(results) == 1 else None
        if only is None or count == 0:
            return results
        if isinstance(only.type(), torch._C.ListType):
            return [self._g.op("SequenceAt", only, position) for position in range(count)]
        node = only.node()
        if any(only is value for value in self._g.uncounted) and _may_widen(node.kind(), count):
            results += [node.addOutput() for _ in range(1, count)]
        return results


def _may_widen(kind: str, count: int) -> bool:
    domain, _, name = kind.rpartition("::")
    return domain != "onnx" or (
        onnx.defs.has(name) and onnx.defs.get_schema(name).max_output >= count
    )


def _flattened(returned: Any) -> list[_Value | None]:
    """None stands for whatever is no value of the graph, as forward's own strings and numbers."""
    if isinstance(returned, _Value):
        if returned.node().kind() in ("prim::ListConstruct", "prim::TupleConstruct"):
            return _flattened(list(returned.node().inputs()))
        return [None if returned.node().mustBeNone() else returned]
    if isinstance(returned, dict):
        returned = list(returned.values())
    if isinstance(returned, tuple | list):
        return [value for item in returned for value in _flattened(item)]
    return [None]
