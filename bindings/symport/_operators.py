"""Which of PyTorch's operators have a standard ONNX form. Run it to print docs/operators.md."""

import re
import textwrap
from collections.abc import Iterator

import torch
from torch._ops import OpOverload

from . import _C
from ._fallback.decompositions import rules_of

SYMBOLIC = "symbolic"
DECOMPOSITION = "decomposition, or else a custom node"

# Private operators, and those of other devices and layouts.
_UNLISTED = re.compile(r"::_|sparse|nested|mkldnn|cudnn|miopen|fbgemm|smm|sspadd|coalesce")

_INTRODUCTION = """\
# Operators

`python -m symport._operators` prints this page from the registry. A name stands for the operator's
overloads and for its in-place form. An operator is exported in the first of these ways that works:

1. Your own symbolic (`symport.register_symbolic`).
2. One of symport's symbolics, listed below.
3. PyTorch's decomposition of it into other operators, traced with symbolic sizes. The first one in
   a process imports PyTorch's compiler, which takes seconds. It is not used if it fixes a dynamic
   size, or if one of its parts has no standard form, so the second list is of candidates.
4. A custom node, which [needs symport's runtime library](custom-operators.md). The report names it,
   and `custom_ops="forbid"` makes it an error.
"""


def supported() -> dict[str, str]:
    """SYMBOLIC or DECOMPOSITION for each operator, by names such as "aten::add"."""
    operators = list(_aten_operators())
    registered = {key.partition(".")[0] for key in _C.registered_operators()}
    ways = {
        op._schema.name: DECOMPOSITION
        for op in operators
        if _gives_new_tensors(op) and rules_of(op) and not _UNLISTED.search(op._schema.name)
    }
    ways |= {name: SYMBOLIC for name in registered if not name.startswith(("number::", "prim::"))}
    return dict(sorted(ways.items()))


def page() -> str:
    sections = [_INTRODUCTION]
    ways = supported()
    for way, title in ((SYMBOLIC, "With a symbolic"), (DECOMPOSITION, "With a decomposition")):
        sections.append(f"## {title}\n")
        names = [name.split("::") for name in ways if ways[name] == way]
        for space in dict.fromkeys(space for space, _ in names):
            listed = " ".join(name for other, name in names if other == space)
            sections.append(f"### {space}\n\n```text\n{textwrap.fill(listed, 100)}\n```\n")
    return "\n".join(sections)


def _aten_operators() -> Iterator[OpOverload]:
    for full_name in torch._C._dispatch_get_all_op_names():
        space, _, rest = full_name.partition("::")
        name, _, overload = rest.partition(".")
        if space == "aten":
            yield getattr(getattr(torch.ops.aten, name), overload or "default")


def _gives_new_tensors(op: OpOverload) -> bool:
    schema = op._schema
    return not schema.is_mutable and any("Tensor" in str(x.type) for x in schema.returns)


if __name__ == "__main__":
    print(page(), end="")
