"""The nodes that a model writes itself, with `torch.onnx.ops.symbolic` and `symbolic_multi_out`."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import torch
from torch.onnx.ops import _dtype_mappings, _symbolic_impl

from .. import _C
from .._errors import ExportError
from .._patching import Patch
from .operands import Operand, operands_in
from .sketch import Block, Node, Value

OPERATORS = {
    "onnx_symbolic::_symbolic": _symbolic_impl._symbolic,
    "onnx_symbolic::_symbolic_multi_out": _symbolic_impl._symbolic_multi_out,
}


@dataclasses.dataclass(frozen=True)
class _Call:
    """The arguments of either operator, by their names."""

    given: Mapping[str, Any]

    @classmethod
    def of(cls, operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> "_Call":
        schema = operator._opoverload._schema.arguments
        by_position = {each.name: x for each, x in zip(schema, args, strict=False)}
        return cls({each.name: each.default_value for each in schema} | by_position | {**kwargs})

    @property
    def is_single(self) -> bool:
        return "shape" in self.given

    @property
    def domain(self) -> str:
        return "" if self.given["domain"] == "ai.onnx" else str(self.given["domain"])

    @property
    def op(self) -> str:
        name = str(self.given["op_type"])
        if not self.domain and not onnx.defs.has(name):
            raise ExportError(
                f"torch.onnx.ops writes {name}, which ONNX does not have. Give the node a domain, "
                f'as in "vendor::{name}"'
            )
        return f"{self.domain}::{name}" if self.domain else name

    def declared(self) -> list[tuple[torch.dtype, Sequence[Any]]]:
        given = self.given
        codes = [given["onnx_dtype"]] if self.is_single else given["onnx_dtypes"]
        dtypes = [_dtype_mappings.ONNX_DTYPE_TO_TORCH_DTYPE[code] for code in codes]
        return list(
            zip(dtypes, [given["shape"]] if self.is_single else given["shapes"], strict=True)
        )

    def attributes(self) -> list[tuple[str, str, Any]]:
        fields = dataclasses.fields(_symbolic_impl.EncodedAttrs)
        encoded = _symbolic_impl.EncodedAttrs(*(self.given[field.name] for field in fields))
        values = encoded.to_dict()
        for name, value in values.items():
            if operands_in([value]):
                raise ExportError(
                    f"the attribute {name} of {self.op} is given a value that follows the model's "
                    "inputs, and an attribute is fixed in the file. Pass it as an input of the node"
                )
        return [(x, kind, values[x]) for x, kind in zip(values, encoded.attr_types, strict=True)]

    def sketch(self, block: Block, inputs: list[Value | None]) -> Block:
        while inputs and inputs[-1] is None:
            inputs.pop()
        outputs = [
            Value(dtype, [_size_of(size) for size in shape]) for dtype, shape in self.declared()
        ]
        block.nodes.append(Node(self.op, inputs, self.attributes(), outputs))
        block.outputs = [*outputs]
        keys, texts = self.given["metadata_props_keys"], self.given["metadata_props_values"]
        block.metadata = dict(zip(keys, texts, strict=True))
        if (version := self.given["version"]) is not None:
            block.opsets[self.domain] = version
        return block


def _size_of(size: int | Operand) -> int | _C.Dim | None:
    if not isinstance(size, Operand):
        return size
    return size.number if isinstance(size.number, _C.Dim) else None


def draw(name: str, arguments: Sequence[Any]) -> Block:
    call = _Call.of(OPERATORS[name], arguments, {})
    block = Block([Value() for _ in operands_in(arguments)])
    return call.sketch(block, [x and block.inputs[x.index] for x in call.given["inputs"]])


def _placeholder(dtype: torch.dtype, shape: Sequence[int]) -> torch.Tensor:
    """The draw is what marks a placeholder. Integers become zeros, which are safe as indices."""
    drawn = torch.rand(1 + torch.Size(shape).numel(), dtype=torch.float32, device="cpu")[1:]
    return (drawn if dtype.is_floating_point else drawn.floor()).reshape(shape).to(dtype)


class WrittenNodes:
    """Runs the calls. PyTorch answers them with zeros, to which nothing could be held."""

    def __init__(self) -> None:
        self.computed: set[str] = set()
        self.placeholders: set[str] = set()  # the operators that have no reference kernel

    def patches(self) -> list[Patch]:
        return [
            (x, "_backend_fns", {None: functools.partial(self._run, x)}) for x in OPERATORS.values()
        ]

    def _run(self, operator: Any, *args: Any, **kwargs: Any) -> Any:
        call = _Call.of(operator, args, kwargs)
        tensors = [x for x in call.given["inputs"] if x is not None]
        device = tensors[0].device if tensors else None
        block = Block([Value(x.dtype, list(x.shape)) for x in tensors])
        values = iter(block.inputs)
        call.sketch(block, [None if x is None else next(values) for x in call.given["inputs"]])
        results = _C.run_sketch(block, [x.cpu() for x in tensors])
        (self.placeholders if results is None else self.computed).add(call.op)
        if results is None:
            results = [_placeholder(dtype, shape) for dtype, shape in call.declared()]
        for result, (dtype, shape) in zip(results, call.declared(), strict=True):
            if (result.dtype, result.dim()) != (dtype, len(shape)):
                raise ExportError(
                    f"torch.onnx.ops declares {dtype} of shape {list(shape)} for {call.op}, which "
                    f"gives {result.dtype} of shape {list(result.shape)}"
                )
        results = [x.to(device, copy=True) for x in results]
        return results[0] if call.is_single else results
