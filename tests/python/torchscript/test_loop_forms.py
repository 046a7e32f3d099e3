"""What the optimizer makes of Loop nodes: the same answers as eager, and the form of the graph."""

import onnx
import pytest
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from support import Fn, check, export, floats, ints, op_types, run, stock_session
from torch import Tensor, nn

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

# The first is the example. `t` counts the steps, and `w` those of an inner loop.
TRIPS = tuple(
    {"n": n, "t": t, "w": w}
    for n, t, w in [(3, 6, 5), (2, 0, 3), (2, 1, 0), (1, 2, 1), (2, 8, 8), (4, 41, 10)]
)
OPSETS = (13, 17, 20, 23)
X = floats("n", "t", 4)


def bodies(node):
    return [each.g for each in node.attribute if each.type == onnx.AttributeProto.GRAPH]


def nodes(graph):
    for node in graph.node:
        yield node
        for body in bodies(node):
            yield from nodes(body)


def loops(proto):
    return [node for node in nodes(proto.graph) if node.op_type == "Loop"]


def ops_in(loop):
    return [node.op_type for node in nodes(bodies(loop)[0])]


def carried(loop):
    """The shapes of the carried tensors that are floating-point."""
    types = [value.type.tensor_type for value in bodies(loop)[0].input[2:]]
    return [
        [axis.dim_param or axis.dim_value for axis in each.shape.dim]
        for each in types
        if each.elem_type == onnx.TensorProto.FLOAT
    ]


def checked(function, *inputs, sizes=TRIPS, **options):
    return check(torch.jit.script(function), *inputs, sizes=sizes, **options)


# Writes to a buffer.


def column(x):
    out, h = torch.ones_like(x), x.sum(1)
    for t in range(x.size(1)):
        h = torch.tanh(h + x[:, t])
        out[:, t] = h
    return out


def row(x):
    out = x.new_ones(x.size(1) + 2, x.size(0), 4)
    for t in range(x.size(1)):
        out[t + 1] = x[:, t] * t
    return out


def backwards(x):
    out = torch.ones_like(x)
    for t in range(x.size(1) - 1, -1, -1):
        out[:, t] = x[:, t] * t
    return out


def from_the_end(x):
    out = torch.ones_like(x)
    for t in range(x.size(1)):
        out[:, -1 - t] += x[:, t]
    return out


def chunks(x):
    out = torch.ones_like(x)
    for s in range(0, x.size(1), 4):
        out[:, s : s + 4] = x[:, s : s + 4].softmax(1)
    return out


def clipped_chunks(x):
    out = torch.ones_like(x)
    for s in range(0, x.size(1), 4):
        end = min(s + 3, x.size(1))
        out[:, s:end] = x[:, s:end].softmax(1)
    return out


def scaled_chunks(x):
    out = x + 1
    for s in range(0, x.size(1), 4):
        out[:, s : s + 4] *= x[:, s : s + 4].softmax(1)
    return out


def triangle(x):
    out = x.new_ones(x.size(1), x.size(1))
    for i in range(x.size(1)):
        out[i, : i + 1] = x[0, : i + 1, 0] * i
    return out


def adds(x):
    out = x.transpose(0, 1) * 2
    for t in range(x.size(1)):
        out[t] += x[:, t].sin()
    return out


def adds_twice(x):
    out = x * 2
    for t in range(x.size(1)):
        out[:, t // 2] += x[:, t].sin()
    return out


def overlaps_and_adds(x):
    out = x * 2
    for s in range(0, x.size(1), 2):
        out[:, s : s + 5] += x[:, s : s + 5].softmax(1)
    return out


def overwrites(x):
    out = torch.ones_like(x)
    for t in range(x.size(1)):
        out[:, t // 3] = x[:, t]
    return out


def meets_from_both_ends(x):
    out = torch.ones_like(x)
    for t in range(x.size(1)):
        out[:, t] = x[:, t]
        out[:, -1 - t] = x[:, t] * 2
    return out


def crosses_zero(x):
    out = x.new_ones(x.size(1) // 2 + 2, 4)
    for t in range(x.size(1) // 2 + 4):
        out[t - 2] = x.sum(1)[0] + t
    return out


def overlaps(x):
    out = torch.ones_like(x)
    for s in range(0, x.size(1), 2):
        out[:, s : s + 3] = x[:, s : s + 3] * s
    return out


def sometimes(x):
    out = torch.ones_like(x)
    for t in range(x.size(1)):
        if x[0, t, 0] > 0:
            out[:, t] = x[:, t]
    return out


def either_way(x):
    out = x * 3
    for t in range(x.size(1)):
        if x[0, t, 0] > 0:
            out[:, t] = x[:, t]
        elif x[0, t, 1] > 0:
            out[:, t] *= 2
    return out


def past_the_end(x):
    out = x * 3
    for t in range(x.size(1) + 3):
        if t < x.size(1):
            out[:, t] *= x[:, t]
    return out


def compacts(x):
    out, kept = torch.ones_like(x), 0
    for t in range(x.size(1)):
        if x[0, t, 0] > 0:
            out[:, kept] = x[:, t]
            kept += 1
    return out


def stops(x):
    out = torch.ones_like(x)
    for t in range(x.size(1)):
        if x[0, t, 0] > 1:
            break
        out[:, t] = x[:, t] * 2
    return out


def counts_itself(x):
    out, s = torch.ones_like(x), 0
    while s < x.size(1):
        out[:, s : s + 4] = x[:, s : s + 4] * 2
        s += 4
    return out


def by_fields(x):
    out = torch.ones_like(x)
    for t in range(x.size(1)):
        out[:, t, 0] = x[:, t, 1]
        out[:, t, 2:] = x[:, t, :2] + out[:, t, :2]
    return out


def in_one_row(x):
    out = torch.ones_like(x)
    for t in range(x.size(1)):
        out[-1, t] = x[0, t]
    return out


def in_the_second_column(x):
    out = x * 2
    for t in range(x.size(1) - 1):
        out[:, 1, t % 4] *= x[:, t, 0]
    return out


def two_buffers(x):
    a, b = torch.ones_like(x), x * 2
    for t in range(x.size(1)):
        a[:, t] = b[:, t] + 1
        b[:, t] = a[:, t] * x[:, t]
    return a, b


WRITES = [
    column, row, backwards, from_the_end, chunks, clipped_chunks, scaled_chunks, triangle, adds,
    adds_twice, overlaps_and_adds, overwrites, meets_from_both_ends, crosses_zero, overlaps,
    sometimes, either_way, past_the_end, compacts, stops, counts_itself, by_fields, in_one_row,
    two_buffers,
]  # fmt: skip


@pytest.mark.parametrize("function", WRITES)
def test_a_buffer_is_written_after_the_loop(function):
    for opset in OPSETS:
        if opset < 16 and function in (adds_twice, overlaps_and_adds):
            checked(function, X, opset_version=opset)  # no scatter adds yet, so it stays carried
            continue
        loop = loops(checked(function, X, opset_version=opset))[0]
        assert carried(loop) == ([["n", 4]] if function is column else [])


@pytest.mark.parametrize("function", [column, chunks, scaled_chunks, adds])
def test_steps_that_fill_the_buffer_need_no_scatter(function):
    proto = checked(function, X)
    assert not [node for node in nodes(proto.graph) if node.op_type.startswith("Scatter")]


def tiles(x):
    out = torch.ones_like(x)
    for top in range(0, x.size(2), 4):
        for left in range(0, x.size(3), 4):
            tile = x[:, :, top : top + 4, left : left + 4]
            out[:, :, top : top + 4, left : left + 4] = tile - tile.mean()
    return out


def cells(x):
    out = x * 2
    for i in range(x.size(2)):
        for j in range(min(i, x.size(3))):
            out[:, :, i, j] += x[:, :, i, j] * j
    return out


@pytest.mark.parametrize("function", [tiles, cells])
@pytest.mark.parametrize("opset", OPSETS)
def test_nested_loops_carry_no_buffer(function, opset):
    proto = checked(function, floats("n", 2, "t", "w"), opset_version=opset)
    assert [carried(loop) for loop in loops(proto)] == [[], []]


def reads_the_last_step(x):
    out = x * 2
    for t in range(1, x.size(1)):
        out[:, t] = out[:, t - 1] * 0.5 + x[:, t]
    return out


def reads_all(x):
    out = torch.zeros_like(x)
    for t in range(x.size(1)):
        out[:, t] = out.mean(1) + x[:, t]
    return out


def scales_twice(x):
    out = x + 1
    for t in range(x.size(1)):
        out[:, t // 2] *= x[:, t]
    return out


def rewrites_a_prefix(x):
    out = torch.zeros_like(x)
    for t in range(x.size(1)):
        out[:, : t + 1] = x[:, : t + 1] * t
    return out


@pytest.mark.parametrize(
    "function", [reads_the_last_step, reads_all, scales_twice, rewrites_a_prefix]
)
def test_other_buffers_stay_carried(function):
    (loop,) = loops(checked(function, X))
    assert carried(loop) == [["n", "t", 4]]


def by_data(x, places):
    out = x.new_ones(x.size(0), 40, 4)
    for t in range(x.size(1)):
        out[:, int(places[t])] = x[:, t]
    return out


def into_another(x, out):
    out = out.clone()
    for t in range(x.size(1)):
        out[:, t] = x[:, t]
    return out


@pytest.mark.parametrize("opset", OPSETS)
def test_places_from_data_may_repeat_and_count_from_the_end(opset):
    proto = checked(by_data, X, ints("t", low=-40, high=40), opset_version=opset)
    assert carried(loops(proto)[0]) == []


def test_a_write_out_of_range_still_raises():
    session = stock_session(export(torch.jit.script(into_another), X, floats("n", "w", 4)))
    x, out = torch.randn(2, 3, 4), torch.randn(2, 4, 4)
    torch.testing.assert_close(run(session, x, out)[0], into_another(x, out))
    with pytest.raises((Fail, InvalidArgument)):
        run(session, x, out[:, :2])


def test_a_read_out_of_range_still_raises():
    def peeks(x, out):
        out, total = out.clone(), x.sum()
        for t in range(x.size(1)):
            if x[0, t, 0] > 0:
                out[:, t] = x[:, t]
            else:
                total = total + out[:, t].sum()
        return out, total

    session = stock_session(export(torch.jit.script(peeks), X, floats("n", "w", 4)))
    with pytest.raises((Fail, InvalidArgument)):
        run(session, -torch.ones(2, 3, 4), torch.ones(2, 2, 4))


def test_a_loop_carries_only_the_part_that_it_changes():
    (loop,) = loops(checked(in_the_second_column, X))
    assert carried(loop) == [["n", 4]]


def test_one_modulo_a_size():
    # ONNX Runtime makes n / n of 1 / n * n.
    check(lambda x: x[:, 1 % x.size(1)], X, sizes=[each for each in TRIPS if each["t"]])


def test_a_buffer_of_bools():
    def marks(x):
        out = torch.zeros_like(x, dtype=torch.bool)
        for s in range(0, x.size(1), 3):
            out[:, s : s + 2] = x[:, s : s + 2] > 0
        return out

    for opset in OPSETS:
        (loop,) = loops(checked(marks, X, opset_version=opset))
        assert len(loop.input) == 2


# Work that is the same in each step.


class Attends(nn.Module):
    def __init__(self, limit: float):
        super().__init__()
        self.key, self.cell, self.limit = nn.Linear(4, 96), nn.Linear(96, 96), limit

    def forward(self, x):
        h = x.new_ones(x.size(0), 1, 96)
        for t in range(x.size(1)):
            if x[0, t, 0] > self.limit:
                break
            keys = self.key(x).sin()
            h = self.cell(h + keys[:, t : t + 1]).tanh()
        for _ in range(x.size(1)):
            h = self.cell(h).tanh()
        return h


@pytest.mark.parametrize("opset", OPSETS)
def test_work_leaves_a_loop_that_has_an_exit(opset):
    proto = checked(Attends(1.0), X, opset_version=opset)
    assert "Sin" in op_types(proto)
    for loop in loops(proto):
        assert ops_in(loop).count("MatMul") == 1
        assert not {"Sin", "Transpose"} & set(ops_in(loop))
    assert [list(each.dims) for each in proto.graph.initializer].count([96, 96]) == 1


def test_work_leaves_a_nest_as_far_as_it_can():
    def nest(x, y):
        h = x.sum(1)
        for i in range(x.size(1)):
            for _ in range(y.size(0)):
                h = (h + x.exp().sum(1) + x[:, i : i + 1].sum(1).cos()).tanh()
        return h

    proto = checked(nest, X, floats("w"))
    outer, inner = loops(proto)
    assert "Exp" not in ops_in(outer)
    assert "Cos" in ops_in(outer)
    assert "Cos" not in ops_in(inner)


def first_of_none(x):
    h = x.sum(1)
    for t in range(x.size(1)):
        h = (h + x[:, 0].exp() * x[:, t]).tanh()
    return h


def fits_when_reached(x):
    h = x.sum(1)
    for _ in range(x.size(1) // 8 if x.size(1) % 8 == 0 else 0):
        h = (h + x.reshape(x.size(0), -1, 8, 4).exp().amax(2).mean(1)).tanh()
    return h


def divides_when_reached(x):
    h, steps = x.sum(1), 0
    while steps < x.size(1):
        h = (h + (x * (100 // x.size(1))).sin().exp().sum(1)).tanh()
        steps += 1
    return h


@pytest.mark.parametrize("function", [first_of_none, fits_when_reached, divides_when_reached])
@pytest.mark.parametrize("opset", OPSETS)
def test_what_may_raise_runs_once_if_there_is_a_step(function, opset):
    proto = checked(function, X, opset_version=opset)
    assert "Exp" not in ops_in(loops(proto)[0]) + op_types(proto)


def test_what_may_raise_needs_no_guard_before_a_certain_step():
    def certain(x):
        h = x.sum(1)
        for _ in range(x.size(0) + 1):
            h = (h + x[:, 0].exp()).tanh()
        return h

    proto = checked(certain, X, sizes=[each for each in TRIPS if each["t"]])
    assert "Exp" in op_types(proto)
    assert "If" not in op_types(proto)


def test_a_branch_keeps_what_may_raise_and_what_may_never_be_needed():
    def branches(x, y):
        h = x.sum(1)
        for t in range(x.size(1)):
            if y.size(0) > 7:
                h = h + y[7]
            if x[0, t, 0] > 2:
                h = h + x.exp().sum(1)
        return h

    (loop,) = loops(checked(branches, X, floats("w")))
    assert "Exp" in ops_in(loop)


def test_each_step_draws_anew():
    def draws(x):
        out = torch.zeros_like(x)
        for t in range(x.size(1)):
            out[:, t] = torch.rand(x.size(0), 4)
        return out

    proto = export(torch.jit.script(draws), X, verify=False)
    (got,) = run(stock_session(proto), torch.zeros(2, 5, 4))
    assert len(got[0, :, 0].unique()) == 5


def test_work_leaves_a_while_loop():
    def halves(x):
        def step(i, h):
            return i + 1, h / 2 + x.exp().sum(1)

        start = torch.zeros((), dtype=torch.int64), x.sum(1)
        return torch.while_loop(lambda i, _: i < x.size(1), step, start)[1]

    (loop,) = loops(check(Fn(halves), X, sizes=TRIPS))
    assert "Exp" not in ops_in(loop)


# Values that nothing needs.


def several(x) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    h = x.sum(1)
    twin, idle, same = h, h * 2, h * 3
    for t in range(x.size(1)):
        if x[0, t, 0] > -1:
            h = (h + x[:, t]).tanh()
            twin = h
            idle = idle.cos()
            same = same.contiguous()
    return h, twin, same, idle


SEVERAL = torch.jit.script(several)


@pytest.mark.parametrize("opset", OPSETS)
def test_one_value_is_carried_of_four(opset):
    proto = check(lambda x: SEVERAL(x)[:3], X, sizes=TRIPS, opset_version=opset)
    (loop,) = loops(proto)
    assert carried(loop) == [["n", 4]]
    assert [len(node.output) for node in nodes(bodies(loop)[0]) if node.op_type == "If"] == [1]
    assert "Cos" not in ops_in(loop)


def test_a_loop_that_changes_nothing_needed_goes():
    assert loops(check(lambda x: SEVERAL(x)[2], X, sizes=TRIPS)) == []


def test_a_buffer_that_nothing_reads_is_not_scanned():
    both = torch.jit.script(two_buffers)
    (loop,) = loops(check(lambda x: both(x)[0], X, sizes=TRIPS))
    assert len(loop.output) == 1


def test_an_if_loses_the_outputs_that_nothing_reads():
    @torch.jit.script
    def pair(x):
        if x.sum() > 0:
            a, b = x.sin(), x.exp()
        else:
            a, b = x.cos(), x.tanh()
        return a, b

    proto = check(lambda x: pair(x)[0], X)
    assert not {"Exp", "Tanh"} & {node.op_type for node in nodes(proto.graph)}


# Bodies in the later passes.


@pytest.mark.parametrize("opset", OPSETS)
def test_a_body_gives_constants_outer_values_and_lists(opset):
    def gives(x):
        total = x.sum(1)
        last, flag, kept = total * 2, torch.zeros(2), [total]
        for t in range(x.size(1)):
            last, flag = total, torch.ones(2)
            if x[0, t, 0] > 0:
                kept.append(x[:, t])
        return last, flag, torch.stack(kept)

    assert len(loops(checked(gives, X, opset_version=opset))) == 1


def depth(graph):
    inner = [depth(body) for node in graph.node for body in bodies(node)]
    return 1 + max(inner, default=0)


def test_a_deep_nest_of_branches_in_a_loop_is_flattened():
    lines = ["def f(x):", " h = x.sum(1)", " for t in range(x.size(1)):"]
    for level in range(32):
        margin = " " * (level + 2)
        lines += [f"{margin}if x[0, t, 0] > {level / 8 - 2}:", f"{margin} h = h.sin() + {level}"]
    function = torch.jit.CompilationUnit("\n".join([*lines, " return h\n"])).f
    assert depth(check(Fn(function), X, sizes=TRIPS).graph) < 12
