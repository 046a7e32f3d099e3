"""A call of a Python function as a node of its own name, with plain attributes."""

import inspect
import json
import re
from typing import Any

from .. import _C
from .._calls import remembered_function
from .._errors import UnsupportedError

_INPUT_KINDS = ("tensor", "complex", "number")


def named_call(name: str, arguments: str) -> "_C.NamedCall":
    """From the attributes of an ai.symport::Function node."""
    stored = json.loads(arguments)
    parameters = _parameters(name, len(stored["args"]))
    inputs: dict[int, str] = {}
    attributes: dict[str, Any] = {}

    def add(key: str, value: Any) -> None:
        kind, content = next(iter(value.items())) if isinstance(value, dict) else ("", value)
        if kind in _INPUT_KINDS:
            inputs[content if kind == "number" else content[0]] = key
        elif kind == "float":
            attributes[key] = float(content)
        elif kind in ("tuple", "size", "torch", "device"):
            add(key, content)
        elif kind:
            raise UnsupportedError(
                f"the argument {key!r} of {name} is neither a tensor, a number nor a text, so it "
                "cannot be a plain attribute. Pass its parts instead."
            )
        elif isinstance(value, list) and value and all(isinstance(x, int | float) for x in value):
            attributes[key] = value
        elif isinstance(value, list):
            for index, item in enumerate(value):
                add(f"{key}.{index}", item)
        elif value is not None:
            attributes[key] = value

    for key, value in [*zip(parameters, stored["args"], strict=True), *stored["kwargs"].items()]:
        add(key, value)
    domain, *_, own = name.split(".")
    own = re.sub(r"\W+", "_", own)
    op = f"{domain.strip('_')}::{own}"
    return _C.NamedCall(op, [inputs[i] for i in sorted(inputs)], attributes)


def _parameters(name: str, count: int) -> list[str]:
    function: Any = remembered_function(name)
    try:
        found = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except ValueError:  # as for a function of an extension
        found = {}.values()
    names = [x.name for x in found if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    has_context = hasattr(function, "setup_context") and "setup_context" not in vars(function)
    return [
        *names[has_context:],
        *(f"argument{i}" for i in range(len(names) - has_context, count)),
    ][:count]
