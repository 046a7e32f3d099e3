"""Finds the operators in a saved program that could do more than compute."""

import ast
import re
from collections.abc import Iterator

import torch

# Text that the operators of these namespaces take is a mode, an equation or a message. That of
# other libraries may name a file or a Python object.
_KNOWN_NAMESPACES = ("aten", "prim", "prims", "profiler", "onnx", "onnx_symbolic", "symport")
_STRING = "|".join(rf"{q}(?:\\.|[^\\])*?{q}" for q in ('"""', "'''", '"', "'"))
_TOKEN = re.compile(rf"#[^\n]*|(?P<string>{_STRING})|(?P<word>[A-Za-z_]\w*)|[^\s\\]", re.DOTALL)


class UnknownOperator(Exception):
    """No package in this process has registered it."""


def is_inert(schema: torch.FunctionSchema) -> bool:
    if schema.name.partition("::")[0] in _KNOWN_NAMESPACES:
        return all(argument.name != "filename" for argument in schema.arguments)
    return not any(re.search(r"\bstr\b", str(argument.type)) for argument in schema.arguments)


def code_in_torchscript(path: str) -> str:
    """From the archive's source, as its `__setstate__` methods run while it is loaded."""
    archive = torch._C.PyTorchFileReader(path)
    words: set[str] = set()
    for name in archive.get_all_records():
        if name.lower().endswith(".py"):
            words.update(_words(archive.get_record(name).decode(errors="replace")))
    for schema in torch._C._jit_get_all_schemas():
        namespace, _, name = schema.name.partition("::")
        # ATen's operators are also methods, of anything.
        if name in words and namespace in ("aten", *words) and not is_inert(schema):
            return f"a use of {schema.name}, which reaches outside the model"
    return ""


def _words(source: str) -> Iterator[str]:
    """Names, and the strings that `getattr` could take for names."""
    text = ""
    for token in _TOKEN.finditer(f"{source}\n;"):
        if token["string"]:
            text += ast.literal_eval(token["string"])
        elif not token[0].startswith("#"):
            yield from (text, token["word"] or "")
            text = ""
