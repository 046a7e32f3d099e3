"""Branches and loops, in Python and explicit."""

import math
import operator
import warnings
from fractions import Fraction

import opt_einsum
import pytest
import symport
import torch
from support import SIZES, check, export, floats, op_types, run, stock_session
from torch._higher_order_ops import associative_scan, scan
from torch._higher_order_ops.map import map as map_rows
from torch.nn import functional

ROWS = floats("n", 4)
TOKENS = floats("n", "t", 4)
HALVED = [{"n": 2, "h": h} for h in (8, 2, 4, 9, 24)]


def metadata(proto):
    return {entry.key: entry.value for entry in proto.metadata_props}


def agrees(proto, model, *inputs):
    for x in inputs:
        torch.testing.assert_close(run(stock_session(proto), x)[0], model(x))


def test_a_branch_on_a_size_becomes_an_if():
    def even(x):
        if x.size(1) % 2:
            x = functional.pad(x, (0, 0, 0, 1))
        return x.unflatten(1, (-1, 2)).amax(2)

    assert "If" in op_types(check(even, TOKENS))


@pytest.mark.parametrize("threshold", [1, 6, 40, 512, 5000])
@pytest.mark.parametrize("length", [lambda x: x.size(0), lambda x: len(x)], ids=["size", "len"])
def test_a_far_threshold_is_found(threshold, length):
    def model(x):
        return x.sin() if length(x) > threshold else x.cos()

    proto = export(model, ROWS)
    agrees(proto, model, *(torch.randn(n, 4) for n in (1, threshold, threshold + 1, 9000)))


@pytest.mark.parametrize(
    "read", [lambda v: v, lambda v: v.item(), lambda v: float(v)], ids=["bool", "item", "float"]
)
def test_a_branch_on_data_becomes_an_if(read):
    def model(x):
        return x / x.norm() if read(x.norm()) > 20 else x * 2

    proto = export(model, ROWS)
    agrees(proto, model, torch.randn(3, 4), torch.randn(5, 4) * 50)


def test_a_threshold_on_a_number_that_cannot_be_followed_is_checked():
    def model(x, length=len):
        return x.sin() if length(x) > 5000 else x.cos()

    with pytest.warns(symport.ExportWarning, match="The file raises"):
        proto = export(model, ROWS)
    agrees(proto, model, torch.randn(1000, 4))
    with pytest.raises(Exception, match="This model needs 1 <= n <= 1024"):
        run(stock_session(proto), torch.randn(5001, 4))


def test_comparing_two_shapes_is_a_branch_and_no_loop():
    def model(x):
        y = functional.interpolate(functional.max_pool2d(x, 2), scale_factor=2.0)
        if y.shape != x.shape:
            y = functional.interpolate(y, size=x.shape[2:])
        return x + y

    check(model, floats("n", 3, "h", "w"), sizes=[*SIZES, {"n": 1, "h": 4, "w": 9}])


def test_nested_branches():
    def model(x):
        if x.sum() > 0:
            x = x.exp() if x.size(0) > 3 else x.sin()
        elif (x > 2).any():
            x = -x
        return x + 1

    proto = export(model, ROWS)
    spike = torch.tensor([[3.0, -9, 0, 0]])
    agrees(proto, model, torch.rand(2, 4), torch.rand(5, 4), -torch.rand(4, 4), spike)


def test_sides_that_agree_leave_no_trace():
    def model(x):
        return x[:, :6] if x.size(1) > 100 else x[:, :6]  # noqa: RUF034

    proto = check(model, TOKENS)
    assert "If" not in op_types(proto) and "symport.preconditions" not in metadata(proto)


def test_a_side_that_only_raises_is_a_precondition():
    def model(x):
        if x.size(1) < 3:
            raise ValueError("too short")
        assert not x.isnan().any()
        return x.relu()

    proto = check(model, TOKENS)
    assert "t >= 3" in metadata(proto)["symport.preconditions"]
    for x in torch.ones(1, 2, 4), torch.full((1, 3, 4), torch.nan):
        with pytest.raises(Exception, match="This model needs"):
            run(stock_session(proto), x)
    unchecked = check(model, TOKENS, check_assertions=False)
    assert op_types(unchecked) == ["Relu"]
    assert "t >= 3" in metadata(unchecked)["symport.preconditions"]


def over_rows(x):
    return torch.stack([row.softmax(0) for row in x])


def over_a_range(x):
    return sum(x[i] * i for i in range(x.size(0)))


def over_len(x):
    return sum(x[i] * i for i in range(len(x)))


def over_pieces(x):
    return torch.cat([piece - piece.mean() for piece in x.split(2)])


def while_long(x):
    while x.size(0) > 1: x = x[::2] * 2  # noqa: E701  # fmt: skip
    return x


@pytest.mark.parametrize("model", [over_rows, over_a_range, over_len, over_pieces, while_long])
def test_a_loop_over_a_dynamic_axis_follows_it(model):
    check(model, ROWS, sizes=[{"n": n} for n in (3, 1, 2, 11)])


def test_a_loop_that_the_data_ends_follows_it():
    def model(x):
        while x.abs().max() > 0.1:
            x = x / 2
        return x

    session = stock_session(export(model, ROWS))
    for scale in (0.01, 1, 1000):
        x = torch.randn(3, ROWS.axes[1]) * scale
        torch.testing.assert_close(run(session, x)[0], model(x))


def test_a_loop_over_a_static_axis_is_unrolled():
    check(lambda x: sum(column * i for i, column in enumerate(x.T)), ROWS)


def test_cond():
    def model(x):
        return torch.cond(x.sum() > 0, lambda t: t.sin(), lambda t: t * 3, (x,))

    proto = export(model, ROWS)
    assert "If" in op_types(proto)
    x = torch.rand(5, 4)
    assert run(stock_session(proto), -x)[0].equal(x * -3)
    torch.testing.assert_close(run(stock_session(proto), x)[0], x.sin())


def test_while_loop():
    def model(x):
        def step(i, total):
            return i + 1, total.tanh() + x.index_select(0, i[None])[0]

        return torch.while_loop(lambda i, _: i < x.size(0), step, (torch.tensor(0), x[0] * 0))[1]

    proto = export(model, ROWS)
    assert "Loop" in op_types(proto)
    for sizes in SIZES:
        x, wanted = ROWS.tensor(sizes), torch.zeros(4)
        for row in x:
            wanted = wanted.tanh() + row
        torch.testing.assert_close(run(stock_session(proto), x)[0], wanted)


def test_squeeze_of_a_dynamic_axis_is_never_wrong():
    def model(x):
        return x.squeeze().sum(-1)

    with pytest.warns(symport.ExportWarning, match="n != 1"):
        session = stock_session(export(model, ROWS))
    with pytest.raises(Exception, match="n != 1"):
        run(session, torch.randn(1, 4))


@pytest.mark.parametrize(
    ("test", "side"),
    [(lambda n: n == 224, 224), (lambda n: n // 16 == 14, 230), (lambda n: n * n == 1369, 37)],
    ids=["equal", "quotient", "square"],
)
def test_a_branch_that_one_far_size_takes_is_found(test, side):
    def model(x):
        return x.sin() if test(x.size(2)) and test(x.size(3)) else x.cos()

    proto = export(model, floats("n", 1, "h", "w"))
    agrees(proto, model, *(torch.randn(1, 1, h, w) for h in (side, 9) for w in (side, 9)))


def test_an_image_is_shrunk_only_where_it_is_large():
    def model(x):
        longest = max(x.shape[2:])
        if longest > 512:
            x = functional.interpolate(x, scale_factor=512 / longest, mode="nearest")
        return x.mean(3)

    proto = export(model, floats("n", 1, "h", "w"))
    agrees(proto, model, *(torch.randn(1, 1, *s) for s in ((9, 7), (1024, 40), (30, 2048))))


def test_a_cap_that_the_example_is_too_small_for_becomes_an_if():
    def model(x):
        scores = x[x[:, 0] > 1, 1]
        if len(scores) > 300:
            scores = scores.topk(300).values
        return scores.sum()

    x = torch.tensor([[2.0, 1], [0, 3], [0, 1], [0, 2], [0, 5], [0, 7], [0, 1], [0, 1]])
    report = symport.export(model, x, dynamic_axes={"x": [0]})
    assert not report.checks
    for x in (torch.randn(9, 2), torch.rand(2000, 2) + 1):
        torch.testing.assert_close(report(x)[0], model(x))


def test_a_loop_that_the_example_takes_once_follows_the_axis():
    def model(x):
        return torch.cat([x[i : i + 128].softmax(0) for i in range(0, len(x), 128)])

    check(model, ROWS, sizes=[{"n": n} for n in (3, 128, 129, 300)])


def test_tests_that_only_word_an_error_leave_a_precondition():
    def model(x):
        return torch.distributions.Normal(x, x.exp(), validate_args=True).log_prob(x * 2)

    proto = check(model, ROWS, custom_ops="forbid")
    assert "symport.checks" not in metadata(proto)
    assert "symport.preconditions" in metadata(proto)


def test_what_one_side_asserts_is_not_asked_of_all_inputs():
    def model(x):
        if x.sum() > 1000:
            assert x.size(0) > 1
            return x.sin()
        return x.cos()

    (line,) = metadata(export(model, ROWS))["symport.preconditions"].splitlines()
    assert line.startswith("n > 1, on the other side of the branch at test_control_flow.py:")


@pytest.mark.parametrize("example", [torch.eye(3), -torch.eye(3)])
def test_a_handler_around_an_operator_that_may_raise_is_refused(example):
    def model(x):
        try:
            return torch.linalg.cholesky(x)
        except RuntimeError:
            return x * 0

    with pytest.raises(symport.ExportError, match="a file has no `except`"):
        symport.export(model, example)


def test_a_side_that_refuses_a_tracer_takes_its_eager_route():
    def model(x):
        if x.sum() > 100:
            if torch.jit.is_tracing():
                raise NotImplementedError("this cannot be traced")
            return x.sin()
        return x.cos()

    agrees(export(model, ROWS), model, torch.ones(2, 4), torch.ones(30, 4))


@pytest.mark.parametrize("name", ["scan", "map", "associative_scan"])
def test_other_higher_order_operators_are_unrolled(name):
    calls = {
        "scan": lambda x: scan(lambda total, row: (total + row, total * row), x[0] * 0, x)[1],
        "map": lambda x: map_rows(lambda row: row.softmax(0), x),
        "associative_scan": lambda x: associative_scan(torch.mul, x, 0, combine_mode="generic"),
    }
    check(calls[name], floats(5, "t"), sizes=SIZES[:2], custom_ops="forbid")


def test_a_crop_after_padding_is_no_precondition():
    def model(x):
        for _ in range(3):
            missing = -x.size(1) % 4
            y = functional.pad(x, (0, missing)).unflatten(1, (-1, 4)).softmax(2).flatten(1)
            x = x + (y[:, :-missing] if missing > 0 else y)
        return x

    with warnings.catch_warnings(action="ignore", category=symport.ExportWarning):
        proto = export(model, floats("n", "t"))
    assert "symport.preconditions" not in metadata(proto)
    agrees(proto, model, *(torch.randn(2, t) for t in (3, 4, 9, 32)))


def doubling(x):
    n = 1
    while n < x.size(1):
        n *= 2
    return functional.pad(x, (0, n - x.size(1)))


def by_blocks(x):
    total = x[:, :0].sum(1)
    for start in range(0, x.size(1), 16):
        total = total * 0.5 + x[:, start : start + 16].sum(1)
    return total


@pytest.mark.parametrize("model", [doubling, by_blocks])
def test_a_loop_with_ever_more_sides_follows_the_axis(model):
    check(model, floats("n", "t"), sizes=[{"n": 2, "t": t} for t in (5, 1, 16, 17, 100)])


def test_a_test_that_only_some_layers_come_to_is_no_loop():
    class Layer(torch.nn.Module):
        def forward(self, x):
            if x.size(1) != 2 and x.size(1) % 3 > 0:
                x = x.sin()
            return x[:, ::2]

    check(torch.nn.Sequential(Layer(), Layer(), Layer()), floats("n", "h"), sizes=HALVED)


@pytest.mark.parametrize("last", [1, 4, 5, 9])
@pytest.mark.parametrize("is_stale", [operator.ne, operator.gt])
def test_a_table_that_is_kept_for_the_last_length_is_made_for_any(is_stale, last):
    class Rotary(torch.nn.Module):
        length = 0

        def forward(self, x):
            if is_stale(x.size(1), self.length):
                self.length = x.size(1)
                self.table = torch.arange(self.length).cos()
            return x * self.table[: x.size(1)]

    model = Rotary()
    model(torch.ones(1, last))
    assert "symport.checks" not in metadata(check(model, floats("n", "t")))


SIZE_TESTS = {
    "text": lambda x: x * {"64": 2.0}.get(str(x.size(1)), 1.0),
    "formatted": lambda x: x * {"n64": 2.0}.get(f"n{x.size(1)}", 1.0),
    "literal": lambda x: x * {37: 2.0}.get(len(x), 1.0),
    "pair": lambda x: x * {(37, 0): 2.0}.get((x.size(0), 0), 1.0),
    "index": lambda x: x * [3, 37, 7, 2].index(x.size(0)),
    "range": lambda x: x * (2 if x.size(1) in range(60, 200) else 1),
    "set": lambda x: x * (2 if len(set(x.shape)) == 1 else 1),
    "nbytes": lambda x: x * (2 if x.nbytes > 4096 else 1),
    "isclose": lambda x: x * (2 if math.isclose(x.size(1) / x.size(0), 64 / 37) else 1),
}


@pytest.mark.parametrize("model", SIZE_TESTS.values(), ids=SIZE_TESTS)
def test_a_size_that_is_tested_in_another_form(model):
    inputs = [torch.randn(size) for size in ((37, 64), (7, 7), (2, 1000), (2, 9))]
    agrees(export(model, floats("n", "t")), model, *inputs)


def test_the_order_that_opt_einsum_chooses_is_no_guard():
    weight = torch.randn(4, 4)

    def model(x):
        by_torch = torch.einsum("bti,ij,bsj->bts", x, weight, x)
        planned = opt_einsum.contract_expression("bti,ij->btj", x.shape, weight.shape)
        return by_torch, opt_einsum.contract("bti,ij,bsj->ts", x, weight, x), planned(x, weight)

    proto = check(model, TOKENS)
    assert "If" not in op_types(proto) and "symport.checks" not in metadata(proto)


def test_a_size_in_a_fraction_is_refused():
    with pytest.raises(symport.ExportError, match="axis 't' goes to code"):
        export(lambda x: x * math.ceil(Fraction(x.shape[1], 4096)), floats("n", "t"))


def test_a_number_that_only_the_other_side_of_a_branch_keeps_is_state():
    class Limiter(torch.nn.Module):
        peak = 1e3

        def forward(self, x):
            if x.max() > self.peak:
                self.peak = x.max().item()
            return x / self.peak

    with pytest.raises(symport.ExportError, match="forward assigns 'peak'"):
        export(Limiter(), ROWS)
