"""Traced sizes as keys of tables and members of sets, also in the form of text."""

import dis
import functools
import re
import sys
from types import CodeType, FrameType
from typing import Any

import torch
from torch import nn

from .._patching import Patch
from .recording import while_recording

_MOST_KEYS = 16
_MODULE_TABLES = nn.ModuleDict | nn.ParameterDict
_SET_OPERATIONS = {dis.opmap["BUILD_SET"], dis.opmap["SET_ADD"]}


@functools.lru_cache
def _has_a_dict_literal(code: CodeType) -> bool:
    return any(step.opname == "BUILD_MAP" and step.arg for step in dis.get_instructions(code))


def _keys_near(frame: FrameType) -> list[Any]:
    """Of the tables that the frame's code names, unless they are caches of tensors."""
    code, names = frame.f_code, frame.f_locals
    owner = getattr(names.get(code.co_varnames[0]) if code.co_argcount else None, "__dict__", {})
    scopes = (owner, owner.get("_modules", {}), frame.f_globals)
    found = [*(scope.get(name) for scope in scopes for name in code.co_names), *names.values()]
    tables: list[Any] = [x for x in found if isinstance(x, set | frozenset | _MODULE_TABLES)]
    tables += [
        x
        for x in found
        if isinstance(x, dict) and not any(isinstance(item, torch.Tensor) for item in x.values())
    ]
    tables += [x for x in code.co_consts if isinstance(x, tuple | frozenset)]
    tables.append([x for x in code.co_consts if isinstance(x, str) and x.isalnum()])
    if _has_a_dict_literal(code):
        tables.append(code.co_consts)
    keys = [key for table in tables for key in table]
    return [part for key in keys for part in (key if isinstance(key, tuple) else [key])]


def _equal_among(x: torch.Tensor, keys: set[int]) -> int | None:
    """A lookup compares a size with no key but its own. These tests show the exporter the rest."""
    return next((key for key in sorted(keys)[:_MOST_KEYS] if x == key), None)


def key_patches() -> list[Patch]:
    this_trace = object()

    def hash_of(recorder: Any, original: Any, x: torch.Tensor) -> Any:
        """A size is found in a table of ints. In a cache it is not, so the work is traced."""
        if not recorder.is_number(x):
            return original(x)
        frame = sys._getframe(2)
        key = _equal_among(x, {key for key in _keys_near(frame) if type(key) is int})
        if key is not None:
            return hash(key)
        code = frame.f_code
        fills_a_set = "set" in code.co_names or code.co_code[frame.f_lasti] in _SET_OPERATIONS
        # Members with one hash are compared.
        return hash(this_trace) if fills_a_set else original(x)

    def text_of(recorder: Any, original: Any, x: torch.Tensor, *spec: str) -> Any:
        if not recorder.is_number(x):
            return original(x, *spec)
        texts = [key for key in _keys_near(sys._getframe(2)) if isinstance(key, str)]
        key = _equal_among(x, {int(n) for text in texts for n in re.findall(r"\d{1,9}", text)})
        return format(x.item() if key is None or x.is_floating_point() else key, *spec)

    return [
        while_recording(torch.Tensor, "__hash__", hash_of),
        *(while_recording(torch.Tensor, name, text_of) for name in ("__str__", "__format__")),
    ]
