"""What an ONNX file takes, gives and consists of."""

import collections
import dataclasses
import math
import os

import onnx

from .._protos import all_graphs, metadata_of, text, text_attribute
from .onnx_file import external_files, read_model

_STANDARD_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_MOST_AXES = 64  # a damaged file may list so many that their product takes minutes
_DTYPE_NAMES = {code: name.lower() for name, code in onnx.TensorProto.DataType.items()} | {
    onnx.TensorProto.FLOAT: "float32",
    onnx.TensorProto.DOUBLE: "float64",
}


@dataclasses.dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str
    dtype: str
    shape: list[int | str | None] | None

    def dynamic_axes(self) -> dict[int, str]:
        return {
            index: size or f"{self.name}_dim_{index}"
            for index, size in enumerate(self.shape or ())
            if not isinstance(size, int)
        }

    def __str__(self) -> str:
        if self.shape is None:
            return f"{self.name}: {self.dtype}"
        sizes = ", ".join("?" if size is None else str(size) for size in self.shape)
        return f"{self.name}: {self.dtype}[{sizes}]"


@dataclasses.dataclass(frozen=True)
class FileSummary:
    path: str
    total_bytes: int
    external_data: list[str]
    producer: str
    ir_version: int
    opset: int | None
    inputs: list[Port]
    outputs: list[Port]
    nodes: int
    weight_elements: int
    operators: dict[str, int]
    custom_nodes: dict[str, int]
    preconditions: list[str]
    checks: list[str]
    declared: list[str]
    vouched: list[str]


def summarize(path: str) -> FileSummary:
    model = read_model(path)
    external = external_files(model, path)
    graphs = list(all_graphs(model.graph))
    local = {(function.domain, function.name) for function in model.functions}
    operators: collections.Counter[str] = collections.Counter()
    custom: collections.Counter[str] = collections.Counter()
    for node in (node for graph in graphs for node in graph.node):
        is_standard = node.domain in _STANDARD_DOMAINS or (node.domain, node.op_type) in local
        (operators if is_standard else custom)[operator_label(node)] += 1
    weights = {tensor.name for tensor in model.graph.initializer}
    metadata = metadata_of(model)
    return FileSummary(
        path=path,
        total_bytes=os.path.getsize(path) + sum(external.values()),
        external_data=list(external),
        producer=f"{text(model.producer_name)} {text(model.producer_version)}".strip(),
        ir_version=model.ir_version,
        opset=next((x.version for x in model.opset_import if x.domain in ("", "ai.onnx")), None),
        inputs=[_port(value) for value in model.graph.input if value.name not in weights],
        outputs=[_port(value) for value in model.graph.output],
        nodes=operators.total() + custom.total(),
        weight_elements=sum(
            math.prod(x.dims[:_MOST_AXES]) for graph in graphs for x in graph.initializer
        ),
        operators=dict(operators.most_common()),
        custom_nodes=dict(custom.most_common()),
        preconditions=metadata.get("symport.preconditions", "").splitlines(),
        checks=metadata.get("symport.checks", "").splitlines(),
        declared=metadata.get("symport.declared", "").splitlines(),
        vouched=metadata.get("symport.vouched", "").splitlines(),
    )


def format_size(count: int) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} bytes"


def operator_label(node: onnx.NodeProto) -> str:
    name = "::".join(text(part) for part in (node.domain, node.op_type) if part)
    target = text_attribute(node, "operator") or text_attribute(node, "function")
    return f"{name} ({target})" if target and node.domain == "ai.symport" else name


def _port(value: onnx.ValueInfoProto) -> Port:
    kind = value.type.WhichOneof("value") or "unknown"
    if kind != "tensor_type":
        return Port(text(value.name), kind.removesuffix("_type"), None)
    tensor = value.type.tensor_type
    shape = [
        axis.dim_value
        if axis.HasField("dim_value") and axis.dim_value >= 0
        else text(axis.dim_param) or None
        for axis in tensor.shape.dim
    ]
    dtype = _DTYPE_NAMES.get(tensor.elem_type, "unknown")
    return Port(text(value.name), dtype, shape if tensor.HasField("shape") else None)
