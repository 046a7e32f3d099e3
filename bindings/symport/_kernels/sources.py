"""The C++ that depends on the file. A name from there becomes an identifier or an escaped text."""

from .signatures import ELEMENT_TYPES, Signature, identifiers

_HEAD = "// `symport kernels` writes this file anew each time.\n"


def _literal(text: str) -> str:
    plain = set(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:- ")
    return '"' + "".join(chr(x) if x in plain else f"\\{x:03o}" for x in text.encode()) + '"'


def _attributes(signature: Signature) -> list[tuple[str, str, str, bool]]:
    """Each with its identifier, its name, its type, and whether some node lacks it."""
    rows = sorted(signature.attributes.items())
    words = identifiers((name for name, _ in rows), "attr")
    return [
        (word, name, kind, count < signature.nodes)
        for word, (name, (kind, count)) in zip(words, rows, strict=True)
    ]


def declaration(function: str, signature: Signature) -> str:
    inputs = zip(signature.input_types, identifiers(signature.inputs, "in"), strict=True)
    parameters = [f"const Input<{ELEMENT_TYPES[kind]}>& {word}" for kind, word in inputs]
    for word, _, kind, is_optional in _attributes(signature):
        whole = f"std::optional<{kind}>" if is_optional else kind
        parameters.append(f"const {whole}& {word}" if "std::" in whole else f"{whole} {word}")
    outputs = enumerate(signature.output_types)
    parameters += [f"Output<{ELEMENT_TYPES[kind]}>& out_{i}" for i, kind in outputs]
    return f"void {function}(\n    " + ",\n    ".join(parameters) + ")"


def header(functions: dict[str, list[Signature]]) -> str:
    lines = [f"{declaration(name, x)};\n" for name, each in functions.items() for x in each]
    return "\n".join([f'{_HEAD}#pragma once\n\n#include "tensors.h"\n', *lines])


def kernel_file(function: str, signatures: list[Signature]) -> str:
    body = (
        f' {{\n  throw std::runtime_error("kernels/{function}.cpp is still to be written");\n}}\n'
    )
    head = (
        "// Each input and output has `data` and `sizes`. Several threads may call this at once.\n"
    )
    parts = [declaration(function, signature) + body for signature in signatures]
    return "\n".join([f'{head}#include "kernels.h"\n', *parts])


def _dispatch(function: str, signature: Signature) -> str:
    types = (", ".join(map(str, x)) for x in (signature.input_types, signature.output_types))
    lines = ["  if (node.has_types({{{}}}, {{{}}})) {{".format(*types)]
    arguments = [
        f"call.input<{ELEMENT_TYPES[x]}>({i}, {x})" for i, x in enumerate(signature.input_types)
    ]
    for word, name, kind, is_optional in _attributes(signature):
        getter = "find" if is_optional else "get"
        lines.append(f"    const auto {word} = node.{getter}<{kind}>({_literal(name)});")
        arguments.append(word)
    lines.append("    return [=](plugin::Call& call) {")
    for i, code in enumerate(signature.output_types):
        lines.append(f"      auto out_{i} = call.output<{ELEMENT_TYPES[code]}>({i}, {code});")
        arguments.append(f"out_{i}")
    return "\n".join([*lines, f"      {function}({', '.join(arguments)});", "    };", "  }"])


def library(operators: dict[tuple[str, str], str], functions: dict[str, list[Signature]]) -> str:
    factories = "".join(
        f"plugin::Compute make_{name}(const plugin::Attributes& node) {{\n"
        + "".join(f"{_dispatch(name, signature)}\n" for signature in each)
        + "  return {};\n}\n\n"
        for name, each in functions.items()
    )
    entries = "".join(
        f"      {{{_literal(domain)}, {_literal(op)}, make_{name}}},\n"
        for (domain, op), name in operators.items()
    )
    return f"""{_HEAD}#include "kernels.h"
#include "plugin.h"

namespace {{

{factories}}}  // namespace

extern "C" __attribute__((visibility("default"))) symport::ort::Status* RegisterCustomOps(
    symport::ort::SessionOptions* options, const symport::ort::Entrance* runtime) {{
  static const auto* const operators = new std::deque<plugin::Operator>{{
{entries}  }};
  return plugin::register_all(options, runtime, *operators);
}}
"""
