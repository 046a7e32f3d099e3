"""Operators that regroup, join, cut and rearrange tensors."""

import random

import pytest
import symport
import torch
import torch.nn.functional as F
from support import (
    SIZES,
    check,
    declared_shape,
    floats,
    ints,
    op_types,
    row,
    run,
    stock_session,
    table,
)

X = floats("n", "t", 6)
MATRIX = floats("h", "w")
VECTOR = floats("t")
WITH_EMPTY = (*SIZES, {"n": 0, "t": 3, "h": 0, "w": 2}, {"n": 2, "t": 0, "h": 1, "w": 0})
# Reshape takes a size of 0 literally from opset 14 on.
TO_EMPTY = {"sizes": WITH_EMPTY, "opsets": (14, 23)}


def overlapping_chunks(x):
    """As in Longformer. The reshape is a view at batch 1, and a copy at the others."""
    x = x.flatten(1, 2).transpose(1, 2).reshape(-1, x.size(1) * 4, 3).unflatten(1, (-1, 4))
    size, stride = list(x.size()), list(x.stride())
    size[1], stride[1] = size[1] * 2 - 1, stride[1] // 2
    return x.as_strided(size, stride)


test_views = table(
    row("view", lambda x: (x.view(-1, 3), x.view(x.size(0), -1, 2), x.reshape(-1)), X),
    row("view_of_nothing", lambda x: x.view(x.size(1), x.size(0), 2, 3), X, **TO_EMPTY),
    row("view_as", lambda x: x.flatten().view_as(x).reshape_as(x.mT), X),
    row("flatten", lambda x: (x.flatten(1), x.flatten(0, 1), x.ravel()), X, sizes=WITH_EMPTY),
    row("unflatten", lambda x: x.unflatten(2, (-1, 2)), X, sizes=WITH_EMPTY),
    row("squeeze", lambda x: (x.squeeze(1), x.squeeze((1, 2)), x[0].squeeze()), floats("n", 1, 4)),
    row("unsqueeze", lambda x: (x.unsqueeze(-1), x[:, None]), X),
    row("permute", lambda x: (x.permute(2, 0, -2), x.swapaxes(0, 2), x.mT, x[0].t(), x[0].T), X),
    row("movedim", lambda x: (x.movedim(0, -1), x.movedim((0, 1), (2, 0))), X),
    row("expand", lambda x: x[:, :1].expand(2, -1, x.size(1), 6), X),
    row("expand_as", lambda x, y: y[:, None].expand_as(x), X, VECTOR, sizes=WITH_EMPTY),
    row("broadcast_tensors", lambda x, y: torch.broadcast_tensors(x, y[:, None]), X, VECTOR),
    row("sum_to_size", lambda x: x.sum_to_size(x.size(1), 1), X),
)

test_joins = table(
    row("cat_promotes", lambda x, k: torch.cat([x, k, x]), VECTOR, ints("n"), sizes=WITH_EMPTY),
    row("cat_skips_an_empty_vector", lambda x: torch.cat([torch.tensor([]), x, x], -2), X),
    row("stack", lambda x: torch.stack([x, -x], -1), X),
    row(
        "hvd_stack",
        lambda x: [f([x, -x]) for f in (torch.hstack, torch.vstack, torch.dstack)],
        VECTOR,
    ),
    row("column_stack", lambda x, y: torch.column_stack([x[0], y]), X, VECTOR),
    row("atleast", lambda x: (torch.atleast_2d(x), torch.atleast_3d(x)), VECTOR),
    row("chunk_cat", lambda x: torch._chunk_cat([x, x[:, :2]], 1, 3), X),
    row("repeat", lambda x: (x.repeat(2, 1, x.size(0), 2), x.tile((2,))), X, sizes=WITH_EMPTY),
    row("repeat_interleave", lambda x: (x.repeat_interleave(2, 1), x.repeat_interleave(3)), X),
    row(
        "repeat_interleave_by_counts", lambda x, k: x.repeat_interleave(k, 1), X, ints("t", high=3)
    ),
    row("run_numbers", torch.repeat_interleave, ints("t", high=3)),
)

test_splits = table(
    row("split", lambda x: (x.split(4, 2), x.split([1, x.size(1) - 1], 1)), X),
    row("chunk", lambda x: (x.chunk(4, -1), torch.cat([x, -x]).chunk(2)), X),
    row("unbind", lambda x: x.unbind(2), X),
    row("tensor_split", lambda x: (x.tensor_split(3, 1), x.tensor_split([1, -1, 2], 1)), X),
    row("sections_from_data", lambda x: x.tensor_split(x.isnan().sum() + 3, 1), X),
    row("hvd_split", lambda x: (x.hsplit([2]), x.vsplit([1]), x.dsplit(3)), X),
)

test_rearrangements = table(
    row("flip", lambda x: (x.flip(0, 2), x.fliplr(), x.flipud()), X, sizes=WITH_EMPTY),
    row("roll", lambda x: (x.roll((1, -7), (0, 1)), x.roll(4)), X, **TO_EMPTY),
    row("rot90", lambda x: [x.rot90(k) for k in (-1, 1, 2)], MATRIX),
    row("fftshift", lambda x: (torch.fft.fftshift(x), torch.fft.ifftshift(x, 1)), MATRIX),
    row("pixel_shuffle", lambda x: F.pixel_shuffle(x, 2), floats("n", 8, "h", "w")),
    row("pixel_unshuffle", lambda x: F.pixel_unshuffle(x.repeat(1, 2, 1), 2), X),
    row("channel_shuffle", lambda x: F.channel_shuffle(x, 2), floats("n", 6, "t")),
    row("unfold", lambda x: x.unfold(1, 3, 2), X),
    row("as_strided", lambda x: x.as_strided((x.size(1), 2, 2), (3, 0, 2), 1), X),
    row("as_strided_of_a_slice", lambda x: x[..., 2:].as_strided((2, 2), (2, 1), 2), X),
    row("as_strided_of_a_permutation", overlapping_chunks, floats("n", "t", 4, 2, 3)),
    row("as_strided_scatter", lambda x: x.as_strided_scatter(x[0, :2, :2], (2, 2), (1, 6), 2), X),
)

test_diagonals = table(
    row("diagonal", lambda x: (x.diagonal(1, 2, 0), x.diagonal(-2)), X, sizes=WITH_EMPTY),
    row("diagonal_scatter", lambda x: x.diagonal_scatter(-x.diagonal(1, 2, 1), 1, 2, 1), X),
    row("diag", lambda x: (x.diag(), x.diag(-2), x.diag(1).diag(1), x[:, None].diagflat()), VECTOR),
    row("diag_embed", lambda x: x.diag_embed(1, 2, 0), X),
    row("trace", torch.trace, MATRIX),
    row(
        "fill_diagonal",
        lambda x: [x.clone().fill_diagonal_(5, w) for w in (False, True)],
        floats("h", 2),
    ),
    row("eye", lambda x: (torch.eye(x.size(0)), torch.eye(*x.shape, dtype=torch.bool)), MATRIX),
    row("triangles", lambda x: (x.tril(), x.triu(1), x.tril(x.size(0) - 2)), X),
    row(
        "triangle_indices",
        lambda x: (torch.tril_indices(*x.shape, -1), torch.triu_indices(3, 4)),
        MATRIX,
    ),
)

test_products = table(
    row(
        "meshgrid",
        lambda x, y: [torch.meshgrid(x, y, indexing=i) for i in ("ij", "xy")],
        VECTOR,
        floats("n"),
    ),
    row("cartesian_prod", torch.cartesian_prod, VECTOR, floats("n")),
    row(
        "combinations", lambda x: (torch.combinations(x, 3), torch.combinations(x, 2, True)), VECTOR
    ),
    row("kron", torch.kron, MATRIX, VECTOR),
    row("block_diag", torch.block_diag, MATRIX, VECTOR, ints("n", 2)),
    row("cross", torch.linalg.cross, floats("n", 3), floats(1, 3)),
    row("vander", lambda x, k: (torch.vander(x, 3), torch.linalg.vander(k)), VECTOR, ints("t")),
)


def test_too_few_elements_for_the_chunks_make_the_file_raise():
    with pytest.warns(symport.ExportWarning, match="The file raises"):
        proto = check(lambda x: torch.cat([*filter(torch.is_tensor, x.chunk(2))]), VECTOR)
    with pytest.raises(Exception, match="This model needs"):
        run(stock_session(proto), torch.zeros(1))


def test_heads_keep_the_names_of_their_axes():
    proto = check(lambda x: x.view(x.size(0), x.size(1), 2, -1).transpose(1, 2), X)
    assert declared_shape(proto.graph.output[0]) == ["n", 2, "t", 3]


def test_a_view_that_adds_an_axis_reads_no_size():
    assert len(op_types(check(lambda x: x.view(x.size(0), 1, x.size(1), 6), X))) == 1


def test_strides_that_leave_a_view_are_refused():
    with pytest.raises(symport.ExportError, match=r"test_shapes\.py.*reads past it"):
        symport.export(lambda x: x[:, 1:].as_strided((2, 2), (1, 1)), torch.randn(3, 3))


def test_strides_into_random_views():
    draw, exported = random.Random(0), 0
    x = torch.arange(120.0).reshape(4, 5, 6)
    for _ in range(60):
        order, start, step = draw.sample(range(3), 3), draw.randrange(2), draw.choice([1, 2])
        view = x[:, start:, ::step].permute(order)
        sizes = [draw.randint(1, 2) for _ in range(3)]
        strides = [draw.choice([*view.stride(), 0, 1, 7]) for _ in sizes]

        def model(x, layout=(order, start, step), window=(sizes, strides)):
            return x[:, layout[1] :, :: layout[2]].permute(layout[0]).as_strided(*window)

        try:
            result = symport.export(model, x, verify=False)
        except symport.ExportError as error:
            assert "reads past it" in str(error)
            continue
        exported += 1
        torch.testing.assert_close(result(x)[0], model(x))
    assert exported > 30
