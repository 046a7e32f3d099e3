"""Sorting, scans, searches and counting."""

import torch
from special_values import INF, NAN, drawn_from, line, named
from support import bools, floats, ints, row, table, uniform

X = floats("n", "t")
TIES = ints("n", "w", high=4)
HOLES = drawn_from([NAN, INF, -INF, 0, 1, 2, 3, 4], "h", "t")
ORDERED = ints("n", "t").map(lambda x: x.sort().values)
SCATTER_ADD = {"opsets": (16, 23)}


def best_of_no_rows(x):
    kept = x[x[:, 0] > 99]
    return kept.topk(2), kept.sort(1), kept.sort(0)


def quantiles(x, q):
    methods = "linear", "lower", "higher", "midpoint", "nearest"
    return [x.quantile(q, 1, interpolation=method) for method in methods]


def groups(function, **options):
    return lambda x: function(x, return_inverse=True, return_counts=True, **options)


def gradients(y, x):
    uneven = [x.cumsum(0)]
    return torch.gradient(y, spacing=0.5), torch.gradient(y, spacing=uneven, dim=1, edge_order=2)


test_sorting = table(
    row("stable", named(torch, "sort argsort", stable=True, descending=True), TIES),
    row("nan", lambda x: (x.sort(stable=True), x.msort(), x.topk(2).values), HOLES),
    row("bools", lambda x: x.sort(stable=True), bools("n", "t")),
    row("topk", lambda x: (x.topk(x.shape[1] // 2), x.topk(1, 0, largest=False)), X),
    row("scalar", named(torch, "sort median mode cummax cumsum cumprod", dim=0), floats()),
    row("no_rows", best_of_no_rows, floats("n", 4)),
    row("kthvalue", lambda x: x.kthvalue(2, keepdim=True), X),
    row("ties", named(torch, "median mode", dim=1), TIES),
    row(
        "medians", lambda x: (x.median(1), x.nanmedian(0).values, x.median(), x.nanmedian()), HOLES
    ),
    row("quantile", quantiles, X, uniform(3)),
    row(
        "nanquantile",
        named(torch, "quantile nanquantile", q=0.3, dim=0, keepdim=True),
        floats("n", "w").map(torch.log),
    ),
)

test_scans = table(
    row("floats", named(torch, "cumsum cumprod cummax cummin logcumsumexp", dim=1), X),
    row("fixed_length", named(torch, "cumprod cummax", dim=1), ints("n", 7, low=-3, high=4)),
    row("nan", named(torch, "cummax cummin logcumsumexp", dim=0), HOLES),
    row("bools", named(torch, "cumsum cummax diff", dim=1), bools("n", "t")),
    row("diff", lambda x: (x.diff(2), x.diff(dim=0, prepend=x[:1], append=x)), X),
    row("trapezoid", named(torch, "trapezoid cumulative_trapezoid"), X, floats("t")),
    row("even_trapezoid", named(torch, "trapezoid cumulative_trapezoid", dx=0.5, dim=0), TIES),
    row("gradient", gradients, floats("h", "t"), uniform("t")),
)

test_searches = table(
    row(
        "rows",
        lambda s, x: [torch.searchsorted(s, x, right=r) for r in (False, True)],
        ORDERED,
        ints("n", "w"),
    ),
    row(
        "sorter",
        lambda s, x: torch.searchsorted(s, x, sorter=s.argsort(), out_int32=True),
        floats("t"),
        X,
    ),
    row("bucketize", torch.bucketize, HOLES, line([0.0, 1, 1, 3])),
    row(
        "isin",
        lambda x, s: (torch.isin(x, s), torch.isin(x, 2, invert=True)),
        HOLES,
        drawn_from([NAN, INF, 1, 3], "t"),
    ),
    row("unique", groups(torch.unique), TIES),
    row("unique_floats", groups(torch.unique), TIES.map(torch.Tensor.float)),
    row("unique_nan", torch.unique, HOLES),
    row("unique_rows", groups(torch.unique, dim=0), bools("h", 2)),
    row("runs", groups(torch.unique_consecutive), TIES),
    row("runs_of_a_vector", lambda x: torch.unique_consecutive(x[0], True, dim=0), TIES),
    row("runs_of_columns", groups(torch.unique_consecutive, dim=1), bools(2, "w")),
)

test_histograms = table(
    row(
        "bincount",
        lambda x, w: (x.bincount(), x.bincount(w, 6)),
        ints("t"),
        floats("t"),
        **SCATTER_ADD,
    ),
    row("histc", lambda x: (x.histc(4), x.histc(3, -1, 1)), X, **SCATTER_ADD),
    row(
        "histogram",
        lambda x: (x.histogram(4, weight=x), x.histogram(3, range=(-1, 2), density=True)),
        X,
        **SCATTER_ADD,
    ),
    row("edges", torch.histogram, X, line([-1.0, 0, 0.5, 2]), **SCATTER_ADD),
    row(
        "histogramdd",
        lambda x: torch.histogramdd(x, [2, 3], density=True),
        floats("h", 2),
        **SCATTER_ADD,
    ),
)
