"""Finds what in a .pt2 archive would run as Python.

PyTorch unpickles some members, evaluates sizes and guards, imports what a structure names, and
pastes names into the source of `forward`. So each text in a program must be a plain name, unless
`_RULES` knows its field and says what else it may be.
"""

import ast
import builtins
import dataclasses
import functools
import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

import sympy
import torch
from torch._export.serde import schema
from torch._export.serde.serialize import _SYM_OPS, _bytes_to_dataclass
from torch._export.serde.union import _Union
from torch.export.pt2_archive import PT2ArchiveReader
from torch.utils import _pytree as pytree

from .inert_operators import UnknownOperator, is_inert

_MEMBERS = re.compile(
    r"archive_format|archive_version|byteorder|version"
    r"|(\.data|models|extra|data/(weights|constants|sample_inputs))/.*"
)
# These call nothing but the graphs and the operators that they are given.
_HIGHER_ORDER = (
    *("cond", "while_loop", "scan", "associative_scan", "map_impl", "flex_attention"),
    *("wrap", "wrap_with_autocast", "wrap_with_set_grad_enabled", "tag_activation_checkpoint"),
    *("invoke_subgraph", "hints_wrapper", "strict_mode", "out_dtype", "with_effects"),
    *("auto_functionalized", "auto_functionalized_v2"),
)
_FUNCTIONS = {
    *(f"{function.__module__}.{function.__name__}" for function in _SYM_OPS),
    *("_operator.getitem", "math.ceil", "math.floor", "torch.sym_sum"),
    *(f"torch.ops.higher_order.{name}" for name in _HIGHER_ORDER),
}
_FUNCTORCH = re.compile(r"torch\._functorch\.predispatch\.(_[a-z]\w+|lazy_load_decompositions)")
_GUARD_NAMES = re.compile(
    r"inf|abs|min|max|round|int|float|math\.[a-z]\w*|torch\._?sym_\w+"
    r"|IsNonOverlappingAndDenseIndicator|cast_symbool_to_symint_guardless"
)
_ARITHMETIC = (
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Tuple, ast.List, ast.keyword),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.Load, ast.Call),
)


def code_in_archive(path: str) -> str:
    """With PyTorch's own reader and parser, as others might see other contents."""
    archive = PT2ArchiveReader(path)
    for name in archive.get_file_names():
        if not _MEMBERS.fullmatch(name):
            return f"the member {name[:100]!r}, which is no part of a plain program"
        if name.endswith("_constants_config.json"):
            constants = _bytes_to_dataclass(schema.PayloadConfig, archive.read_bytes(name))
            if any(not x.path_name.startswith("tensor_") for x in constants.config.values()):
                return "pickled objects"
        if name.startswith("models/"):
            program = _bytes_to_dataclass(schema.ExportedProgram, archive.read_bytes(name))
            for field, text in _texts(program, ""):
                if not _RULES.get(field, _is_name)(text):
                    return f"{text[:100]!r} as {field}, which PyTorch may run as Python"
    return ""


def code_in_example(program: torch.export.ExportedProgram) -> str:
    """PyTorch pastes the example's keys into its guards."""
    for path, _ in pytree.tree_leaves_with_path(program.example_inputs):
        for key in (step.key for step in path if isinstance(step, pytree.MappingKey)):
            if not _is_key(key):
                return f"the key {str(key)[:100]!r} in its example, which PyTorch may run as Python"
    return ""


def _texts(value: Any, field: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield field, value
    elif isinstance(value, list | dict):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(item, field)
    elif isinstance(value, schema.NamedArgument) and value.arg.type in ("as_string", "as_strings"):
        yield from _texts(value.name, "NamedArgument.name")  # its value is pasted with repr
    elif dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        names = [value.type] if isinstance(value, _Union) else [x.name for x in fields]
        for name in names:
            yield from _texts(getattr(value, name), f"{type(value).__name__}.{name}")


def _is_quotable(text: str) -> bool:
    """It stays one string between quotes, also after PyTorch replaces `L[...]` around it."""
    return text.isprintable() and not set(text) & set("'\"\\[")


def _is_weight_name(text: str) -> bool:
    # Python reads a name as its normal form.
    is_normal = unicodedata.is_normalized("NFKC", text)
    return is_normal and _is_quotable(text) and not re.search(r"(^|\.)__\w+__(\.|$)", text)


def _is_name(text: str) -> bool:
    return bool(re.fullmatch(r"\w*", text)) and _is_weight_name(text)


def _is_key(key: Any) -> bool:
    return _is_quotable(key) if isinstance(key, str) else isinstance(key, int | float | None)


def _is_operator(text: str) -> bool:
    if text in _FUNCTIONS or _FUNCTORCH.fullmatch(text):
        return True
    found = re.fullmatch(r"torch\.ops\.(\w+)\.(\w+)\.(\w+)", text)
    if not found or found[1] == "higher_order":
        return False
    try:
        operator = functools.reduce(getattr, found.groups(), torch.ops)
    except AttributeError:
        raise UnknownOperator(text) from None
    return isinstance(operator, torch._ops.OpOverload) and is_inert(operator._schema)


def _is_structure(text: str) -> bool:
    """Only an object in a context makes PyTorch import a module."""

    def is_plain(node: dict[str, Any]) -> bool:
        context = node["context"]
        if isinstance(context, str) and not re.fullmatch(r"[\w.]*", context):
            context = json.loads(context)
        keys = pytree.tree_leaves(context, is_leaf=lambda x: isinstance(x, dict))
        return all(map(_is_key, keys)) and all(map(is_plain, node["children_spec"]))

    return is_plain(json.loads(text)[1])


def _is_call_structure(text: str) -> bool:
    """Its keywords become the names of forward's arguments."""
    parts = json.loads(text)[1]["children_spec"]
    has_keywords = len(parts) == 2 and parts[1]["type"] == "builtins.dict"
    keywords = json.loads(parts[1]["context"]) if has_keywords else []
    return _is_structure(text) and all(_is_name(str(keyword)) for keyword in keywords)


def _is_arithmetic(text: str, is_operand: Callable[[ast.AST], bool]) -> bool:
    def holds(node: ast.AST) -> bool:
        if isinstance(node, ast.Constant):
            return isinstance(node.value, int | float)
        return is_operand(node) or (
            isinstance(node, _ARITHMETIC) and all(map(holds, ast.iter_child_nodes(node)))
        )

    try:
        return text.isascii() and text.isprintable() and holds(ast.parse(text, mode="eval").body)
    except SyntaxError:
        return False


def _is_size_operand(node: ast.AST) -> bool:
    """SymPy evaluates each string that it is given, but for these two."""
    if isinstance(node, ast.Call):
        literal = r"(Symbol\('[a-z]+\d+'|Float\('[-+.\de]+')(, \w+=\w+)*\)"
        return bool(re.fullmatch(literal, ast.unparse(node)))
    if not isinstance(node, ast.Name) or hasattr(builtins, node.id):
        return False
    # A name that SymPy lacks is one of PyTorch's functions of sizes, or a new symbol.
    meaning = getattr(sympy, node.id, sympy.Symbol)
    return issubclass(meaning if isinstance(meaning, type) else type(meaning), sympy.Basic)


def _is_guard_operand(node: ast.AST) -> bool:
    match node:
        case ast.Subscript(ast.Call(ast.Attribute(tensor, "size" | "stride"), [], []), index):
            return isinstance(index, ast.Constant) and _is_key(index.value) and _is_input(tensor)
        case ast.Call(ast.Attribute(tensor, "storage_offset"), [], []):
            return _is_input(tensor)
        case ast.Name() | ast.Attribute():
            return bool(_GUARD_NAMES.fullmatch(ast.unparse(node)))
    return _is_input(node)


def _is_input(node: ast.AST) -> bool:
    match node:
        case ast.Subscript(inner, ast.Constant(key)):
            return _is_key(key) and _is_input(inner)
    return isinstance(node, ast.Name) and node.id == "L"


@functools.lru_cache(1024)
def _is_size(text: str) -> bool:
    return _is_arithmetic(text, _is_size_operand)


def _is_guard(text: str) -> bool:
    return not set(text) & set('"#\\') and _is_arithmetic(text, _is_guard_operand)


def _is_never_run(_: str) -> bool:
    return True


_RULES: dict[str, Callable[[str], bool]] = {
    "ExportedProgram.guards_code": _is_guard,
    "ExportedProgram.range_constraints": _is_size,
    "ExportedProgram.torch_version": _is_never_run,
    "SymExpr.expr_str": _is_size,
    "Node.target": _is_operator,
    "Node.metadata": _is_never_run,
    "Argument.as_operator": _is_operator,
    "Argument.as_string": _is_quotable,
    "ConstantValue.as_string": _is_quotable,
    "GraphModule.metadata": _is_never_run,
    "GraphModule.treespec_namedtuple_fields": _is_quotable,
    "ModuleCallEntry.fqn": _is_weight_name,
    "ModuleCallSignature.in_spec": _is_call_structure,
    "ModuleCallSignature.out_spec": _is_structure,
    "InputToParameterSpec.parameter_name": _is_weight_name,
    "InputToBufferSpec.buffer_name": _is_weight_name,
    "InputToTensorConstantSpec.tensor_constant_name": _is_weight_name,
    "BufferMutationSpec.buffer_name": _is_weight_name,
    "ParameterMutationSpec.parameter_name": _is_weight_name,
    "GradientToParameterSpec.parameter_name": _is_weight_name,
}
