"""The expression that a frame is evaluating, and where its value goes."""

import ast
import functools
import itertools
import linecache
import re
from collections.abc import Iterator
from types import FrameType
from typing import Any

from .flow import operation_at

# Calls that only show their arguments, by the last part of their names.
_SHOWING = re.compile(r"print|^log|warn|^(info|debug|error|critical|exception)(_once)?$|^write$")
_ASSERTING = re.compile(r"assert|check")
_TEXT_FUNCTIONS = ("str", "repr", "format", "join", "tuple", "list", "map")
_CARRIERS = (ast.JoinedStr, ast.FormattedValue, ast.Tuple, ast.List, ast.Starred, ast.keyword)
_PLAIN_NODES = (
    *(ast.Name, ast.Attribute, ast.Subscript, ast.Constant, ast.Tuple, ast.List, ast.Set),
    *(ast.UnaryOp, ast.unaryop, ast.expr_context),
)


class Tree:
    def __init__(self, text: str) -> None:
        self.parents: dict[ast.AST, ast.AST] = {}
        self.spans: dict[tuple[int | None, ...], ast.AST] = {}
        self.blocks: list[ast.Try | ast.With] = []
        # Each trace asks the same again.
        self.effective_uses = functools.cache(self._effective_uses)
        self.is_filled_nearby = functools.cache(self._is_filled_nearby)
        for node in ast.walk(ast.parse(text)):
            self.parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))
            if isinstance(node, ast.Try | ast.With):
                self.blocks.append(node)
            if isinstance(node, ast.expr):
                span = node.lineno, node.end_lineno, node.col_offset, node.end_col_offset
                self.spans.setdefault(span, node)
                # A call of a method on a later line is at that line.
                if isinstance(node, ast.Call):
                    self.spans.setdefault((node.end_lineno, node.end_col_offset), node)

    def enclosing(self, node: ast.AST, kinds: Any) -> Any:
        while not isinstance(node, kinds):
            node = self.parents[node]
        return node

    def is_only_shown(self, node: ast.AST) -> bool:
        """Whether it is part of an error's message, or of a line for a log."""
        statement = self.enclosing(node, ast.stmt | ast.Lambda)
        if isinstance(statement, ast.Raise):
            return True
        if isinstance(statement, ast.Assert):
            return node not in ast.walk(statement.test)
        call = statement.value if isinstance(statement, ast.Expr) else None
        if not isinstance(call, ast.Call):
            return False
        if _ASSERTING.search(name_of(call)):
            return bool(call.args) and node not in ast.walk(call.args[0])
        owner = name_of(call.func.value) if isinstance(call.func, ast.Attribute) else ""
        return bool(_SHOWING.search(name_of(call)) or re.match(r"_?log(s|ger|ging)?$", owner, re.I))

    def _is_filled_nearby(self, table: ast.AST) -> bool:
        """Whether the function that names the table here also stores entries in it."""
        name = ast.dump(table)
        return table in self.parents and any(
            isinstance(x, ast.Subscript)
            and isinstance(x.ctx, ast.Store)
            and ast.dump(x.value) == name
            for x in ast.walk(self.enclosing(table, ast.FunctionDef | ast.Module))
        )

    def _passes_on(self, node: ast.AST) -> bool:
        """Whether the value of its parent holds its own, and nothing else comes of it."""
        parent = self.parents[node]
        if isinstance(parent, ast.Call):
            return name_of(parent) in _TEXT_FUNCTIONS and node is not parent.func
        if isinstance(parent, ast.BinOp):
            return isinstance(parent.op, ast.Add | ast.Mod)
        return isinstance(parent, _CARRIERS) or node is getattr(parent, "elt", None)

    def _effective_uses(self, node: ast.AST) -> list[ast.AST]:
        uses = [] if self.is_only_shown(node) else self._uses(node)
        return [use for use in uses if not self.is_only_shown(use)]

    def _uses(self, node: ast.AST, seen: frozenset[str] = frozenset()) -> Iterator[ast.AST]:
        """The expressions that hold its value where that is used, also after a local variable."""
        while self._passes_on(node):
            node = self.parents[node]
        parent = self.parents[node]
        targets = getattr(parent, "targets", [getattr(parent, "target", None)])
        is_assigned = isinstance(parent, ast.Assign | ast.AugAssign | ast.AnnAssign)
        if not is_assigned or len(targets) > 1 or not isinstance(targets[0], ast.Name):
            yield node
        elif (name := targets[0].id) not in seen:
            for other in ast.walk(self.enclosing(node, ast.FunctionDef | ast.Module)):
                if isinstance(other, ast.Global | ast.Nonlocal) and name in other.names:
                    yield node
                if isinstance(other, ast.Name) and other.id == name and _is_read(other):
                    yield from self._uses(other, seen | {name})


def _is_read(name: ast.Name) -> bool:
    return isinstance(name.ctx, ast.Load)


def name_of(node: ast.AST) -> str:
    """The last part of a dotted name, or of that of the function which is called."""
    named = node.func if isinstance(node, ast.Call) else node
    return str(getattr(named, "attr", None) or getattr(named, "id", ""))


def _parsed(text: str) -> Tree | None:
    try:
        return Tree(text) if text else None
    except SyntaxError:
        return None


_trees: dict[str, tuple[list[str], Tree | None]] = {}


def tree_of(file: str) -> Tree | None:
    """None for code without source."""
    lines = linecache.getlines(file)
    if file not in _trees or _trees[file][0] is not lines:
        _trees[file] = lines, _parsed("".join(lines))
    return _trees[file][1]


def expression_at(frame: FrameType) -> tuple[Tree, ast.AST] | None:
    tree = tree_of(frame.f_code.co_filename)
    span = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    node = tree and (tree.spans.get(span) or tree.spans.get((span[1], span[3])))
    # From Python 3.12 on, the step that adds to a comprehension is at the place of what it adds.
    if tree and node and operation_at(frame) in ("SET_ADD", "MAP_ADD"):
        kinds = ast.Set | ast.Dict | ast.SetComp | ast.DictComp
        is_part = isinstance(tree.parents[node], kinds) and not isinstance(node, kinds)
        node = tree.parents[node] if is_part else node
    return (tree, node) if tree and node else None


def value_of(node: ast.AST, frame: FrameType) -> Any:
    """Of names, attributes and literals, which can be evaluated again. Raises for anything else."""
    if isinstance(node, ast.Dict) and all(node.keys):
        return frozenset(value_of(key, frame) for key in node.keys if key)
    if isinstance(node, ast.Call) and name_of(node) == "keys" and not node.args:
        return value_of(node.func.value, frame)  # type: ignore[attr-defined]
    if not all(isinstance(part, _PLAIN_NODES) for part in ast.walk(node)):
        raise LookupError(ast.unparse(node))
    return eval(ast.unparse(node), frame.f_globals, frame.f_locals)
