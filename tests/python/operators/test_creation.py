"""Queries, conversions, filled tensors, ranges and random numbers."""

import math

import pytest
import symport
import torch
import torch.nn.functional as F
from support import bools, check, export, floats, ints, op_types, row, run, stock_session, table

X = floats("n", "t")

test_queries = table(
    row("size", lambda x: x * x.size(1) + x.shape[0], X),
    row("numel", lambda x: x / x.numel(), X),
    row("shape_as_tensor", torch._shape_as_tensor, X),
    row("item", lambda x, k: x * x.sum().item() + k.max().item(), X, ints("n")),
    row("to", lambda x: (x.long(), x.to(torch.float64), x.bool(), x.to("cpu")), X),
    row("type_as", lambda x, k: (k.type_as(x), x.to(k)), X, ints("n")),
    row("identities", lambda x: x.clone().detach().t().contiguous().resolve_conj() + 1, X),
    row("view_dtype", lambda k: k.view(torch.int8), ints("n", high=256, dtype=torch.uint8)),
)

test_filled = table(
    row("by_size", lambda x: (torch.zeros(x.shape), torch.ones(x.size(0), 2).long()), X),
    row("like", lambda x: (torch.zeros_like(x), torch.ones_like(x, dtype=torch.bool)), X),
    row(
        "new", lambda k: (k.new_zeros(k.size(0), 2), k.new_ones(()), k.new_full((2,), 7)), ints("n")
    ),
    row("full_infers_its_type", lambda x: [torch.full(x.shape, v) for v in (True, 2, 2.5)], X),
    row("full_of_a_large_integer", lambda x: torch.full(x.shape, 2**62 + 1) - 2**62, X),
    row("full_of_a_size", lambda x: torch.full_like(x, x.size(1)), X),
    row("fill", lambda x: (x.clone().fill_(x.sum()), x.clone().zero_()), X),
    row("copy", lambda x, k: x.clone().copy_(k), X, ints("t")),
    row("scalar_tensor", lambda x: x + torch.scalar_tensor(3), X),
    # It never grows, since PyTorch leaves the new elements uninitialised.
    row("resize", lambda x: x.clone().resize_(x.size(0), 2), floats("n", 6)),
    row("one_hot", lambda k: F.one_hot(k, 10), ints("n", "t")),
    row("one_hot_counts_classes", F.one_hot, ints("t")),
)

test_ranges = table(
    row("arange", lambda x: (torch.arange(x.size(1)), torch.arange(x.size(1), 0, -2)), X),
    row("arange_of_fractions", lambda x: torch.arange(0.5, x.size(1), 0.3), X),
    row(
        "arange_truncated",
        lambda x: [torch.arange(0.9, x.size(1) / 2, dtype=d) for d in (torch.long, torch.int)],
        X,
    ),
    row("arange_to_a_value", lambda k: torch.arange(k.max(), dtype=torch.float32), ints("t")),
    row("linspace", lambda x: torch.linspace(-1, x.size(1), x.size(0)), X),
    row("linspace_of_integers", lambda x: torch.linspace(0, 9, x.size(1), dtype=torch.int64), X),
    row("logspace", lambda x: torch.logspace(0, 2, x.size(1), base=3), X),
    row("hann", lambda x: torch.hann_window(x.size(0)), X),
    row("hamming", lambda x: torch.hamming_window(x.size(1), False, 0.6, 0.4), X),
    row("blackman", lambda x: torch.blackman_window(x.size(1)), X),
    row("bartlett", lambda x: torch.bartlett_window(x.size(0), periodic=False), X),
    row("kaiser", lambda x: x * torch.kaiser_window(6, True, 5.0), floats("n", 6)),
)


def test_a_filled_tensor_is_not_stored():
    proto = check(lambda x: x + torch.full((300, 300), 2.0).tril(), floats(300, 300))
    assert all(math.prod(t.dims) < 1000 for t in proto.graph.initializer)


def test_conversions_that_change_nothing_leave_no_node():
    proto = check(lambda m: ~m.clone().to(torch.bool).contiguous().detach(), bools("n"))
    assert op_types(proto) == ["Not"]


def test_viewing_a_float_as_an_integer_is_refused():
    with pytest.raises(symport.ExportError, match="bits of float32"):
        export(lambda x: x.view(torch.int32), X, custom_ops="forbid")


def draws(fn, count=20000):
    session = stock_session(export(fn, floats("n")))
    return run(session, torch.zeros(count))[0]


DISTRIBUTIONS = {
    "rand": lambda x: torch.rand(x.size(0)),
    "randn_like": torch.randn_like,
    "uniform": lambda x: x.clone().uniform_(-3, 1),
    "normal": lambda x: torch.normal(x + 2, 0.5),
    "normal_in_place": lambda x: x.clone().normal_(-1, 2),
    "randint": lambda x: torch.randint(-2, 3, x.shape),
    "random": lambda x: x.clone().random_(1, 6),
    "bernoulli": lambda x: torch.bernoulli((x - 1).sigmoid()),
    "exponential": lambda x: x.clone().exponential_(2),
    "log_normal": lambda x: x.clone().log_normal_(0, 0.5),
    "cauchy": lambda x: x.clone().cauchy_(1, 0.5),
    "geometric": lambda x: x.clone().geometric_(0.4),
    "multinomial": lambda x: torch.tensor([1.0, 0, 2, 5]).multinomial(x.size(0), True),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_random_numbers_follow_the_distribution(name):
    torch.manual_seed(0)
    got = draws(DISTRIBUTIONS[name])
    wanted = DISTRIBUTIONS[name](torch.zeros(len(got)))
    assert got.dtype == wanted.dtype
    for level in wanted.sort().values[::1000]:
        share = (got <= level).float().mean().item()
        assert share == pytest.approx((wanted <= level).float().mean().item(), abs=0.03)


@pytest.mark.parametrize(
    "shuffle",
    [lambda x: torch.randperm(x.size(0)), lambda x: (x + 1).multinomial(x.size(0))],
    ids=["randperm", "multinomial"],
)
def test_a_draw_without_replacement_is_a_permutation(shuffle):
    order = draws(shuffle, 50)
    assert order.tolist() != list(range(50)) == sorted(order.tolist())


def test_a_draw_for_no_rows_is_empty():
    session = stock_session(export(lambda x: x.exp().multinomial(2), floats("n", 4)))
    assert run(session, torch.zeros(0, 4))[0].shape == (0, 2)
