"""Reductions, norms and distances."""

import torch
import torch.nn.functional as F
from special_values import INF, SPECIAL, WIDE, drawn_from, named
from support import bools, floats, ints, row, table, uniform

X = floats("n", 4, "t")
HOLES = drawn_from([*SPECIAL, *range(9)], "h", "t")
EXTREMES = "amax amin argmax argmin max min aminmax"
SUMS = "sum prod mean nansum nanmean logsumexp"


def over_nothing(x):
    kept = x[x[:, 0] > 99]
    return (
        kept.sum(0),
        kept.prod(0),
        kept.mean(0),
        kept.var(0),
        kept.any(0),
        kept.all(),
        kept.amax(1),
    )


def norms(x):
    return [torch.linalg.vector_norm(x, p, (0, -1)) for p in (0, 1, 2, 3.5, -1, INF, -INF)]


def matrix_norms(x):
    return [torch.linalg.norm(x, p, (2, 0)) for p in (None, "fro", 1, -1, INF, -INF)]


test_reductions = table(
    row("sums", named(torch, SUMS, dim=-1, keepdim=True), X),
    row("sums_of_all", named(torch, "sum prod mean nansum count_nonzero"), X),
    row("sums_with_nan", named(torch, SUMS, dim=1), HOLES),
    row("sums_of_a_scalar", named(torch, SUMS, dim=0), floats()),
    row(
        "sums_of_integers",
        lambda x: (x.sum(1), x.prod(0), x.sum(dtype=torch.int8)),
        ints("n", 40, dtype=torch.int16),
    ),
    row("sum_to_size", lambda x: x.sum_to_size(1, x.shape[2]), X),
    row("masks", named(torch, "sum any all count_nonzero amax max", dim=1), bools("h", 2)),
    row(
        "quantifiers",
        lambda x: (x.any(), x.all((0, 1), True), x.any(()), x.byte().all(0)),
        ints("n", 4, high=3),
    ),
    row("extremes", named(torch, EXTREMES, dim=1), HOLES),
    row("extremes_kept", named(torch, EXTREMES, dim=0, keepdim=True), X),
    row("extremes_of_all", named(torch, EXTREMES), X),
    row("extremes_of_a_scalar", named(torch, EXTREMES, dim=-1), floats()),
    row(
        "wide_extremes",
        lambda x: (x.max(), x.amin(1), x.amax((0, 1), True)),
        drawn_from(WIDE[:8], "n", 9),
    ),
    row(
        "hash",
        lambda x: [h.long() for h in (x.hash_tensor(1), x.hash_tensor(), (x > 0).hash_tensor(0))],
        drawn_from([*SPECIAL, 5e-324, 1e-310, 1e308, 0.1], "h", "t", dtype=torch.float64),
    ),
    row("empty", over_nothing, floats("n", 4)),
)

test_statistics = table(
    row("of_no_input", lambda x: x.mean(0), floats("n", 4), sizes=({"n": 3}, {"n": 0})),
    row("spread", named(torch, "var std var_mean std_mean", dim=(0, 2)), X),
    row(
        "correction", lambda x: (x.var(False), x.std(1, correction=1.5), x.var(0, correction=2)), X
    ),
    row("covariance", lambda x: (x.cov(), x.corrcoef(), x[0].cov(correction=0)), floats(3, "t")),
    row(
        "weights",
        lambda x, f, a: x.cov(fweights=f, aweights=a),
        floats(3, "t"),
        ints("t", low=1),
        uniform("t"),
    ),
)

test_norms = table(
    row("vector", norms, X),
    row("matrix", matrix_norms, X),
    row("normalize", lambda x: (F.normalize(x), x.norm(), x.renorm(1, 1, 9)), X),
    row(
        "pairs",
        lambda a, b: (a.dist(b, 3), F.pairwise_distance(a, b), F.cosine_similarity(a, b)),
        X,
        floats(4, 1),
    ),
    row(
        "cdist",
        lambda a, b: [torch.cdist(a, b, p) for p in (0, 1, 2, INF)],
        floats("n", "t", 3),
        floats("w", 3),
    ),
    row("cdist_of_many", torch.cdist, floats("t", 8), floats(30, 8)),
    row("pdist", F.pdist, floats("n", 4)),
)
