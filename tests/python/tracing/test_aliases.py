"""Every reader of a storage sees a write to it."""

import copy
import io

import onnx
import pytest
import symport
import torch
from custom_support import check_custom, expects_custom_nodes, function
from support import Fn, check, export, floats, ints, run, stock_session
from torch import nn

ROWS = floats("n", 4)
TOKENS = floats("n", "t", 4)


def through_a_view(x):
    y = x * 2
    y.view(-1, 2)[:, 1].relu_()
    return y


def seen_by_an_earlier_view(x):
    y = x + 1
    corner = y.transpose(0, 1)[1:]
    y[:, :, 2] *= 3
    return corner


def through_split_pieces(x):
    y = x.clone()
    left, right = y.split([1, 3], -1)
    left.zero_()
    right += left + 1
    return y


def through_unbind(x):
    y = x.clone()
    for i, column in enumerate(y.unbind(-1)):
        column.mul_(i)
    return y


def through_data(x):
    y = x.sin()
    y.data.add_(1)
    y.data[0] = 5
    return y


def through_data_beside_a_slice_that_is_whole_in_the_example(x):
    y = x.sin()
    data, part = y.data, y[:, :6]
    data += 1
    return y, part


def through_contiguous_of_what_already_is(x):
    y = x.sin()
    earlier = y.view(-1)
    y.contiguous().clamp_(min=0)
    return earlier


def through_a_transpose(x):
    y = x.sin()
    y.transpose(0, 2)[1].neg_()
    return y


def through_out(x):
    y = torch.empty_like(x)
    torch.add(x, 1, out=y)
    torch.sin(x[..., 0], out=y[..., 1])
    return y


def through_dropout_in_eval(x):
    y = x + 1
    nn.functional.dropout(y, 0.5, training=False).neg_()
    return y


def not_through_a_copying_reshape(x):
    y = x + 1
    y[..., :3].reshape(-1).zero_()
    return y


def to_the_input(x):
    x[:, 1:-1] = 0
    return x.cumsum(1)


def to_a_constant(x):
    scale = torch.tensor([1.0, 2.0, 3.0, 4.0])
    before = x * scale
    scale[1] = x.sum()
    return before, x * scale


def with_another_type(x):
    y = torch.zeros_like(x, dtype=torch.int32)
    y[..., 1:] = x[..., 1:] * 10
    return y


def to_a_diagonal(x):
    y = x @ x.mT
    y.diagonal(dim1=1, dim2=2).fill_(-1)
    return y


def by_swapping(x):
    y = x.clone()
    y[..., 0], y[..., 1] = y[..., 1], y[..., 0]
    return y


def after_a_view_in_place(x):
    y = x + 1
    y.unsqueeze_(0).transpose_(1, 3)
    y[:, 0] = 0
    return y


@pytest.mark.parametrize(
    "write",
    [
        through_a_view,
        seen_by_an_earlier_view,
        through_split_pieces,
        through_unbind,
        through_data,
        through_data_beside_a_slice_that_is_whole_in_the_example,
        through_contiguous_of_what_already_is,
        through_a_transpose,
        through_out,
        through_dropout_in_eval,
        not_through_a_copying_reshape,
        to_the_input,
        to_a_constant,
        with_another_type,
        to_a_diagonal,
        by_swapping,
        after_a_view_in_place,
    ],
)
def test_write(write):
    check(write, TOKENS)


def test_a_write_to_what_is_a_view_at_some_sizes_only_is_refused():
    def model(x):
        y = x + 1
        y[:, :2].contiguous().zero_()
        return y

    line = model.__code__.co_firstlineno + 2
    with pytest.raises(symport.ExportError, match=rf"aliases\.py:{line}: .*view or a copy.* n=1"):
        export(model, ROWS)


def test_indexed_writes():
    def write(x, rows):
        y = x.clone()
        y[:, 1:].index_put_((rows,), x[rows, :3], accumulate=True)
        y[y > 1] = 1
        return y

    check(write, ROWS, ints("t", high="n"))


def test_writes_to_a_list_of_tensors():
    def write(x):
        y = x.clone()
        halves = [y[:, :2], y[:, 2:]]
        torch._foreach_mul_(halves, [2.0, 3.0])
        torch._foreach_add_(halves, torch._foreach_exp([x[:, 2:], x[:, :2]]), alpha=0.5)
        return y

    check(write, ROWS)


def test_assigning_data_changes_every_name_of_the_tensor_but_no_view():
    def write(x):
        y = x + 1
        same, view = y, y[:, 1:]
        y.data = x.sin()
        y.mul_(2)
        return same, view

    check(write, ROWS)


def test_a_deep_copy_is_not_reached_by_a_later_write():
    def write(x):
        parts = {"first": x + 1}
        parts["again"] = parts["first"]
        kept = copy.deepcopy(parts)
        parts["first"].zero_()
        kept["again"].mul_(2)
        return kept["first"], parts["first"]

    check(write, ROWS)


def limit_norms(weight):
    weight.data = torch.renorm(weight.data, p=2, dim=0, maxnorm=0.25)


class Constrained(nn.Linear):
    def __init__(self, constrain):
        super().__init__(4, 3)
        self.constrain = constrain

    def forward(self, x):
        self.constrain(self.weight)
        return super().forward(x)


@pytest.mark.parametrize("verify", [True, False])
@pytest.mark.parametrize("constrain", [limit_norms, lambda weight: weight.data.clamp_(-0.1, 0.1)])
def test_a_weight_that_forward_constrains_is_no_state(constrain, verify):
    model = Constrained(constrain)
    before = model.weight.detach().clone()
    export(model, ROWS, verify=verify)
    assert model.weight.equal(before)
    assert len(check(model, ROWS, verify=verify).graph.node) == 1


def decay_by_assignment(weight):
    weight.data = weight.data * 0.999


@pytest.mark.parametrize("decay", [decay_by_assignment, lambda weight: weight.data.mul_(0.999)])
def test_a_weight_that_decays_is_state(decay):
    model = Constrained(decay)
    before = model.weight.detach().clone()
    with pytest.raises(symport.ExportError, match="forward changes 'weight'"):
        export(model, ROWS)
    assert export(model, ROWS, state="io").graph.output[1].name == "weight.next"
    assert model.weight.equal(before)


class Scratch(nn.Module):
    def __init__(self):
        super().__init__()
        self.centre, self.calls = nn.Buffer(torch.zeros(4)), nn.Buffer(torch.tensor(0))

    def forward(self, x):
        self.calls += 1
        self.centre.copy_(x.mean(0))
        return x - self.centre


def test_a_buffer_that_is_written_before_it_is_read_is_no_state():
    model = Scratch()
    proto = export(model, ROWS)
    assert len(proto.graph.input) == 1
    assert model.calls == 0 and not model.centre.any()
    check(model, ROWS)


class Smooth(nn.Module):
    def __init__(self):
        super().__init__()
        self.level = nn.Buffer(torch.ones(4))

    def forward(self, x):
        self.level.mul_(0.5).add_(x.mean(0))
        return x - self.level


class SmoothByAssignment(Smooth):
    def forward(self, x):
        self.level = self.level * 0.5 + x.mean(0)
        return x - self.level


@pytest.mark.parametrize("kind", [Smooth, SmoothByAssignment])
def test_state_is_refused_by_name(kind):
    with pytest.raises(symport.ExportError, match=r"'parts\.0\.level'.*state=\"io\""):
        export(Fn(lambda x: model(x), model := kind()), ROWS)
    assert model.level.equal(torch.ones(4))


@pytest.mark.parametrize("kind", [Smooth, SmoothByAssignment])
def test_state_as_inputs_and_outputs(kind):
    model = kind()
    proto = export(model, ROWS, state="io")
    assert [value.name for value in proto.graph.input] == ["in0", "level"]
    assert [value.name for value in proto.graph.output] == ["output", "level.next"]
    session, level = stock_session(proto), torch.ones(4).numpy()
    for rows in (2, 5, 1):
        x = torch.randn(rows, 4)
        got, level = session.run(None, {"in0": x.numpy(), "level": level})
        torch.testing.assert_close(torch.from_numpy(got), model(x))


class Counter(nn.Module):
    steps = 0

    def forward(self, x):
        self.steps += 1
        return x * self.steps


def test_state_in_a_module_that_a_function_closes_over_is_refused():
    model = Counter()
    with pytest.raises(symport.ExportError, match=r"assigns 'model\.steps'"):
        symport.export(lambda x: model(x), torch.ones(2))
    assert model.steps == 0


def test_state_in_a_python_attribute_is_refused():
    model = Counter()
    with pytest.raises(symport.ExportError, match="'steps'"):
        export(model, ROWS)
    assert model.steps == 0


def test_a_cache_that_forward_fills_is_no_state():
    class Positions(nn.Module):
        table = None

        def forward(self, x):
            if self.table is None or self.table.size(0) < x.size(1):
                self.table = torch.arange(x.size(1))[:, None].sin()
            return x + self.table[: x.size(1)]

    check(Positions(), TOKENS)


def test_the_example_is_left_as_it_was():
    x = torch.ones(2, 4)
    symport.export(lambda x: x.mul_(2), x, io.BytesIO())
    assert x.equal(torch.ones(2, 4))


def test_one_tensor_given_twice_is_two_inputs():
    x = torch.randn(2, 4)
    symport.export(lambda a, b: a - 2 * b, (x, x), file := io.BytesIO(), input_names=["in0", "in1"])
    session = stock_session(onnx.load_from_string(file.getvalue()))
    assert run(session, x, torch.zeros(2, 4))[0].equal(x)


def copies_a_storage(x):
    y = torch.empty_like(x)
    y.untyped_storage().copy_((x * 2).untyped_storage())
    return y + x


def writes_through_a_storage(x):
    y = x.clone()
    torch.empty(0).set_(y.untyped_storage()).mul_(2)
    return y + x


@expects_custom_nodes
@pytest.mark.parametrize("verify", [True, False])
@pytest.mark.parametrize("model", [copies_a_storage, writes_through_a_storage])
def test_a_write_through_a_storage_is_refused_or_kept_whole(model, verify):
    with pytest.raises(symport.ExportError, match=r"test_aliases\.py:\d+.*symport\.opaque"):
        export(model, floats("n", 4), verify=verify)
    check_custom(function(model).apply, floats("n", 4), verify=verify)


@pytest.mark.parametrize("verify", [True, False])
def test_a_tensor_that_is_set_to_another_shares_its_writes(verify):
    def model(x):
        y = x.clone()
        torch.empty(0).set_(y).mul_(2)
        return y + x

    check(model, floats("n", 4), verify=verify)


def test_an_embedding_with_max_norm_is_no_state_unless_its_table_has_other_readers():
    table, ids = nn.Embedding(9, 4, max_norm=0.5), ints("n", "t", high=9)
    check(table, ids, custom_ops="forbid")
    table = nn.Embedding(9, 4, max_norm=0.5)
    with pytest.raises(symport.ExportError, match="forward changes"):
        export(Fn(lambda i: table(i) @ table.weight.t(), table), ids)
