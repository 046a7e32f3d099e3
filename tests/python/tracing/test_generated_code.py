"""Libraries that write code for the sizes at hand."""

import io
import itertools

import onnx
import pytest
import symport
import torch
from support import floats, ints, row, run, stock_session, table
from torch.export import Dim

SIZES = ({"n": 2, "t": 5}, {"n": 3, "t": 9}, {"n": 1, "t": 4}, {"n": 2, "t": 1})


def with_rank(x, rank):
    """It drops the axes of size 1, and puts them back."""
    shape = tuple(int(n) for n in x.shape)
    sizes = tuple(map(int, " ".join(map(str, shape)).split()))
    kept, target = tuple(n for n in sizes if n != 1), sizes + (1,) * (rank - len(sizes))
    code = "x" if shape == kept else f"x.reshape({kept})"
    return eval(code if kept == target else f"{code}.reshape({target})")


@pytest.mark.parametrize("example", [(2, 5), (1, 4), (3, 1)])
def test_reshapes_that_differ_at_size_one(example):
    def masked(x, mask):
        return torch.where(with_rank(mask, 3), with_rank(x, 3), 0.0)

    def inputs(n, t):
        return torch.randn(n, t, 4), torch.rand(n, t) < 0.5

    axes = {0: Dim("n", max=9), 1: Dim("t", max=9)}
    options = {"input_names": ["in0", "in1"], "dynamic_shapes": (axes, axes)}
    symport.export(masked, inputs(*example), file := io.BytesIO(), **options)
    session = stock_session(onnx.load_from_string(file.getvalue()))
    for sizes in itertools.product((1, 2, 9), repeat=2):
        args = inputs(*sizes)
        torch.testing.assert_close(run(session, *args), [masked(*args)])


def einx_row(name, operation, description, *inputs, **options):
    def model(*tensors):
        traced = {k: x(*tensors) if callable(x) else x for k, x in options.items()}
        return getattr(pytest.importorskip("einx"), operation)(description, *tensors, **traced)

    return row(name, model, *inputs, opsets=(20,), sizes=(SIZES[2], *SIZES, {"n": 1, "t": 1100}))


@pytest.fixture
def einx():
    return pytest.importorskip("einx")


TOKENS = floats("n", "t", 6)
test_einx = pytest.mark.usefixtures("einx")(
    table(
        einx_row("broadcast", "less", "t, n -> n t", floats("t"), floats("n")),
        einx_row("heads", "dot", "n i (h d), n j (h d) -> n h i j", TOKENS, TOKENS, h=3),
        einx_row("lookup", "get_at", "n [c] d, n t -> n t d", floats("n", 10, 3), ints("n", "t")),
        einx_row("ellipsis", "mean", "... (g [k])", TOKENS, k=2),
        einx_row("split", "id", "n t (a + b) -> n t a, t n b", TOKENS, b=2),
        einx_row("join", "id", "n a d, n b d -> (n (a + b)) d", TOKENS, TOKENS),
        einx_row("coordinates", "argmax", "n [t d]", TOKENS),
        einx_row(
            "by_coordinates",
            "get_at",
            "n [h w], n t [i] -> n t",
            floats("n", 10, 10),
            ints("n", "t", 2),
        ),
        einx_row("prime_option", "roll", "n [t] d", TOKENS, shift=13),
        einx_row("traced_option", "id", "n t d -> (n r) t d", TOKENS, r=lambda x: x.size(0) + 1),
    )
)
