"""Several branches in one model: their sides join again, unless that would be wrong."""

import io
import itertools

import onnx
import pytest
import symport
import torch
from support import Fn, check, export, floats, op_types, run, stock_session
from torch import nn
from torch.nn import functional

ROWS = floats("n", 4)


def exported(model, example):
    symport.export(model, example, file := io.BytesIO(), input_names=["in0"])
    return onnx.load_from_string(file.getvalue())


def signs(count):
    """Inputs with each pattern of signs in their one row."""
    sizes = torch.arange(1.0, count + 1) / count
    return [torch.tensor([row]) * sizes for row in itertools.product((1, -1), repeat=count)]


def agrees(proto, model, inputs):
    session = stock_session(proto)
    for x in inputs:
        torch.testing.assert_close(run(session, x)[0], model(x), rtol=1e-4, atol=1e-5)


def test_what_follows_a_branch_is_in_the_file_once():
    def model(x):
        x = x.sin() if x.sum() > 0 else x.cos()
        return x.softmax(1).log()

    proto = check(model, ROWS)
    assert op_types(proto)[-3:] == ["If", "Softmax", "Log"]
    agrees(proto, model, [torch.rand(2, 4), -torch.rand(5, 4)])


@pytest.mark.parametrize("first", [0, 0b0101100110, 0b1111111111])
def test_a_branch_in_each_step(first):
    def model(x):
        y = x
        for column in range(10):
            if x[0, column] > 0:
                y = y.sin() * 1.5 if column % 2 else y + y.abs()
        return y

    proto = exported(model, signs(10)[first])
    assert op_types(proto).count("If") == 10
    agrees(proto, model, signs(10))


def test_three_ways_in_each_step():
    def model(x):
        y = x
        for column in range(8):
            if x[0, column] > 0.5:
                y = y.tanh()
            elif x[0, column] < -0.5:
                y = y + column
            else:
                y = y * 2
        return y

    inputs = torch.randn(200, 1, 8, generator=torch.Generator().manual_seed(0))
    proto = exported(model, inputs[0])
    assert op_types(proto).count("If") == 8
    agrees(proto, model, inputs)


def test_experts_that_get_no_token_are_skipped():
    torch.manual_seed(0)
    gate, experts = nn.Linear(4, 8), nn.ModuleList(nn.Linear(4, 4) for _ in range(8))

    def route(x):
        chosen, result = gate(x).argmax(1), torch.zeros_like(x)
        for number, expert in enumerate(experts):
            rows = (chosen == number).nonzero()[:, 0]
            if rows.numel() == 0:
                continue
            result.index_add_(0, rows, expert(x[rows]))
        return result

    check(Fn(route, gate, experts), ROWS, sizes=[{"n": n} for n in (3, 1, 2, 9, 200)])


def test_a_size_that_is_mended_at_each_level():
    def model(x):
        skips = []
        for _ in range(4):
            skips.append(x)
            x = functional.max_pool2d(x, 2)
        for skip in reversed(skips):
            x = functional.interpolate(x, scale_factor=2.0)
            if x.shape != skip.shape:
                x = functional.interpolate(x, size=skip.shape[2:])
            x = x + skip
        return x

    sizes = [{"h": h, "w": w} for h, w in [(32, 48), (33, 48), (47, 31), (38, 52), (16, 25)]]
    check(model, floats(1, 2, "h", "w"), sizes=sizes)


def reads_the_old_value(x):
    y = x
    if x[0, 0] > 0:
        y = y.exp()
    if x[0, 1] > 0:
        y = y + x
    return y


def remembers_in_python(x):
    y, factor = x, 2
    if x[0, 0] > 0:
        y, factor = y.exp(), 3
    if x[0, 1] > 0:
        y = y * factor
    return y


def matters_only_together(x):
    y, is_armed = x, False
    if x[0, 0] > 0:
        y, is_armed = y.exp(), True
    if x[0, 1] > 0 and is_armed:
        y = -y
    return y


def reads_what_only_a_side_made(x):
    y, extra = x, None
    if x[0, 0] > 0:
        extra = y.sin()
        y = y * extra
    if x[0, 1] > 0:
        y = y + (1 if extra is None else extra)
    return y


def asks_twice(x):
    is_large = x[0, 0] > 0
    if is_large:
        extra = x.exp()
    y = x.cos() if x[0, 1] > 0 else x.sin()
    if is_large:
        y = y + extra
    return y


def is_harmless_alone(x):
    is_armed = bool(x[0, 0] > 0)
    return -x if x[0, 1] > 0 and is_armed else x


def needs_both(x):
    return x.exp() if x[0, 0] > 0 and x[0, 1] > 0 else x


def needs_either(x):
    return x.exp() if x[0, 0] > 0 or x[0, 1] > 0 else x


@pytest.mark.parametrize("first", range(4))
@pytest.mark.parametrize(
    "model",
    [
        reads_the_old_value,
        remembers_in_python,
        matters_only_together,
        reads_what_only_a_side_made,
        asks_twice,
        is_harmless_alone,
        needs_both,
        needs_either,
    ],
)
def test_branches_that_depend_on_each_other(model, first):
    agrees(exported(model, signs(2)[first]), model, signs(2))


def test_a_branch_behind_another_on_sizes():
    def model(x):
        return x.exp() if x.size(0) % 5 == 4 and x.size(1) % 7 == 6 else x.sin()

    check(model, floats("n", "t"), sizes=[{"n": n, "t": t} for n, t in [(2, 3), (4, 6), (9, 2)]])


@pytest.mark.parametrize("is_odd", [lambda n: n % 2 == 1, lambda n: n % 4 == 1])
def test_a_side_may_test_what_an_earlier_branch_decided(is_odd):
    def model(x):
        y = x.sin() if x.size(0) % 2 == 1 else x.cos()
        if x.sum() > 100:
            y = y + 1 if is_odd(x.size(0)) else y - 1
        return y

    proto = export(model, ROWS, sizes=[{"n": 2}])
    agrees(proto, model, [torch.full((n, 4), fill) for n in range(1, 6) for fill in (0.0, 50.0)])


def test_a_side_that_raises_only_after_a_further_test_is_kept():
    def model(x):
        if x[0, 0] > 0:
            assert x[0, 1] > 0
            return x.exp()
        return x

    agrees(exported(model, signs(2)[3]), model, [signs(2)[0], *signs(2)[2:]])


def test_a_random_number_from_before_the_branch_is_drawn_once():
    def model(x):
        draw = torch.rand(())
        return x + draw if draw > 0.5 else x + (1 - draw)

    session = stock_session(export(model, ROWS))
    assert min(run(session, torch.zeros(1, 4))[0].min() for _ in range(50)) >= 0.5


def test_too_many_branches_that_cannot_join_are_checked():
    def model(x):
        y, count = x, 0
        for column in range(9):
            if x[0, column] > 0:
                count += 1
                y = y.sin()
        return y * 2 if count == 3 else y

    with pytest.warns(symport.ExportWarning, match=r"too many branches.*torch\.where"):
        proto = exported(model, signs(9)[0])
    agrees(proto, model, signs(9)[:2])
    with pytest.raises(Exception, match="This model needs"):
        run(stock_session(proto), signs(9)[-8])


def in_each_step(count, step):
    def model(x):
        y = x
        for column in range(count):
            y = step(x, y, column)
        return y

    return model


STEPS = {
    "either": lambda x, y, i: y.sin() if y.sum() > i % 3 else y.cos(),
    "skipped": lambda x, y, i: y.sin() * 1.5 if x[0, i % 8] > i / 100 else y,
    "taken": lambda x, y, i: y.sin() * 1.5 if x[0, i % 8] < 9 + i else y,
    "sizes": lambda x, y, i: y.sin() if y.size(0) > i + 3 else y.cos(),
    "residual": lambda x, y, i: y.sin() + x if x[0, i % 8] > i / 100 else y,
}


@pytest.mark.parametrize("step", STEPS)
def test_many_short_branches_are_one_if_each(step):
    model = in_each_step(12, STEPS[step])
    proto = export(model, floats("n", 8))
    assert op_types(proto).count("If") == 12
    random = torch.Generator().manual_seed(0)
    agrees(proto, model, [torch.randn(n, 8, generator=random) * 12 for n in [*range(1, 20)] * 3])


@pytest.mark.parametrize("step", ["either", "skipped", "taken", "sizes"])
def test_more_branches_need_hardly_more_traces(step):
    def traces(count):
        seen = itertools.count()
        model = in_each_step(count, STEPS[step])
        export(lambda x: (next(seen), model(x))[1], floats("n", 8), verify=False)
        return next(seen)

    # A longer loop would be rolled.
    assert traces(64) < traces(16) + 20


def test_a_size_keeps_its_formula_after_sides_that_agree_on_it():
    def model(x):
        padding = -x.size(0) % 4
        y = torch.nn.functional.pad(x, (0, padding)).cumsum(0)
        return y[: x.size(0)].sin() if padding > 0 else y.cos()

    exported = symport.export(model, torch.ones(6), dynamic_axes={"x": {0: "n"}})
    assert exported.model_proto.graph.output[0].type.tensor_type.shape.dim[0].dim_param == "n"
    for x in (torch.ones(8), torch.ones(3)):
        torch.testing.assert_close(exported(x)[0], model(x))
