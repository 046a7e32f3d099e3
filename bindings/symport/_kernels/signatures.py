"""What the kernels of a file's named custom nodes take and give."""

import dataclasses
import re
from collections.abc import Iterable

import onnx

from .._errors import UsageError
from .._files.file_summary import operator_label
from .._protos import all_graphs, text, text_attribute

_OWN_ATTRIBUTES = "symport_"
_RUNTIMES_DOMAINS = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft")
_A, _T = onnx.AttributeProto, onnx.TensorProto
_ATTRIBUTE_TYPES = {
    _A.INT: "int64_t",
    _A.FLOAT: "float",
    _A.STRING: "std::string",
    _A.INTS: "std::vector<int64_t>",
    _A.FLOATS: "std::vector<float>",
}
ELEMENT_TYPES: dict[int, str] = {
    _T.FLOAT: "float",
    _T.DOUBLE: "double",
    _T.FLOAT16: "Float16",
    _T.BFLOAT16: "BFloat16",
    _T.BOOL: "bool",
    **{
        getattr(_T, f"{u}INT{n}"): f"{u.lower()}int{n}_t"
        for u in ("", "U")
        for n in (8, 16, 32, 64)
    },
}


@dataclasses.dataclass
class Signature:
    inputs: list[str]
    input_types: list[int]
    output_types: list[int]
    # By name: its C++ type, and how many of the nodes have it.
    attributes: dict[str, tuple[str, int]] = dataclasses.field(default_factory=dict)
    nodes: int = 0


def identifiers(names: Iterable[str], prefix: str) -> list[str]:
    """Different ones, whatever the names hold. With the prefix, none is a keyword or a macro."""
    made: list[str] = []
    for name in names:
        stem = word = re.sub(r"[^A-Za-z0-9]+", "_", f"{prefix}_{name}")[:80].rstrip("_")
        count = 1
        while word.lower() in map(str.lower, made):
            word = f"{stem}_{(count := count + 1)}"
        made.append(word)
    return made


def _add(node: onnx.NodeProto, signatures: list[Signature]) -> None:
    types = {x.name: list(x.ints) for x in node.attribute}
    inputs = [x for x in text_attribute(node, "symport_inputs").split("; ") if x]
    wanted = Signature(inputs, types.get("symport_input_types", []), types["symport_output_types"])
    label = operator_label(node)
    counts = len(inputs), len(wanted.input_types), len(wanted.output_types)
    if counts != (len(node.input), len(node.input), len(node.output)) or not (
        ELEMENT_TYPES.keys() >= {*wanted.input_types, *wanted.output_types}
    ):
        raise UsageError(f"the attributes of {label} do not describe it; export the file again")
    same = (
        x
        for x in signatures
        if (x.input_types, x.output_types) == (wanted.input_types, wanted.output_types)
    )
    if (signature := next(same, wanted)) is wanted:
        signatures.append(wanted)
    signature.nodes += 1
    is_alike = signature.inputs == inputs
    for attribute in (x for x in node.attribute if not x.name.startswith(_OWN_ATTRIBUTES)):
        kind = _ATTRIBUTE_TYPES.get(attribute.type, "")
        known, count = signature.attributes.get(text(attribute.name), (kind, 0))
        signature.attributes[text(attribute.name)] = kind, count + 1
        is_alike = is_alike and bool(kind) and known == kind
    if not is_alike:
        raise UsageError(
            f"{label} is called with different kinds of arguments, such as an int here and a float "
            "there, and one kernel cannot take both. Pass the same kinds in each call."
        )


def signatures_in(model: onnx.ModelProto) -> dict[tuple[str, str], list[Signature]]:
    """By domain and name."""
    found: dict[tuple[str, str], list[Signature]] = {}
    for node in (x for graph in all_graphs(model.graph) for x in graph.node):
        if any(x.name == "symport_output_types" for x in node.attribute):
            _add(node, found.setdefault((text(node.domain), text(node.op_type)), []))
        elif node.domain == "ai.symport":
            raise UsageError(
                f"the file has {operator_label(node)}, which only PyTorch can run. Export it with "
                'custom_ops="named", or --custom-ops named.'
            )
        elif node.domain not in _RUNTIMES_DOMAINS:
            raise UsageError(
                f"{operator_label(node)} was written by a symbolic or by another exporter, and "
                'does not say its shapes. Export with custom_ops="named", without that symbolic.'
            )
    if not found:
        raise UsageError("the file has no custom nodes, so it needs no library")
    return dict(sorted(found.items()))
