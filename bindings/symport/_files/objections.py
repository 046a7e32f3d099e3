"""What a target's table has against any ONNX file."""

import contextlib
import dataclasses

import onnx

from .. import _C
from .._protos import all_graphs, metadata_of, text
from .onnx_file import read_model

_STANDARD = ("", "ai.onnx")
_LARGEST_SHAPE = 4096  # in bytes


@dataclasses.dataclass
class Objection:
    what: str  # an operator, or the opset
    why: str
    nodes: list[str]  # their names, with their source lines where the file has them


def _attribute_text(attribute: onnx.AttributeProto) -> str:
    if attribute.type == attribute.STRING:
        return text(attribute.s)
    return " ".join(map(str, [attribute.i] if attribute.type == attribute.INT else attribute.ints))


def objections(path: str, target: "_C.Target") -> list[Objection]:
    model = read_model(path)
    for weight in model.graph.initializer:
        if len(weight.raw_data) > _LARGEST_SHAPE:
            weight.ClearField("raw_data")
    with contextlib.suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        model = onnx.shape_inference.infer_shapes(model)
    graphs = list(all_graphs(model.graph))
    nodes = [node for part in (*graphs, *model.functions) for node in part.node]
    # By name: whether it is a constant, its element type and its rank.
    facts: dict[str, tuple[bool, int, int]] = {}
    constants = {name for node in nodes if node.op_type == "Constant" for name in node.output}
    for graph in graphs:
        for value in (*graph.input, *graph.value_info, *graph.output):
            tensor = value.type.tensor_type
            rank = len(tensor.shape.dim) if tensor.HasField("shape") else -1
            facts[value.name] = value.name in constants, tensor.elem_type, rank
        facts |= {x.name: (True, x.data_type, len(x.dims)) for x in graph.initializer}

    found: dict[tuple[str, str], Objection] = {}
    for opset in model.opset_import:
        if opset.domain in _STANDARD and opset.version > target.newest_opset:
            key = f"opset {opset.version}", f"takes none above {target.newest_opset}"
            found[key] = Objection(*key, [])
    local = {(function.domain, function.name) for function in model.functions}
    for node in (x for x in nodes if (x.domain, x.op_type) not in local):
        op = text(node.op_type)
        op = op if node.domain in _STANDARD else f"{text(node.domain)}::{op}"
        inputs = [facts.get(x, (x in constants, 0, -1)) if x else None for x in node.input]
        attributes = {text(x.name): _attribute_text(x) for x in node.attribute}
        why = target.objection(op, inputs, len(list(filter(None, node.output))), attributes)
        is_own = target.key == "onnxruntime" and op.startswith(("com.microsoft", "ai.onnx.ml"))
        if not why and node.domain not in _STANDARD and not is_own:
            why = "may need a plug-in"
        if why:
            source = metadata_of(node).get("symport.source")
            name = text(node.name or next(iter(node.output), "")) + (
                f" at {source}" if source else ""
            )
            found.setdefault((op, why), Objection(op, why, [])).nodes.append(name)
    return list(found.values())
