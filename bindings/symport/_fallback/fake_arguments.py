"""An operator's arguments as tensors without data, whose dynamic sizes are symbols."""

from collections.abc import Iterable, Mapping
from typing import Any

import sympy
import torch
from torch._dynamo.source import ConstantSource
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils import _pytree as pytree

from .decompositions import Arguments, Size, Stored


def is_placeholder(leaf: Any) -> bool:
    return isinstance(leaf, Size | Stored)


class FakeArguments:
    def __init__(self, arguments: Arguments, hints: Mapping[Size, int | None]) -> None:
        self.described = arguments
        self._shapes = ShapeEnv(specialize_zero_one=False, duck_shape=False)
        self.mode = FakeTensorMode(shape_env=self._shapes, allow_non_fake_inputs=True)
        self._integers: dict[str, torch.SymInt] = {}
        self.sizes: dict[sympy.Expr, Size] = {}
        # What is the size of an axis is not negative, wherever else it is used.
        for size in sorted(hints, key=lambda size: size.may_be_negative):
            if size.name not in self._integers:
                self._integers[size.name] = integer = self._new_integer(size, hints[size])
                self.sizes[integer.node.expr] = size
        with self.mode:
            leaves = pytree.tree_leaves(arguments)
            self.placeholders = [self._fake(leaf) for leaf in leaves if is_placeholder(leaf)]

    def filled(self, placeholders: Iterable[Any]) -> Any:
        given = iter(placeholders)

        def fill(leaf: Any) -> Any:
            value = next(given) if is_placeholder(leaf) else leaf
            return value.item() if isinstance(leaf, Stored) and leaf.is_number else value

        return pytree.tree_map(fill, self.described)

    def fixed_sizes(self) -> list[Size]:
        return [
            size for symbol, size in self.sizes.items() if self._shapes.replace(symbol).is_number
        ]

    def conditions(self) -> list[sympy.Basic]:
        """What the trace took for granted about the sizes."""
        return [guard.expr for guard in self._shapes.guards]

    def _new_integer(self, size: Size, hint: int | None) -> Any:
        if hint is None or (hint == 0 and not size.may_be_negative):
            integer = self._shapes.create_unbacked_symint()
            self._shapes.pending_fresh_unbacked_symbols.clear()
            if not size.may_be_negative:
                torch._check(integer >= 0)
            return integer
        source = ConstantSource(f"size{len(self.sizes)}")
        positive = None if size.may_be_negative else True
        symbol = self._shapes.create_symbol(
            hint, source, DimDynamic.DYNAMIC, positive=positive, do_not_specialize_zero_one=True
        )
        return self._shapes.create_symintnode(symbol, hint=hint, source=source)

    def _fake(self, leaf: Size | Stored | int) -> Any:
        if isinstance(leaf, Size):
            return self._integers[leaf.name]
        if isinstance(leaf, int):
            return leaf
        shape, dtype = [self._fake(size) for size in leaf.shape], getattr(torch, leaf.dtype)
        if leaf.is_complex:
            shape, dtype = shape[:-1], dtype.to_complex()
        return torch.empty(shape, dtype=dtype, device="cpu")
