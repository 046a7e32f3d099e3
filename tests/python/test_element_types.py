"""Holds the table of operators and element types to ONNX's schemas and the installed runtime."""

import pathlib
import re

import onnx
from onnxruntime.capi._pybind_state import get_all_opkernel_def

SOURCE = pathlib.Path(__file__).parents[2] / "passes/onnx/legalize/operator_table.cpp"
OPSETS = range(11, 27)
LETTERS = {
    "f": "float", "d": "double", "h": "float16", "B": "bfloat16", "b": "bool",
    "c": "int8", "s": "int16", "i": "int32", "l": "int64",
    "C": "uint8", "S": "uint16", "I": "uint32", "L": "uint64",
}  # fmt: skip
# ONNX Runtime runs these by inlining their definitions.
INLINED = {
    "GroupNormalization": "f",
    "HardSwish": "f",
    "Mish": "f",
    "NegativeLogLikelihoodLoss": "fd",
    "SoftmaxCrossEntropyLoss": "fd",
}
# These have no kernel from opset 22, and are rewritten or refused there.
ABANDONED = {"MaxRoiPool", "RoiAlign"}
KERNELS = [
    kernel
    for kernel in get_all_opkernel_def()
    if kernel.provider == "CPUExecutionProvider" and not kernel.domain
]


def letters(types):
    return {letter for letter, name in LETTERS.items() if f"tensor({name})" in types}


def runnable(op, opset):
    schema = onnx.defs.get_schema(op, min(opset, 21) if op in ABANDONED else opset)
    parameter = schema.inputs[1 if op == "Where" else 0].type_str
    allowed = {c.type_param_str: c.allowed_type_strs for c in schema.type_constraints}
    found = set(INLINED.get(op, ""))
    for kernel in KERNELS:
        first, last = kernel.version_range
        fits = first == schema.since_version or first < schema.since_version <= last < 2**31 - 1
        if kernel.op_name == op and fits:
            found |= letters(kernel.type_constraints.get(parameter, []))
    if "f" in found:
        found.add("h")  # the runtime casts float16 by itself
    return found & letters(allowed[parameter])


def table():
    rows = {}
    for since, types, names in re.findall(r'\{(\d+), "(\w+)",([^}]+)\}', SOURCE.read_text()):
        for op in re.findall(r"\w+", names):
            rows.setdefault(op, {})[int(since)] = set(types)
    return rows


def test_every_listed_type_has_a_schema_and_a_kernel():
    rows = table()
    assert len(rows) > 100
    for op, versions in rows.items():
        for opset in range(min(versions), OPSETS.stop):
            listed = versions[max(since for since in versions if since <= opset)]
            assert listed <= runnable(op, opset), (op, opset)


def test_no_operator_is_listed_later_than_it_exists():
    for op, versions in table().items():
        first = min(versions)
        # GroupNormalization had another meaning before opset 21.
        if first > OPSETS.start and op != "GroupNormalization":
            assert not onnx.defs.has(op, first - 1), op
