"""A trace leaves out most steps of a long loop, unless something then needs their numbers."""

import sys

import pytest
import symport
import torch
from support import check, floats

X = floats("n", "t", 4)
SIZES = [{"n": 2, "t": 300}, {"n": 1, "t": 1}, {"n": 3, "t": 70}]


def step(h, x):
    return torch.tanh(h + x)


def with_a_list(x):
    h, items = x[:, 0] * 0, []
    for t in range(x.size(1)):
        items.append(h := step(h, x[:, t]))
    return torch.stack(items, 1) + x


def with_a_buffer(x):
    h, out = x[:, 0] * 0, torch.empty_like(x)
    for t, row in enumerate(x.unbind(1)):
        out[:, t] = h = step(h, row)
    return out


def over_rows(x):
    return torch.stack([step(row, 1) for row in x.transpose(0, 1)], 1)


def with_a_tuple_and_a_counter(x):
    items, place = (), x.size(1)
    for t in range(x.size(1)):
        place -= 1
        items += (step(x[:, t], x[:, place]), x[:, t])
    return torch.stack(items, 1)[:, ::2] + x


def with_a_size_that_grows(x):
    seen = x[:, :0]
    for t in range(x.size(1)):
        seen = torch.cat([seen, step(x[:, t : t + 1], 1)], 1)
    return seen + x


def with_a_size_that_grows_late(x):
    for t in range(x.size(1)):
        kept = step(x[:, : t // 10 + 1], 1)
    return kept + x[:, ::10]


def with_a_number_that_leaves(x):
    total = torch.zeros(())
    for _ in range(200):
        total = total + 1
    return x * len(str(total.item())) + float(total.numpy())


def steps_run(model, count):
    calls = []
    sys.setprofile(lambda frame, *_: frame.f_code is step.__code__ and calls.append(1))
    try:
        axes = {"x": {1: "t"}}
        symport.export(model, torch.randn(2, count, 4), dynamic_axes=axes, verify=False)
    finally:
        sys.setprofile(None)
    return len(calls)


@pytest.mark.parametrize(
    "model", [with_a_list, with_a_buffer, over_rows, with_a_tuple_and_a_counter]
)
def test_the_steps_that_an_export_runs_do_not_follow_the_count(model):
    assert 0 < steps_run(model, 100) == steps_run(model, 1000)


@pytest.mark.parametrize(
    "model",
    [
        with_a_list,
        with_a_buffer,
        over_rows,
        with_a_tuple_and_a_counter,
        with_a_size_that_grows,
        with_a_size_that_grows_late,
        with_a_number_that_leaves,
    ],
)
@pytest.mark.parametrize("verify", [False, True])
def test_the_file_is_right(model, verify):
    check(model, X, sizes=SIZES, verify=verify)


def test_an_error_in_the_last_step_is_seen_in_few_traces():
    def model(x):
        return torch.stack([step(x[:, t + 1], 1) for t in range(x.size(1))])

    calls = []
    sys.setprofile(lambda frame, event, _: frame.f_code is model.__code__ and calls.append(event))
    try:
        with pytest.raises(IndexError):
            symport.export(model, torch.ones(2, 70), dynamic_axes={"x": {1: "t"}}, verify=False)
    finally:
        sys.setprofile(None)
    assert 0 < calls.count("call") < 20
