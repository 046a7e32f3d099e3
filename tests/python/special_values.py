"""Inputs that hold the values where formulas and runtimes go wrong."""

import torch
from support import Input

INF = float("inf")
NAN = float("nan")
SPECIAL = (0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, INF, -INF, NAN)
# ONNX Runtime's vector comparisons of int64 go wrong between 2^31 and 2^32.
WIDE = (0, 1, -1, 7, -7, 2**31, -(2**31) - 1, 2**32 - 1, 2**53 + 1, -(2**60) - 3)


def column(values, dtype=None):
    return Input((len(values), 1), lambda *_: torch.tensor(values, dtype=dtype)[:, None])


def line(values, dtype=None):
    """Broadcast against `column`, it gives every pair."""
    return Input((len(values),), lambda *_: torch.tensor(values, dtype=dtype))


def drawn_from(values, *axes, dtype=None):
    pool = torch.tensor(values, dtype=dtype)
    return Input(axes, lambda shape, _: pool[torch.randint(len(pool), shape)])


def each(*functions, **options):
    """A model that applies each function to the same arguments."""
    return lambda *args: [function(*args, **options) for function in functions]


def named(space, names, **options):
    return each(*(getattr(space, name) for name in names.split()), **options)
