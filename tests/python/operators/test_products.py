"""Products of matrices, and contractions."""

import torch
import torch.nn.functional as F
from special_values import line, named
from support import check, floats, ints, op_types, row, table
from torch import einsum, nn

A, B, V = floats("n", "t"), floats("t", 4), floats("t")
BATCH = floats("n", 3, "t")


def with_no_rows(a, v):
    kept = a[a[:, 0] > 99]
    return kept @ v, kept.T @ kept, F.linear(kept.T, kept.T), torch.addmm(v, kept.T, kept, beta=2)


def on_a_selection(fn):
    """The selection is empty for the sets of sizes with fewer than three rows."""
    return lambda x, *rest: fn(x[(x[:, 0, 0] < 99) & (x.size(0) > 2)], *rest)


def broadcast_products(kept, b):
    rows = kept.flatten(1)
    stacked = rows.expand(2, -1, -1)
    return rows.T @ rows[:, 0], rows[:, 0] @ stacked, rows.T @ stacked, b.T @ kept.mT


def transposed_products(kept):
    heads = kept.transpose(0, 1)
    return heads.mT @ heads, (heads * 0.5) @ heads.mT @ heads


test_matrices = table(
    row(
        "matmul",
        lambda a, b, v: (a @ b, a @ v, v @ b, v @ v, a[0].mm(b), a[0].mv(v), v.dot(v)),
        BATCH,
        B,
        V,
    ),
    row("integers", torch.matmul, ints("n", 4, dtype=torch.int8), ints(4, 2, dtype=torch.int8)),
    row("empty", with_no_rows, A, V),
    row("empty_and_broadcast", on_a_selection(broadcast_products), BATCH, B),
    row("empty_and_transposed", on_a_selection(transposed_products), BATCH),
    row(
        "addmm", lambda c, a, b: (c.addmm(a, b), c.addmm(a, b, beta=0.5, alpha=2)), floats(4), A, B
    ),
    row("beta_hides_nan", lambda a, b: (b[0] * torch.nan).addmm(a, b, beta=0), A, B),
    row(
        "batches",
        named(torch, "baddbmm addbmm", beta=2, alpha=3),
        floats(4),
        BATCH,
        floats("n", "t", 4),
    ),
    row(
        "vectors", lambda a, v: (a[:, 0].addmv(a, v), a.addr(a[:, 0], v, beta=2), v.outer(v)), A, V
    ),
    row(
        "linear",
        lambda x, w: (F.linear(x, w), F.linear(x[0], w, w[:, 0]), F.linear(x, w[0])),
        BATCH,
        floats(4, "t"),
    ),
    row("chain", lambda a, b: torch.linalg.multi_dot([a, b, b.T]), A, B),
    row("kron", torch.kron, BATCH, B),
    row("cross", named(torch.linalg, "cross vecdot", dim=1), BATCH, floats(1, 3, "t")),
    row(
        "grouped",
        lambda x, w, ends: torch._grouped_mm(x, w, ends),
        floats(8, 4),
        floats(3, 4, 8),
        line([3, 3, 8], torch.int32),
    ),
)

test_contractions = table(
    row("attention", lambda q: einsum("b i d, b j d -> b i j", q, q), BATCH),
    row("implicit", lambda a, b: (einsum("...j,jA", a, b), einsum("ba", b)), BATCH, B),
    row("ellipses", lambda a, b: einsum("...t,...t->...", a, b), BATCH, floats(1, "t")),
    row(
        "shared_empty_axis",
        on_a_selection(lambda q: (einsum("bid,bjd->bij", q, q), einsum("bid,bie->ide", q, q))),
        BATCH,
    ),
    row("diagonal", lambda a: (einsum("ii->i", a), einsum("ii", a)), floats("t", "t")),
    row("scalars", lambda a, s: (einsum("ij,->j", a, s), einsum(",", s, s)), A, floats()),
    row("tensordot", lambda a, b: (torch.tensordot(a, b, 1), torch.tensordot(b, b, 0)), BATCH, B),
    row("inner", lambda a, v: (a.inner(a), a.inner(v), a.inner(v[0])), BATCH, V),
    row("bilinear", nn.Bilinear(3, 4, 2), floats("n", "t", 3), floats("n", "t", 4)),
)


def test_linear_is_one_gemm_or_a_product_and_a_sum():
    assert op_types(check(nn.Linear(4, 3), floats("n", 4))) == ["Gemm"]
    assert op_types(check(nn.Linear(4, 3), floats("n", "t", 4))) == ["MatMul", "Add"]


# ONNX Runtime fuses the Transpose, and then reads the matrix as if it had none.
test_transposed_matrix_by_a_vector = table(
    row("plain", lambda a, v: a.t() @ v, floats(5, 4), floats(5)),
    row("scaled_batches", lambda a, v: (a.mT * 0.5) @ v, floats(3, 5, 4), floats(5)),
)
