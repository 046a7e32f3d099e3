"""Reading and writing by slices, indices and masks."""

import pytest
import torch
import torch.nn.functional as F
from support import SIZES, bools, check, floats, ints, op_types, row, table

X = floats("n", "t", 6)
ROWS = floats("t", 3)
# Into the axis "t", from either end.
ANY_STEP = ints("h", low=-4, high="t")
STEP = ints("h", high="t")
SHORT = (*SIZES, {"n": 2, "t": 1}, {"n": 0, "t": 2}, {"n": 2, "t": 0})
# ScatterElements adds and multiplies from opset 16 on, and compares from 18 on.
ADDS = (16, 23)
COMPARES = (18, 23)


def assigned(x, index, value):
    y = x.clone()
    y[index] = value
    return y


def gradient(fn):
    def forward(x, *rest):
        with torch.enable_grad():
            x = x.detach().requires_grad_()
            return torch.autograd.grad(fn(x, *rest).square().sum(), x)[0]

    return forward


test_slices = table(
    row("slice", lambda x: (x[:, 1:-1], x[1:, ::2], x[:, -3:, 4:2]), X, sizes=SHORT),
    row(
        "slice_by_sizes",
        lambda x: (x[:, : x.size(0)], x[:, x.size(0) - 3 :], x[:, :: x.size(0)]),
        X,
    ),
    row("select", lambda x: (x[-1], x[:, x.size(0)], x[..., 2]), X),
    row("narrow", lambda x: (x.narrow(1, -3, 2), x.narrow(1, 1, x.size(0))), X),
    *(
        row(
            f"slice_scatter_{start}_{end}_{step}",
            lambda x, a=start, b=end, c=step: x.slice_scatter(-x[:, a:b:c], 1, a, b, c),
            X,
            sizes=SHORT,
        )
        for start, end, step in [(1, -1, 1), (-2, 3, 1), (3, 1, 1), (None, 2, 1), (-3, None, 2)]
    ),
    row("select_scatter", lambda x: [x.select_scatter(x.sum(d), d, -1) for d in range(3)], X),
    row("select_scatter_by_size", lambda x: x.select_scatter(x.sum(1), 1, x.size(0)), X),
    row("write_through_a_diagonal", lambda x: (y := x + 1, y.diagonal().mul_(2))[0], X),
)

test_gathers = table(
    row("index_select", lambda x, i: x.index_select(1, i), X, STEP),
    row("gather", lambda x, i: x.gather(1, i), X, ints("n", "h", 2, high="t")),
    row("take", torch.take, X, ANY_STEP),
    row("take_along_dim", lambda x, i: x.take_along_dim(i, 1), X, ints(1, "h", 1, high="t")),
    row("masked_select", torch.masked_select, X, bools("t", 1), sizes=SHORT),
    row("nonzero", lambda x: (x.relu().nonzero(), torch.where(x > 0), x.sum().nonzero()), X),
    row("nonzero_static", lambda m: torch.nonzero_static(m, size=7), bools("n", "t")),
    row("embedding", lambda w, i: F.embedding(i, w), ROWS, ints("n", "h", high="t")),
    row("embedding_max_norm", lambda w, i: F.embedding(i, w.clone(), max_norm=1.5), ROWS, STEP),
)

test_advanced_reads = table(
    row("one_index", lambda x, i: x[:, i], X, ANY_STEP),
    row("mask", lambda x, m: (x[m], x[:, m[0]], x[x > 9]), X, bools("n", "t")),
    row("adjacent", lambda x, i, j: x[:, i, j], X, ANY_STEP, ints("w", 1, low=-6, high=6)),
    row("apart", lambda x, i, j: x[i, :, j], X, ints("h", high="n"), ints("h", high=6)),
    row("outer_product", lambda x, i, j: x[:, i[:, None], j], X, ANY_STEP, ints("w", high=6)),
    row("mask_and_index", lambda x, m: x[m, torch.tensor([-1])], X, bools("n", "t")),
    row("one_of_each_row", lambda x, i: x[torch.arange(x.size(0)), i], X, ints("n", high="t")),
)

test_advanced_writes = table(
    row("number_under_a_mask", lambda x, m: assigned(x, m, 2), X, bools("n", "t")),
    row("row_under_a_mask", lambda x, m: assigned(x, (slice(None), m), x[0, 0]), X, bools("t")),
    row(
        "values_under_a_mask",
        lambda x, m: assigned(x, m, -x[m]),
        X,
        bools("n", "t"),
        sizes=SHORT,
        opsets=(14, 23),  # an empty input needs Reshape's allowzero
    ),
    row("one_index", lambda x, i: assigned(x, (slice(None), i), -x[:, i]), X, ANY_STEP),
    row("adjacent", lambda x, i: assigned(x, (slice(None), i, i % 6), x[:, :1, 0]), X, ANY_STEP),
    row("apart", lambda x, i: assigned(x, (i, slice(None), i), x[0, :, 0]), X, ints("h", high="n")),
    row(
        "extra_leading_axes",
        lambda x, i, m: [
            assigned(x, index, -x[index][None, None])
            for index in (0, slice(1, None), (slice(None), i), (i % 1, i), m, (..., 2), ...)
        ],
        X,
        ANY_STEP,
        bools("n", "t"),
    ),
    row(
        "extra_leading_axes_broadcast",
        lambda x, m: [assigned(x, index, x[None, :1, :1]) for index in (-1, m, slice(None))],
        X,
        bools("n", "t"),
    ),
    row(
        "accumulate",
        lambda x, i, v: (x.index_put((i,), v[:, None], True), x.index_put((i, i % 3 - 3), v, True)),
        ROWS,
        ANY_STEP,
        floats("h"),
        opsets=ADDS,
    ),
)

SCATTERED = (ROWS, ints("h", 2, high="t"), floats("h", 3))
SLICES = (floats(3, "t"), STEP, floats(3, "h"))

test_scatters = table(
    row("scatter", lambda x, i, s: (x.scatter(0, i[:1], s), x.scatter(0, i, 2.5)), *SCATTERED),
    row("scatter_add", lambda x, i, s: x.scatter_add(0, i, s), *SCATTERED, opsets=ADDS),
    *(
        row(
            f"scatter_reduce_{how}",
            lambda x, i, s, how=how: [
                y.scatter_reduce(0, i, s.to(y), how, include_self=own)
                for own in (True, False)
                for y in (x, (x * 5).long())
            ],
            *SCATTERED,
            opsets=COMPARES,
        )
        for how in ("sum", "prod", "mean", "amax", "amin")
    ),
    row(
        "maximum_keeps_nan",
        lambda x, i, s: x.scatter_reduce(0, i, s.log(), "amax"),
        *SCATTERED,
        opsets=COMPARES,
    ),
    row("index_add", lambda x, i, s: x.index_add(1, i, s, alpha=2), *SLICES, opsets=ADDS),
    row("index_reduce", lambda x, i, s: x.index_reduce(1, i, s, "mean"), *SLICES, opsets=ADDS),
    row("index_copy", lambda x, i, s: x.index_copy(1, i[:1], s[:, :1]), *SLICES),
    row("index_fill", lambda x, i: x.index_fill(1, i, -1), X, ANY_STEP),
    row("put", lambda x, i, s: x.put(i, s[0], True), *SLICES, opsets=ADDS),
    row("masked_scatter", lambda x, m: x.masked_scatter(m, x.flip(1)), X, bools("t", 1)),
    *(
        row(
            f"embedding_bag_{mode}",
            lambda w, i, mode=mode: F.embedding_bag(
                i, w, torch.tensor([0, 2, 2, 5]), mode=mode, padding_idx=1
            ),
            ROWS,
            STEP,
            opsets=COMPARES,
        )
        for mode in ("sum", "mean", "max")
    ),
    row(
        "segment_reduce",
        lambda x, k: [
            torch.segment_reduce(x, how, offsets=k.sort().values, initial=initial)
            for how, initial in [("max", None), ("mean", None), ("mean", 2), ("prod", 3)]
        ],
        ROWS,
        STEP,
        opsets=COMPARES,
    ),
)

test_gradients = table(
    row("slice_and_select", gradient(lambda x: x[:, 1::2, -1]), X),
    row("diagonal_and_trace", gradient(lambda x: x.diagonal(1) + x.trace()), ROWS),
    row("unfold", gradient(lambda x: x.unfold(1, 3, 1)), X, opsets=ADDS),
    row("gather", gradient(lambda x, i, _: x.gather(0, i)), *SCATTERED, opsets=ADDS),
    row("index_select", gradient(lambda x, i: x.index_select(1, i)), X, STEP, opsets=ADDS),
    row("masked_select", gradient(torch.masked_select), X, bools("n", "t", 6)),
    row("maximum", gradient(lambda x: x.max(1).values), X),
    row(
        "embedding",
        gradient(lambda w, i: F.embedding(i, w, padding_idx=1, scale_grad_by_freq=True)),
        ROWS,
        STEP,
        opsets=ADDS,
    ),
)


@pytest.mark.parametrize(
    ("fn", "nodes"),
    [
        (lambda x: assigned(x, x > 0, 1.0), ["Greater", "Where"]),
        (
            lambda x: x[torch.arange(x.size(0))[:, None, None], torch.arange(x.size(1))] + 1,
            ["Unsqueeze", "Add"],
        ),
    ],
    ids=["number_under_a_mask", "ranges_over_whole_axes"],
)
def test_common_subscripts_are_cheap(fn, nodes):
    assert op_types(check(fn, floats("n", "t"))) == nodes
