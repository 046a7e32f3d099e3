"""Which loops become a Loop, what the file then holds, and which are refused."""

import inspect

import pytest
import symport
import torch
from support import Fn, check, count_of, export, floats, nodes_of, run, stock_session
from torch import nn

X = floats("n", "t", 4)
LENGTHS = [{"n": n, "t": t} for n, t in [(2, 5), (1, 1), (3, 2), (2, 30)]]


def recurrence(cell):
    def forward(x):
        h = x.new_zeros(x.size(0), cell.hidden_size)
        for t in range(x.size(1)):
            h = cell(x[:, t], h)
        return h

    return Fn(forward, cell)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.stack([x.sum(1)] * x.size(1)),
        lambda x: torch.cat([x] * x.size(1), 1),
        lambda x: torch.stack(x.unbind(1)),
        lambda x: torch.cat(x.split(2, 1), 1),
    ],
)
def test_pieces_that_are_only_joined_need_no_loop(function):
    assert count_of(check(function, X, sizes=LENGTHS), "Loop") == 0


@pytest.mark.parametrize(("steps", "loops"), [(8, 0), (300, 1)])
def test_a_fixed_count_is_rolled_only_if_it_is_long(steps, loops):
    proto = check(recurrence(nn.GRUCell(4, 3)), floats("n", steps, 4))
    assert count_of(proto, "Loop") == loops


def test_a_loop_may_take_no_step():
    check(recurrence(nn.GRUCell(4, 3)), X, sizes=[*LENGTHS, {"n": 2, "t": 0}])


def test_the_file_is_the_same_for_any_count_of_the_example():
    model = recurrence(nn.GRUCell(4, 3))
    few, many = (export(model, X, sizes=[{"n": 2, "t": t}]) for t in (5, 200))
    assert [x.op_type for x in nodes_of(few.graph)] == [x.op_type for x in nodes_of(many.graph)]


def test_weights_are_stored_once():
    cell = nn.GRUCell(4, 128)
    weights = sum(x.nbytes for x in cell.parameters())
    assert check(recurrence(cell), X, sizes=LENGTHS).ByteSize() < 1.1 * weights


def test_what_each_step_would_repeat_is_done_outside():
    def function(x):
        h = x[:, 0]
        for row in x.unbind(1):
            h = (h * x.cos().mean(1) + row).tanh()
        return h

    proto = check(function, X, sizes=LENGTHS)
    assert [node.op_type for node in proto.graph.node].count("Cos") == count_of(proto, "Cos") == 1


def test_a_random_way_out_is_drawn_in_each_step():
    def function(x):
        while torch.rand(()) < 0.75:
            x = x + 1
        return x

    session = stock_session(export(function, floats(1)))
    steps = torch.cat([run(session, torch.zeros(1))[0] for _ in range(2000)])
    # Geometric, with a mean of 3 and a standard error of 0.08.
    assert abs(steps.mean() - 3) < 0.5 and abs((steps == 0).float().mean() - 0.25) < 0.06


def gains_an_axis(x):
    h = x[0, 0]
    for _ in range(x.size(1)):
        h = h[None]
    return h.sum() + h.dim()


def gains_a_letter(x):
    trail = ""
    for _ in range(x.size(1)):
        trail += "a"
    return x * len(trail)


def gains_a_key(x):
    seen = {}
    for row in x.unbind(1):
        seen[object()] = row
    return sum(seen.values())


@pytest.mark.parametrize(
    ("function", "variable"),
    [(gains_an_axis, "h"), (gains_a_letter, "trail"), (gains_a_key, "seen")],
)
def test_a_step_that_does_not_repeat_is_refused_by_its_variable(function, variable):
    lines, first = inspect.getsourcelines(function)
    line = first + next(i for i, text in enumerate(lines) if "for " in text)
    with pytest.raises(symport.ExportError, match=rf"(?s)limits.py:{line}.*`{variable}"):
        export(function, X, sizes=[{"n": 2, "t": 9}])


def test_two_loops_draw_different_numbers():
    def function(x):
        first = [torch.rand_like(row) for row in x]
        second = [torch.rand_like(row) for row in x]
        return torch.stack(first), torch.stack(second)

    first, second = run(stock_session(export(function, floats("n", 50))), torch.zeros(40, 50))
    assert torch.corrcoef(torch.stack([first.flatten(), second.flatten()]))[0, 1].abs() < 0.15
