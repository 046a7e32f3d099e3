"""Elementwise operators: promotion, signs, NaN and the infinities."""

import torch
from special_values import INF, NAN, SPECIAL, WIDE, column, line, named
from support import bools, check, floats, ints, op_types, row, table, uniform

X = floats("n", "t")
PAIRS = column(SPECIAL), line(SPECIAL)
HALVES = floats("n", 4, dtype=torch.float16)
RECENT = {"opsets": (18, 23)}
EXACT = {"tolerance": 0}


def divisions(a, b):
    return a // b, a % b, a.fmod(b), a.div(b, rounding_mode="trunc"), a // 2, a % 3


test_unary = table(
    row("rounding", named(torch, "floor ceil round trunc frac sign abs neg"), line(SPECIAL)),
    row("whole", named(torch, "floor round trunc sign abs neg square bitwise_not"), line(WIDE)),
    row("decimals", lambda x: (x.round(decimals=1), (x * 99).round(decimals=-1)), X),
    row("roots", named(torch, "sqrt rsqrt reciprocal square exp exp2 expm1"), line(SPECIAL)),
    row("logarithms", named(torch, "log log2 log10 log1p logit"), line(SPECIAL)),
    row("logit_eps", lambda x: x.logit(0.2), X),
    row("near_zero", lambda x: (x.log1p() / x, x.expm1() / x), line([1e-10, -3e-7, 1e-4, -0.01])),
    row(
        "exact_log2",
        lambda x: (x.log2().floor(), x.log2().ceil()),
        line([2.0**k for k in range(-30, 31)]),
    ),
    row("circular", named(torch, "sin cos tan asin acos atan sinc erf"), uniform("n", 4)),
    row("hyperbolic", named(torch, "sinh cosh tanh asinh acosh atanh"), line(SPECIAL)),
    row("angles", named(torch, "angle deg2rad rad2deg positive"), line(SPECIAL)),
    row("entropy", torch.special.entr, line(SPECIAL)),
    row("of_integers", named(torch, "sqrt sin log1p sigmoid reciprocal"), ints("n", 3)),
    row(
        "nan_to_num",
        lambda x: (x.nan_to_num(), x.nan_to_num(1, 2), x.nan_to_num(neginf=3)),
        line(SPECIAL),
    ),
    row(
        "tests",
        named(torch, "isnan isinf isfinite isposinf isneginf isreal signbit"),
        line(SPECIAL),
    ),
    row(
        "tests_of_integers",
        named(torch, "isnan isinf isfinite isposinf signbit"),
        ints("n", low=-3),
    ),
)

test_arithmetic = table(
    row("alpha", named(torch, "add sub rsub", alpha=3), X, ints("t")),
    row("numbers", lambda x: (x + 1, 1.5 - x, x * 2.5, x / 2, 2 / x, x * True), ints("n", low=1)),
    row("bools", named(torch, "add mul maximum minimum lt ge eq"), bools("n", 4), bools(4)),
    row("scalar_tensor", lambda x, s: x * s, HALVES, floats(dtype=torch.float64), tolerance=2e-3),
    row("beyond_float16", lambda x: (x / 1e5 * 1e3, x * 1e-3 * 1e5), HALVES, tolerance=1e-2),
    row("integer_division", divisions, column(WIDE), line([2, -2, 3, -5, 2**33])),
    row(
        "narrow_division", divisions, column([-128, 127, -7], torch.int8), line([3, -3], torch.int8)
    ),
    row(
        "float_division", divisions, column([1.0, -1, 0, 7.5, -6, NAN]), line([0.1, -2, 3, 0, INF])
    ),
    row("power", lambda a, b: (a**b, a**2, 2**b, a.float_power(b)), *PAIRS),
    row("integer_power", lambda a, b: (a**b, a**39), column([3, -1, 0, 1]), line([0, 5, 39, -3])),
    row("fused", named(torch, "addcmul addcdiv", value=0.5), X, X, uniform("t")),
    row("lerp", lambda a, b, w: (a.lerp(b, w), a.lerp(b, 0.2), a.lerp(b, 1)), X, X, uniform("t")),
    row("two_floats", named(torch, "atan2 hypot logaddexp logaddexp2 xlogy heaviside"), *PAIRS),
    row("xlog1py", torch.special.xlog1py, *PAIRS),
    row("copysign", lambda a, b: 1 / a.copysign(b), *PAIRS),
    row("ldexp", torch.ldexp, X, ints("t", low=-9)),
    row("frexp", torch.frexp, line([*SPECIAL, 1e-44, 3e38, 0.99999994, 8]), **EXACT),
    row("nextafter", torch.nextafter, *PAIRS, **EXACT),
    row(
        "nextafter_float64",
        torch.nextafter,
        column([0, 1e-308, -4, 1e308], torch.float64),
        line([-INF, INF], torch.float64),
        **EXACT,
    ),
)

test_comparisons = table(
    row("order", named(torch, "eq ne lt le gt ge"), *PAIRS),
    row("promoted", lambda x: (x > 2.5, x == 3.0), ints("n", 9)),
    row(
        "logical", named(torch, "logical_and logical_or logical_xor"), line(SPECIAL), bools("n", 1)
    ),
    row("masks", lambda a, b: (a & b, a | b, a ^ b, ~a, a.logical_not()), bools("n", 4), bools(4)),
    row("isclose", lambda a, b: (a.isclose(b, 0.5, 0.1), a.isclose(b, equal_nan=True)), *PAIRS),
    row(
        "equal",
        lambda a, b: [a + a.equal(other) for other in (a * 1, a + 1, b)],
        floats("n"),
        floats("t"),
    ),
    row("allclose", lambda a: [a + a.allclose(a + gap, atol=0.1) for gap in (0.01, 1)], X),
)

test_selection = table(
    row("extremes", named(torch, "maximum minimum fmax fmin clamp_min clamp_max"), *PAIRS),
    row("wide_extremes", named(torch, "maximum minimum"), column(WIDE), line(WIDE)),
    row(
        "clamp",
        lambda x: (x.clamp(0, 1), x.clamp(min=0), x.clamp(2, 1), x.clamp(NAN, 1)),
        line(SPECIAL),
    ),
    row("clamp_integers", lambda x: (x.clamp(0, 5), x.clamp(max=0.5)), line(WIDE)),
    row("clamp_to_a_size", lambda x: (x * 9).clamp(0, x.shape[1] - 1), X),
    row(
        "where",
        lambda c, x: (x.where(c, 0.5), torch.where(c, 1, 0), c.where(c, ~c)),
        bools("t"),
        ints("n", "t"),
    ),
    row(
        "masked_fill",
        lambda x, m: (x.masked_fill(m, -INF), x.masked_fill(m, x.sum())),
        X,
        bools("t"),
    ),
)

test_bits = table(
    row(
        "bitwise",
        named(torch, "bitwise_and bitwise_or bitwise_xor"),
        column(WIDE),
        line(WIDE),
        **RECENT,
    ),
    row(
        "shifts", lambda a, b: (a << b, a >> b, a >> 2), column(WIDE), line([0, 3, 62, 63, 64, -1])
    ),
    row("divisors", named(torch, "gcd lcm"), ints("n", 9, low=-60, high=60), ints(9, low=-9)),
)


def test_ordinary_arithmetic_is_one_node_each():
    proto = check(lambda x: ((x + 1) * x).clamp(0, 6) / 2, X)
    assert op_types(proto) == ["Add", "Mul", "Clip", "Div"]


def test_arithmetic_with_an_empty_constant():
    check(lambda x: (x[:, :0] + torch.arange(0), x[:, :1] * torch.ones(0)), floats("n", 4))
