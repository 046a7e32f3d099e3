"""Special functions, held to a relative error over their whole range."""

import mpmath
import pytest
import torch
from special_values import INF, NAN, column, line, named
from support import export, floats, ints, row, run, stock_session, table
from torch import special

DOUBLE = torch.float64
SIZES = torch.cat([torch.logspace(-12, 3, 91, dtype=DOUBLE) * 1.03, torch.arange(0.07, 12, 0.13)])
POINTS = torch.cat([SIZES, -SIZES, torch.tensor([0, 1, 2, -1, NAN])])
PROBABILITIES = torch.cat([POINTS, 1 - SIZES, SIZES**20])
ONE_ARGUMENT = """erfc erfcx log_ndtr gammaln digamma i0e i1e modified_bessel_k0 modified_bessel_k1
    scaled_modified_bessel_k0 scaled_modified_bessel_k1 spherical_bessel_j0"""
POLYNOMIALS = [name for name in dir(special) if "polynomial" in name]


def assert_close(function, *args, rtol, atol=0.0, oracle=None):
    specs = [line(arg.tolist(), arg.dtype) for arg in args]
    (got,) = run(stock_session(export(function, *specs, verify=False)), *args)
    wanted = (oracle or function)(*args)
    torch.testing.assert_close(got, wanted, rtol=rtol, atol=atol, equal_nan=True)


@pytest.mark.parametrize("name", ONE_ARGUMENT.split())
def test_float64(name):
    assert_close(getattr(special, name), POINTS, rtol=1e-7, atol=1e-300)


def test_airy():
    """PyTorch's own is off by 2e-6 near -2.15."""

    def exact(x):
        return x.clone().apply_(lambda point: float(mpmath.airyai(point)))

    assert_close(special.airy_ai, POINTS[POINTS.abs() < 100], rtol=1e-7, oracle=exact)


@pytest.mark.parametrize("name", ["bessel_j0", "bessel_j1", "bessel_y0", "bessel_y1"])
def test_waves(name):
    assert_close(getattr(special, name), POINTS, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", ["i0", "i1", "modified_bessel_i0", "modified_bessel_i1"])
def test_growth(name):
    assert_close(getattr(special, name), POINTS.clamp(-700, 700), rtol=1e-7)


@pytest.mark.parametrize("function", [special.erfinv, special.ndtri])
@pytest.mark.parametrize(("dtype", "rtol"), [(DOUBLE, 1e-9), (torch.float32, 3e-6)])
def test_inverses(function, dtype, rtol):
    points = PROBABILITIES.to(dtype)
    assert_close(function, points.where(points.abs() > 1e-36, 0), rtol=rtol)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_ndtr_has_the_coarse_tail_of_eager(dtype):
    assert_close(special.ndtr, torch.tensor([-3.3, -4.5, -5.2, -7], dtype=dtype), rtol=1e-4)


@pytest.mark.parametrize("order", [0, 1, 2, 5])
def test_polygamma(order):
    assert_close(lambda x: special.polygamma(order, x), POINTS[POINTS > -50], rtol=1e-6)


@pytest.mark.parametrize("function", [special.gammainc, special.gammaincc, special.zeta])
def test_two_arguments(function):
    points = torch.tensor([0, 1e-3, 0.5, 1, 2, 2.5, 9, 30, 31, -1, -2.5, NAN], dtype=DOUBLE)
    assert_close(function, *torch.cartesian_prod(points, points).T.contiguous(), rtol=1e-7)


test_float32 = table(
    row(
        "errors", named(special, "erfc erfcx ndtr log_ndtr"), line([-INF, -3, 0, 0.4, 7, INF, NAN])
    ),
    row("gamma", lambda x: (x.lgamma(), x.digamma(), (x.abs() + 2).mvlgamma(3)), floats("n", 4)),
    row("of_integers", named(special, "gammaln i0 erfc"), ints("n", 4, low=-3)),
    row("incomplete_gamma", torch.igamma, column([0.5, 4, 900, INF]), line([0.1, 5, 880, INF])),
    row(
        "polynomials",
        named(special, " ".join(POLYNOMIALS)),
        floats("n", 1),
        line([-1, 0, 1, 2.5, 5, 8]),
        tolerance=1e-3,
    ),
)
