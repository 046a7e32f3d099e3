"""The nodes that a symbolic wrote into PyTorch's graph, as the plain data that C++ reads."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import onnx
import torch

from .. import _C
from .._errors import ExportError

# PyTorch's namespaces that have another name in a file.
_DOMAINS = {"onnx": "", "ai.onnx": "", "": "", "aten": "org.pytorch.aten"}
_REFUSED_ATTRIBUTES = {"gs": "a list of graphs", "ty": "a type"}


@dataclasses.dataclass(eq=False)
class Value:
    dtype: torch.dtype | None = None
    shape: list[int | _C.Dim | None] | None = None


@dataclasses.dataclass
class Node:
    op: str
    inputs: list[Value | None]
    attributes: list[tuple[str, str, Any]]  # the name, PyTorch's letters for the kind, the value
    outputs: list[Value]


@dataclasses.dataclass
class Block:
    inputs: list[Value]
    nodes: list[Node] = dataclasses.field(default_factory=list)
    outputs: list[Value | None] = dataclasses.field(default_factory=list)
    # Of the outermost block only: the versions that its nodes are written for, by domain, and the
    # metadata of the node that gives its first output.
    opsets: dict[str, int] = dataclasses.field(default_factory=dict)
    metadata: dict[str, str] = dataclasses.field(default_factory=dict)

    def add(self, op: str, inputs: list[Value | None], *attributes: tuple[str, str, Any]) -> Value:
        self.nodes.append(Node(op, inputs, list(attributes), [Value()]))
        return self.nodes[-1].outputs[0]


class SketchReader:
    def __init__(
        self,
        dims: Mapping[int, _C.Dim],
        literals: Mapping[torch._C.Value, torch.Tensor],
        blobs: Mapping[tuple[torch._C.Value, str], bytes],
    ) -> None:
        self._dims, self._literals, self._blobs = dims, literals, blobs
        self._values: dict[torch._C.Value, Value | None] = {}

    def read(self, source: torch._C.Block) -> Block:
        block = Block([self._define(value) for value in source.inputs()])
        for node in source.nodes():
            inputs = [self._find(value) for value in node.inputs()]
            if node.kind() == "prim::Constant" and not node.hasAttributes():
                self._values[node.output()] = None
            elif (source_input := self._input_behind(node)) is not None:
                self._values[node.output()] = self._values[source_input]
            elif node.kind() == "prim::ListConstruct":
                self._values[node.output()] = _join(block, inputs, node.output().type())
            else:
                attributes = self._attributes(node)
                outputs = [self._define(value) for value in node.outputs()]
                block.nodes.append(Node(_op_of(node), inputs, attributes, outputs))
        block.outputs = [self._find(value) for value in source.outputs()]
        return block

    def _input_behind(self, node: torch._C.Node) -> torch._C.Value | None:
        """A constant that is the call's own argument is not to be stored twice."""
        if (
            node.kind() != "onnx::Constant"
            or not node.hasAttribute("value")
            or node.kindOf("value") != "t"
        ):
            return None
        tensor = node.t("value")
        same = (
            x
            for x, literal in self._literals.items()
            if tensor.dtype == literal.dtype and tensor.is_set_to(literal)
        )
        return next(same, None) if tensor.numel() > 1 else None

    def _find(self, value: torch._C.Value) -> Value | None:
        if value not in self._values:
            raise ExportError("its symbolic uses a value of another graph, or before it is made")
        return self._values[value]

    def _define(self, source: torch._C.Value) -> Value:
        self._values[source] = value = Value()
        kind: Any = source.type()
        if isinstance(kind, torch._C.TensorType):
            value.dtype = kind.dtype() if kind.scalarType() else None
            if (sizes := kind.symbolic_sizes()) is not None:  # type: ignore[attr-defined]
                value.shape = [size if size >= 0 else self._dims.get(size) for size in sizes]
        return value

    def _attributes(self, node: torch._C.Node) -> list[tuple[str, str, Any]]:
        attributes: list[tuple[str, str, Any]] = []
        for name in node.attributeNames():
            # PyTorch calls a list of floats by the letter of a complex number.
            kind = {"c": "fs"}.get(node.kindOf(name), node.kindOf(name))
            if kind == "ts":
                attributes += [(f"{name}[{i:09}]", "t", x) for i, x in enumerate(node.ts(name))]
                continue
            if kind not in ("i", "is", "f", "fs", "s", "ss", "t", "g"):
                raise ExportError(
                    f"its symbolic gives {node.kind()} the attribute '{name}', and symport cannot "
                    f"write {_REFUSED_ATTRIBUTES.get(kind, 'one of that kind')} as an attribute"
                )
            value: Any = self._blobs.get((node.outputsAt(0), name)) or getattr(node, kind)(name)
            attributes.append((name, kind, self.read(value.block()) if kind == "g" else value))
        blocks = list(node.blocks())
        names = ["then_branch", "else_branch"] if node.kind() == "onnx::If" else ["body"]
        names += [f"body_{i}" for i in range(len(names), len(blocks))]
        pairs = zip(names, blocks, strict=False)
        return attributes + [(name, "g", self.read(block)) for name, block in pairs]


def _op_of(node: torch._C.Node) -> str:
    if node.kind() == "prim::Constant":
        return "Constant"
    namespace, _, name = node.kind().rpartition("::")
    if domain := _DOMAINS.get(namespace, namespace):
        return f"{domain}::{name}"
    if not onnx.defs.has(name):
        raise ExportError(
            f"its symbolic writes {name}, which ONNX does not have. Give the node a domain, as in "
            f'g.op("vendor::{name}", ...)'
        )
    return name


def _join(block: Block, items: list[Value | None], kind: Any) -> Value:
    """A list that is the input of a node is a sequence, or if it holds sizes a tensor."""
    if kind != torch._C.ListType.ofInts():
        return block.add("SequenceConstruct", items)
    one = block.add("Constant", [], ("value", "t", torch.tensor([1], device="cpu")))
    return block.add("Concat", [block.add("Reshape", [x, one]) for x in items], ("axis", "i", 0))
