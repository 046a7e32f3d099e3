from functools import partial

import pytest
import symport
import torch
from support import Input, check, export, floats, row, table
from torch import linalg

# In float64, so that the tolerance does not depend on how well a draw is conditioned.
doubles = partial(floats, dtype=torch.float64)
SQUARE = doubles("n", "t", "t")
OBLONG = doubles("n", "h", "w")
SIDES = doubles("n", "t", 2)
DEFINITE = SQUARE.map(lambda a: a @ a.mT + torch.eye(a.size(-1)))
SYMMETRIC = SQUARE.map(lambda a: a + a.mT)
RANK_TWO = OBLONG.map(lambda a: a[..., :2] @ a[..., :2, :])


def case(name, fn, *inputs, **how):
    return row(name, partial(fn, **how), *inputs, opsets=(20,), tolerance=1e-7)


def lu_solve(a, b, **how):
    return linalg.lu_solve(*linalg.lu_factor(a), b, **how)


test_factorizations = table(
    case("lu_factor", linalg.lu_factor_ex, OBLONG),
    case("lu", linalg.lu, OBLONG),
    case("lu_unpack", lambda a: torch.lu_unpack(*linalg.lu_factor(a)), OBLONG),
    case("det", lambda a: (linalg.det(a), linalg.slogdet(a), a.logdet()), SQUARE),
    case("singular", lambda a: linalg.lu_factor_ex(a * (torch.arange(4) != 2)), doubles("n", 4, 4)),
    case("cholesky", linalg.cholesky_ex, DEFINITE, upper=True),
    case("not_definite", lambda a: linalg.cholesky_ex(a).info, SYMMETRIC),
    case("ldl_factor", linalg.ldl_factor_ex, SYMMETRIC),
    case("ldl_solve", lambda a, b: linalg.ldl_solve(*linalg.ldl_factor(a), b), SYMMETRIC, SIDES),
)

test_solvers = table(
    row(
        "needs_pivoting",
        linalg.inv,
        floats("n", 3, 3).map(lambda a: a.tril(-1) + torch.eye(3).flip(0) * 9),
    ),
    case("solve", linalg.solve_ex, doubles("t", "t"), SIDES),
    case("solve_vectors", linalg.solve, SQUARE, doubles("n", "t")),
    case("solve_on_the_right", linalg.solve, SQUARE, doubles(1, 2, "t"), left=False),
    case("lu_solve", lu_solve, SQUARE, SIDES, adjoint=True),
    case("lu_solve_of_nothing", lu_solve, doubles(0, "t", "t"), doubles(0, "t", 0), adjoint=True),
    case("triangular", linalg.solve_triangular, DEFINITE, doubles(2, "t"), upper=True, left=False),
    case(
        "unit_triangular", torch.triangular_solve, SIDES, SQUARE, transpose=True, unitriangular=True
    ),
    case("cholesky_solve", torch.cholesky_solve, SIDES, DEFINITE),
    case("cholesky_inverse", torch.cholesky_inverse, DEFINITE, upper=True),
    case("tensorinv", linalg.tensorinv, doubles(2, 3, 6)),
    case("tensorsolve", linalg.tensorsolve, doubles(2, 6, 3), doubles(6), dims=(0,)),
)

test_matrix_functions = table(
    case("powers", lambda a: [a.matrix_power(n) for n in (0, 5, -2)], DEFINITE),
    case("vander_of_a_scalar", linalg.vander, doubles(), N=3),
    case("exp", linalg.matrix_exp, SQUARE),
    case("householder", linalg.householder_product, doubles("n", "h", 3), doubles("n", 2)),
    case("ormqr", torch.ormqr, doubles("t", 3), doubles(3), doubles(2, "t"), left=False),
)

test_spectra = table(
    case("svdvals", linalg.svdvals, OBLONG),
    row("svdvals_of_no_matrices", linalg.svdvals, doubles("n", 3, 4), sizes=({"n": 2}, {"n": 0})),
    case("eigvalsh", linalg.eigvalsh, SQUARE, UPLO="U"),
    case("pinv", linalg.pinv, OBLONG),
    case("pinv_of_low_rank", linalg.pinv, RANK_TWO, rtol=1e-9),
    case("pinv_cuts_off_all", linalg.pinv, OBLONG, rtol=1.0),
    case("rank", linalg.matrix_rank, RANK_TWO),
    case("cond", lambda a: [linalg.cond(a, p) for p in (None, 1, "nuc")], DEFINITE),
    case(
        "norms", lambda a: [linalg.matrix_norm(a, p, (2, 0), True) for p in (2, -2, "nuc")], OBLONG
    ),
    case("lstsq", linalg.lstsq, doubles("n", "h", 3), doubles("n", "h", 2), driver="gelsd"),
)


def rebuilt(a, **how):
    """All that is unique: the shapes, the product, and that the vectors are orthonormal."""
    u, values, vh = linalg.svd(a, **how)
    count = values.size(-1)
    return u[..., :count] * values[..., None, :] @ vh[..., :count, :], u.mT @ u, vh @ vh.mT, values


def rotation(a, b):
    u, _, v = torch.svd(a.mT @ b)
    if torch.det(u @ v.mT) < 0:
        v = v * v.new_tensor([1, 1, -1])
    return u @ v.mT


def null_vector(a):
    last = linalg.svd(a).Vh[:, -1]
    return last / last[:, -1:]


def spectrum(a, **how):
    values, vectors = linalg.eigh(a, **how)
    return values, vectors.abs(), vectors * values.tanh()[..., None, :] @ vectors.mT


test_vectors = table(
    case("full", rebuilt, OBLONG),
    case("thin", rebuilt, OBLONG, full_matrices=False),
    case("low_rank", rebuilt, RANK_TWO),
    case("with_zero_columns", lambda a: rebuilt(a * (torch.arange(4) % 2)), doubles("n", "h", 4)),
    case("each_vector", lambda a: [x.abs() for x in torch.svd(a)], OBLONG),
    case("no_vectors", torch.svd, OBLONG, compute_uv=False),
    case("rotation", rotation, doubles("h", 3), doubles("h", 3)),
    case("null_vector", null_vector, doubles("n", 8, 9)),
    case("eigh", spectrum, SQUARE, UPLO="U"),
    row("float32", rebuilt, floats("n", 3, 3)),
)


@pytest.mark.parametrize(
    "model",
    [
        lambda a: linalg.svd(a).Vh[-1],
        lambda a: linalg.svd(a).U[:, -1].abs(),  # one of several that complete the basis
        lambda a: linalg.eigh(a.T @ a).eigenvectors.det(),
        lambda a: linalg.svd(a).Vh[0] if a.sum() > 100 else a[0],
    ],
)
def test_a_model_that_can_tell_the_signs_keeps_pytorchs_kernel(model):
    with pytest.warns(symport.ExportWarning, match="aten::linalg_(svd|eigh) at"):
        check(model, doubles(5, 3), open_session=lambda x: symport.session(x.SerializeToString()))


def test_the_refusal_of_a_custom_node_says_why():
    with pytest.raises(symport.UnsupportedError, match="depend on the signs"):
        export(linalg.svd, doubles(5, 3), custom_ops="forbid")


def test_an_ill_conditioned_example_gives_a_warning():
    steps = torch.arange(7.0)
    hilbert = Input((7, 7), lambda *_: 1 / (steps + steps[:, None] + 1))
    with pytest.warns(Warning, match="magnifies rounding"):
        export(linalg.inv, hilbert)
