"""Traced numbers as keys of tables and indices of lists, also in the form of text.

A table compares a key with none but its own, so a trace would not see the others. Here the number
is compared with each key that it could be, and the exporter takes those tests for branches.
"""

import ast
import functools
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from .. import _C
from .._patching import Patch, hook_patch
from .frames import Owner, callers, owner_of
from .numbers import Traced, fixed, is_live, value_of
from .recording import active_recorder, while_recording
from .source import Tree, expression_at, name_of
from .source import value_of as evaluated

_MOST_KEYS = 256
_MOST_NUMBERS_IN_KEY = 2
_MOST_MIXED_ITEMS = 32
# Stands for any number that no key has.
_NO_KEY = 10**17
_TABLE_METHODS = ("get", "setdefault", "pop", "add", "discard", "remove", "index", "count")
_ATTRIBUTE_FUNCTIONS = ("getattr", "hasattr", "setattr")
# Digits beside the number's would make it part of another one.
_ADJOINING = re.compile(
    r"""[\d}]\{|\}\d|\d%|%\w[\d%]|\d['"] \+|\+ ['"]\d|\) \+ str|['"]{2}\.join"""
)


class _Table(NamedTuple):
    owner: Any  # what tells it from others
    keys: list[Any]
    is_cache: bool = False


def _numbers_in(keys: Iterable[Any], in_text: bool) -> Iterator[float]:
    for key in keys:
        if isinstance(key, tuple | frozenset):
            yield from _numbers_in(key, in_text)
        elif isinstance(key, slice):
            yield from _numbers_in((key.start, key.stop, key.step), in_text)
        elif isinstance(key, Mapping):
            yield from _numbers_in(key.items(), in_text)
        elif isinstance(key, str) and in_text:
            for digits in re.findall(r"-?\d+", key):
                yield from {int(digits), abs(int(digits))}
        elif not isinstance(key, Traced) and isinstance(key, int | float | np.number):
            yield key.real if isinstance(key, int | float) else key.item()


def _searched(parent: ast.AST, key: ast.AST | None) -> tuple[ast.AST, bool] | None:
    """What the expression looks `key` up in, and whether among its attributes. None: any key."""
    if isinstance(parent, ast.Subscript) and key in (None, parent.slice):
        return parent.value, False
    if isinstance(parent, ast.Compare) and len(parent.ops) == 1 and key in (None, parent.left):
        if isinstance(parent.ops[0], ast.In | ast.NotIn):
            return parent.comparators[0], False
        if isinstance(parent.ops[0], ast.Eq | ast.NotEq) and key:
            return ast.Tuple([parent.comparators[0]], ast.Load()), False
    if not isinstance(parent, ast.Call) or not parent.args:
        return None
    if name_of(parent) in _ATTRIBUTE_FUNCTIONS and key is parent.args[1]:
        return parent.args[0], True
    if isinstance(parent.func, ast.Attribute) and key in (None, parent.args[0]):
        if name_of(parent) == "register_buffer":
            return parent.func.value, True
        return (parent.func.value, False) if name_of(parent) in _TABLE_METHODS else None
    return None


def _has_many_numbers(keys: list[Any]) -> bool:
    """Keys with so many numbers would take a branch for each combination of those."""
    return any(len(list(_numbers_in([key], in_text=True))) > _MOST_NUMBERS_IN_KEY for key in keys)


def _is_memoized(node: ast.AST, frame: FrameType) -> bool:
    function = evaluated(node.func, frame) if isinstance(node, ast.Call) else None
    return isinstance(getattr(function, "__func__", function), functools._lru_cache_wrapper)


def _counts_different(tree: Tree, node: ast.AST) -> bool:
    """As in `len(set(x.shape))`."""
    is_set = isinstance(node, ast.Set | ast.SetComp) or name_of(node) in ("set", "frozenset")
    return is_set and all(name_of(tree.parents[use]) == "len" for use in tree.effective_uses(node))


class Lookups:
    """Those of one trace. `keep` is told of each table, since forward may add to it."""

    def __init__(self, keep: Callable[[Any], None], trusted_caches: set[tuple[str, int]]) -> None:
        self._keep, self._trusted_caches = keep, trusted_caches
        # For each table, the traced numbers that no key had, each with what stands for it.
        self._others: dict[int, tuple[Any, list[tuple[Traced, int]]]] = {}
        self._is_evaluating = False

    def _choose(self, number: Any, table: _Table, in_text: bool) -> Any:
        known = {x for x in _numbers_in(table.keys, in_text) if abs(x) < _NO_KEY}
        if len(known) > _MOST_KEYS:
            raise LookupError("too many keys")
        for key in sorted(known):
            if number == key:
                return key
        others = self._others.setdefault(id(table.owner), (table.owner, []))[1]
        for other, stand_in in others:
            # To miss a cache is never wrong.
            may_match = not table.is_cache or (
                len(others) <= _MOST_NUMBERS_IN_KEY and value_of(number) == value_of(other)
            )
            if number is other or number.node is other.node or (may_match and number == other):
                return stand_in
        others.append((number, _NO_KEY + len(others)))
        return others[-1][1]

    def _table(
        self, tree: Tree, searched: tuple[ast.AST, bool], frame: FrameType, is_joined: bool
    ) -> _Table:
        """`is_joined`: the key is a text or a tuple, and so may have other numbers in it."""
        node, is_attribute = searched
        self._is_evaluating = True
        try:
            table = evaluated(node, frame)
        finally:
            self._is_evaluating = False
        if isinstance(table, str) or not (is_attribute or hasattr(table, "__len__")):
            raise LookupError("no table")
        self._keep(getattr(table, "__dict__", None) if is_attribute else table)
        owner = node if isinstance(table, frozenset | tuple) else table
        keys = dir(table) if is_attribute else list(table)
        is_joined = is_joined or any(isinstance(key, tuple) for key in keys)
        if not is_joined or not tree.is_filled_nearby(node):
            return _Table(owner, keys)
        self._trusted_caches.add((frame.f_code.co_filename, frame.f_lineno))
        return _Table(owner, [] if _has_many_numbers(keys) else keys, is_cache=True)

    def key_for(self, number: Traced) -> Any:
        """A plain number that a table treats as it would this one."""
        if self._is_evaluating:
            raise LookupError("a key within a table's name")
        frame = next(callers(sys._getframe()))
        try:
            tree, node = expression_at(frame) or (None, None)
            if tree and node and (searched := _searched(node, None)):
                has_tuple = any(isinstance(x, ast.Tuple) for x in ast.iter_child_nodes(node))
                return self._choose(
                    number, self._table(tree, searched, frame, has_tuple), in_text=False
                )
            if tree and node and _counts_different(tree, node):
                literals = [x.value for x in ast.walk(node) if isinstance(x, ast.Constant)]
                return self._choose(number, _Table(node, literals), in_text=False)
            # Its function gives the same again, so the call is traced.
            if node and _is_memoized(node, frame):
                return _NO_KEY + id(number)
        except (LookupError, NameError, AttributeError, TypeError):
            pass
        return fixed(number, _C.Escape.KEY)

    def is_making_text(self) -> bool:
        """Whether `%` or a logger is what asks for a plain number."""
        frame = next(callers(sys._getframe()))
        if frame.f_globals.get("__name__") == "logging":
            return True
        code = frame.f_code
        if not any(isinstance(x, str) and "%" in x for x in code.co_consts):
            return False
        node = (expression_at(frame) or (None, None))[1]
        is_text = isinstance(node, ast.BinOp) and isinstance(node.left, ast.Constant)
        return is_text and isinstance(node.op, ast.Mod)  # type: ignore[union-attr]

    def text_for(self, number: Traced, spec: str) -> Any:
        """A plain number whose text has the effect that this one's would."""
        frame, found = _making_text()
        if found is None:
            return fixed(number, _C.Escape.TEXT)
        tree, node = found
        uses = tree.effective_uses(node)
        if not uses:
            return value_of(number)
        whole = ast.unparse(tree.enclosing(node, ast.stmt))
        searched = [_searched(tree.parents[use], use) for use in uses]
        is_decimal = isinstance(number, int) and re.fullmatch(r"(0\d+)?d?", spec)
        if is_decimal and all(searched) and not _ADJOINING.search(whole):
            try:
                tables = [self._table(tree, each, frame, True) for each in searched if each]
                keys = [key for table in tables for key in table.keys]
                return self._choose(number, tables[0]._replace(keys=keys), in_text=True)
            except (LookupError, NameError, AttributeError, TypeError):
                pass
        return fixed(number, _C.Escape.TEXT)


def _making_text() -> tuple[FrameType, tuple[Tree, ast.AST] | None]:
    """The code that asked for the text, beyond any that only makes it."""
    for frame in callers(sys._getframe()):
        is_runtime = owner_of(frame.f_code) < Owner.LIBRARY
        is_torch = frame.f_globals.get("__name__", "").startswith("torch")
        if frame.f_code.co_name in ("__format__", "__repr__", "__str__"):
            continue
        if is_torch or not is_runtime:
            break
    return frame, expression_at(frame)


def is_being_shown() -> bool:
    found = _making_text()[1]
    return found is not None and found[0].is_only_shown(found[1])


def text_has_effect() -> bool:
    """Whether the model's code does more with the text that is being made than to show it."""
    frame, found = _making_text()
    is_models = owner_of(frame.f_code) >= Owner.LIBRARY
    return is_models and found is not None and bool(found[0].effective_uses(found[1]))


def _as_index(index: Any) -> Any:
    """A traced int, or None."""
    recorder = active_recorder()
    if isinstance(index, torch.Tensor) and recorder and recorder.is_computed(index):
        is_whole = not (index.is_floating_point() or index.is_complex())
        if index.dim() == 0 and is_whole and index.dtype != torch.bool:
            index = index.item()
    return index if is_live(index) and isinstance(index, int) else None


def _choose_place(index: Any, length: int) -> int:
    """By halves, so that the Ifs are not deep."""
    if not -length <= index < length:
        raise IndexError("index out of range")
    index, first, end = index % length, 0, length
    while end - first > 1:
        middle = (first + end) // 2
        first, end = (first, middle) if index < middle else (middle, end)
    return first


def _as_table(items: Collection[Any]) -> torch.Tensor | None:
    if isinstance(items, np.ndarray):
        kinds = {"i": {int}, "f": {float}}.get(items.dtype.kind if items.ndim == 1 else "", set())
    else:
        kinds = {float if type(item) is np.float64 else type(item) for item in items}
    # An int among floats may be used as only an int can be.
    if kinds == {float} or (kinds == {int, float} and len(items) > _MOST_MIXED_ITEMS):
        return torch.tensor(list(items), dtype=torch.float64)
    fits = kinds == {int} and all(abs(item) < 2**63 for item in items)
    return torch.tensor(list(items), dtype=torch.int64) if fits else None


def _item(items: Any, given: Any) -> Any:
    index = _as_index(given)
    if index is None:
        return NotImplemented
    if isinstance(items, range):
        if not -len(items) <= index < len(items):
            raise IndexError("range object index out of range")
        return items.start + items.step * (index % len(items))
    recorder: Any = active_recorder()
    table = None if recorder.is_in_try() else _as_table(items)
    if table is not None:
        return table[index].item()
    if len(items) > _MOST_KEYS:
        return items[fixed(index, _C.Escape.KEY)]
    return items[_choose_place(index, len(items))]


def _module_item(_: Any, original: Any, modules: Any, given: Any) -> Any:
    index = _as_index(given)
    return original(modules, given if index is None else _choose_place(index, len(modules)))


def _is_in_range(numbers: range, number: Any) -> Any:
    if not is_live(number) or not isinstance(number, int) or not numbers:
        return NotImplemented
    least, most = sorted((numbers[0], numbers[-1]))
    return least <= number <= most and (number - least) % abs(numbers.step) == 0


def lookup_patches() -> list[Patch]:
    lists = (nn.ModuleList, nn.Sequential, nn.ParameterList)
    return [
        hook_patch(functools.partial(_C.hook_subscripts, (list, tuple, range, np.ndarray)), _item),
        hook_patch(_C.hook_range_test, _is_in_range),
        hook_patch(_C.forget_tuple_hashes, True, False),
        *(while_recording(kind, "__getitem__", _module_item) for kind in lists),
    ]
