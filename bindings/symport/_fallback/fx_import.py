"""Writes the FX graph of a decomposition as an ATen-level graph of the exporter.

The graph's own arithmetic on sizes is skipped: each size is written from its formula.
"""

import functools
import operator
from collections.abc import Iterator
from typing import Any

import sympy
import torch
from torch import fx
from torch._ops import OpOverload

from .. import _C
from .decompositions import ENUMERATIONS, Size, Stored
from .fake_arguments import FakeArguments

_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_CODES = {item: code for items in ENUMERATIONS.values() for code, item in enumerate(items)}

# The functions of SymPy and of PyTorch's extension of it, as operators on Python numbers.
_UNARY = {
    "Not": "__not__",
    "Abs": "abs",
    "ToFloat": "Float",
    "TruncToInt": "Int",
    "TruncToFloat": "trunc",
    "FloorToInt": "floor.float",
    "CeilToInt": "ceil.float",
    **{f"OpaqueUnaryFn_{name}": name for name in ("sqrt", "exp", "log", "log2", "sin", "cos")},
}
_BINARY = {
    **{"Add": "add", "Mul": "mul", "Min": "minimum", "Max": "maximum"},
    **{"FloorDiv": "floordiv", "CleanDiv": "floordiv", "IntTrueDiv": "div", "FloatTrueDiv": "div"},
    **{"Mod": "remainder", "PythonMod": "remainder"},
    **{"Pow": "pow", "PowByNatural": "pow", "FloatPow": "pow"},
    **{"Equality": "eq", "StrictLessThan": "lt", "LessThan": "le", "And": "__and__"},
    **{"Unequality": "ne", "StrictGreaterThan": "gt", "GreaterThan": "ge", "Or": "__or__"},
}


def import_graph(module: fx.GraphModule, arguments: FakeArguments) -> "_C.DecompositionWriter":
    importer = _Importer(module, arguments)
    outputs = [importer.value(output) for output in importer.run()]
    conditions = [
        (importer.formula(condition), _text(condition, arguments.sizes))
        for condition in arguments.conditions()
    ]
    importer.out.finish(outputs, conditions)
    return importer.out


def _text(condition: sympy.Basic, sizes: dict[sympy.Expr, Size]) -> str:
    names = {
        symbol: sympy.Symbol(size.name if size.name.isidentifier() else f"({size.name})")
        for symbol, size in sizes.items()
    }
    with sympy.evaluate(False):
        named = condition.xreplace(names)
    return f"{named.lhs} {named.rel_op} {named.rhs}" if named.is_Relational else str(named)


class _Importer:
    def __init__(self, module: fx.GraphModule, arguments: FakeArguments) -> None:
        self.out = _C.DecompositionWriter()
        self._module = module
        self._symbols = {size.name: symbol for symbol, size in arguments.sizes.items()}
        self._formulas: dict[sympy.Basic, int] = {}
        self._values: dict[fx.Node, Any] = {}
        self._placeholders = iter(
            [
                value
                for described in arguments.described.values()
                for value in self._read_argument(described, self.out.input())
            ]
        )

    def run(self) -> Any:
        for node in self._module.graph.nodes:
            if node.op == "output":
                return node.args[0]
            if node.op == "placeholder":
                self._values[node] = next(self._placeholders)
            elif node.op == "get_attr":
                self._values[node] = self.out.constant(getattr(self._module, node.target))
            elif node.target is operator.getitem:
                self._values[node] = self._values[node.args[0]][node.args[1]]
            elif isinstance(node.target, OpOverload):
                self._values[node] = self._write_operator(node.target, node)

    def value(self, argument: Any) -> int:
        if isinstance(argument, fx.Node):
            if isinstance(number := argument.meta.get("val"), (*_SYMBOLIC, int, float)):
                return self.value(number)
            value = self._values[argument]
            return self.out.pack(value) if isinstance(value, list) else int(value)
        if isinstance(argument, _SYMBOLIC):
            return self.formula(argument.node.expr)
        if isinstance(argument, list | tuple):
            return self.out.pack([self.value(item) for item in argument])
        if isinstance(argument, torch.dtype | torch.layout | torch.memory_format):
            argument = _CODES[argument]
        elif isinstance(argument, torch.device):
            argument = "cpu"
        elif isinstance(argument, complex):
            argument = torch.tensor(argument, device="cpu")
        return self.out.constant(argument)

    def formula(self, expression: Any) -> int:
        if expression not in self._formulas:
            self._formulas[expression] = self._write_formula(expression)
        return self._formulas[expression]

    def _read_argument(self, described: Any, value: int) -> Iterator[int]:
        """Yields the placeholders in it, and notes where each symbol can be read."""
        if isinstance(described, list):
            items = self.out.unpack(value, len(described))
            for pair in zip(described, items, strict=True):
                yield from self._read_argument(*pair)
        elif isinstance(described, Size):
            self._formulas[self._symbols[described.name]] = value
            yield value
        elif isinstance(described, Stored):
            for axis, size in enumerate(described.shape):
                if isinstance(size, Size):
                    self._formulas[self._symbols[size.name]] = self._size(value, axis)
            yield value

    def _write_operator(self, op: OpOverload, node: fx.Node) -> Any:
        schema = op._schema
        given = dict(zip((x.name for x in schema.arguments), node.args, strict=False))
        given |= node.kwargs
        arguments = [
            (x.name, self.value(given.get(x.name, x.default_value))) for x in schema.arguments
        ]
        outputs = self.out.call(schema.name, schema.overload_name, arguments, len(schema.returns))
        seen = node.meta.get("val")
        if len(outputs) == 1:
            return self._read_result(seen, outputs[0])
        return [self._read_result(*pair) for pair in zip(seen or (), outputs, strict=False)]

    def _read_result(self, seen: Any, value: int) -> Any:
        """A size or a number that depends on data is a new symbol, to be read from this result."""
        if isinstance(seen, list | tuple):
            items = self.out.unpack(value, len(seen))
            return [self._read_result(*pair) for pair in zip(seen, items, strict=True)]
        if isinstance(seen, _SYMBOLIC) and self._is_new(seen):
            self._formulas[seen.node.expr] = value
        for axis, size in enumerate(seen.shape if isinstance(seen, torch.Tensor) else ()):
            if isinstance(size, torch.SymInt) and self._is_new(size):
                self._formulas.setdefault(size.node.expr, self._size(value, axis))
        return value

    def _is_new(self, number: Any) -> bool:
        return any(symbol not in self._formulas for symbol in number.node.expr.free_symbols)

    def _size(self, tensor: int, axis: int) -> int:
        arguments = [("self", tensor), ("dim", self.out.constant(axis))]
        return self.out.call("aten::size", "int", arguments, 1)[0]

    def _write_formula(self, expression: Any) -> int:
        if expression in (sympy.true, sympy.false):
            return self.out.constant(bool(expression))
        if expression.is_Number:
            return self.out.constant((int if expression.is_Integer else float)(expression))
        name = type(expression).__name__
        operands = [self.formula(operand) for operand in expression.args]
        if name == "Identity":
            return operands[0]
        if name in _UNARY:
            return self._on_numbers(_UNARY[name], *operands)
        if name in _BINARY:
            return functools.reduce(functools.partial(self._on_numbers, _BINARY[name]), operands)
        raise NotImplementedError(f"it computes the size {expression}")

    def _on_numbers(self, op: str, *operands: int) -> int:
        name, _, overload = op.partition(".")
        arguments = list(zip("ab", operands, strict=False))
        return self.out.call(f"aten::{name}", overload, arguments, 1)[0]
