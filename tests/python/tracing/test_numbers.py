"""Sizes and values that pass through Python numbers are computed again in the graph."""

import concurrent.futures
import functools
import io
import math
import random
import warnings

import numpy as np
import pytest
import symport
import torch
from support import SIZES, check, export, floats, ints, op_types
from torch.nn import functional

TOKENS = floats("n", "t", 4)
FAR = (*SIZES, {"n": 17, "t": 50}, {"n": 40, "t": 131})


def counted(x):
    n = m = x.size(1)
    m += 1
    return x * n / m


FROM_SIZES = {
    "len": lambda x: x.sum(0) / len(x),
    "int": lambda x: x * int(x.size(1)),
    "float": lambda x: x * float(x.size(1)) ** -0.5,
    "fraction": lambda x: x[:, : int(x.size(1) * 0.7)],
    "sqrt": lambda x: x / math.sqrt(x.size(1)),
    "log": lambda x: x * math.log(x.size(1)),
    "log2_ceil": lambda x: x.new_ones(2 ** math.ceil(math.log2(x.size(1)))),
    "ceil": lambda x: x[:, : math.ceil(x.size(1) / 3)],
    "padding": lambda x: torch.nn.functional.pad(x, (0, 0, 0, -int(x.size(1)) % 4)),
    "len_in_arithmetic": lambda x: x.flatten()[: (len(x) * 3 + 1) // 2 * 2],
    "isqrt": lambda x: x[:, : int(math.sqrt(x.size(1)))],
    "power": lambda x: x[:, : int(x.size(1) ** 0.5)],
    "round": lambda x: x[:, : round(float(x.size(1)) * 0.3)],
    "min": lambda x: x.topk(min(x.size(1), 6), 1).values,
    "min_of_len": lambda x: x[: min(len(x), 8)],
    "max": lambda x: x / max(x.size(0), x.size(1)),
    "two_sizes": lambda x: x / (len(x) * int(x.size(1))),
    "numel": lambda x: x / x.numel(),
    "shape_numel": lambda x: x / x.shape[:2].numel(),
    "numpy_prod": lambda x: x.reshape(int(np.prod(x.shape[:2])), 4),
    "numpy_sqrt": lambda x: x / np.sqrt(x.shape[1]),
    "bit_length": lambda x: x * x.size(1).bit_length(),
    "list_of_a_tensor_of_sizes": lambda x: x.flatten().view(torch.as_tensor(x.shape).tolist()),
    "item_of_a_list": lambda x: x * [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8][x.size(1) % 12],
    "numpy_minimum": lambda x: x[:, : np.minimum(x.size(1), 6)],
    "numpy_ceil": lambda x: x[:, : int(np.ceil(x.size(1) / 3))],
    "scale_factor": lambda x: functional.interpolate(x, scale_factor=x.size(1) / 2),
    "tensor": lambda x: x[..., :2] * torch.tensor([x.size(0), x.size(1)]),
    "tensor_of_shape": lambda x: x.sum() + torch.tensor(x.shape),
    "augmented": counted,
    "divmod": lambda x: x[:, divmod(x.size(1), 4)[1] :],
    "round_of_a_size": lambda x: x[:, : round(x.size(1) * 0.5)],
    "isinstance": lambda x: x * (len(x) if isinstance(len(x), int) else 0),
    "numpy_shape": lambda x: x + torch.from_numpy(np.ones(x.shape[2:], dtype=int)) * int(x.size(1)),
    "indirect": lambda x, length=len: x / (2 * length(x) + 1),
}


@pytest.mark.parametrize("model", FROM_SIZES.values(), ids=FROM_SIZES)
def test_size_through_python(model):
    check(model, TOKENS, sizes=FAR)


FROM_VALUES = {
    "item": lambda x, n: torch.arange(n.max().item()) < n[:, None],
    "int_plus_one": lambda x, n: x.new_zeros(int(n.max()) + 1).index_add(0, n, x[:, 0]),
    "float_item": lambda x, n: x / (x.abs().max().item() + 1e-3),
    "range_of_values": lambda x, n: (x - x.min().item()) / (x.max().item() - x.min().item()),
    "tolist": lambda x, n: x * sum(x.sum(0).tolist()[:2]),
    "tolist_round_trip": lambda x, n: x + torch.tensor(x.tolist()),
    "slice": lambda x, n: x[:, : n[0]],
}


@pytest.mark.parametrize("model", FROM_VALUES.values(), ids=FROM_VALUES)
def test_value_through_python(model):
    check(model, floats("n", 4), ints("n", low=1, high=9), sizes=FAR)


def test_min_of_a_size_is_arithmetic_and_no_branch():
    assert "If" not in op_types(check(lambda x: x[:, : min(x.size(1), 100)], TOKENS, sizes=FAR))


def test_numbers_are_followed_without_verification_too():
    check(lambda x: x[:, : math.ceil(len(x) / 3)], TOKENS, sizes=FAR, verify=False)


def test_sizes_reach_operators_without_any_repair():
    def model(x):
        n, t, _ = x.shape
        y = x.relu()[:, t // 2 : t - 1].sum(x.dim() - 1)
        return y[n - 1], x.view(n * t, -1), torch.full((n,), t)

    with warnings.catch_warnings(action="error"):
        check(model, TOKENS, sizes=FAR, verify=False)


def test_a_size_that_picks_from_a_table_is_a_branch_for_each_key():
    sizes = [{"n": 2, "t": t} for t in (5, 8, 12, 9, 1)]
    check(lambda x: x * (3 if x.size(1) in {8, 12} else 1), TOKENS, sizes=sizes)


def test_a_method_named_like_a_function_of_math_is_no_repair():
    def model(x):
        return x.sin() if x.size(0) > 2 else x.cos()

    report = symport.export(model, torch.ones(3), io.BytesIO(), dynamic_axes={"x": {0: "n"}})
    assert [line.split(" at ")[0] for line in report.repairs] == ["both sides of the branch"]


def test_a_cache_by_size_is_traced_through():
    @functools.cache
    def positions(length):
        return torch.arange(length)[:, None].cos()

    positions(5)
    check(lambda x: x + positions(x.size(1)), TOKENS, sizes=FAR)


def test_a_model_that_insists_on_plain_integers():
    def raises(x):
        n, t, _ = x.shape
        if not isinstance(t, int):
            raise TypeError("not an int")
        return x.reshape(n * t, 2, 2) / t

    def differs(x):
        return x * x.size(1) if type(x.size(1)) is int else x

    check(raises, TOKENS, sizes=FAR)
    check(differs, TOKENS, sizes=FAR)


def test_the_users_module_is_left_as_it_was():
    check(lambda x: x / math.sqrt(len(x)) * int(x.size(1)), TOKENS)
    assert not {"len", "int"} & globals().keys()
    assert isinstance(math.sqrt, type(len)) and "item" not in vars(torch.Tensor)


def test_a_number_from_a_static_size_leaves_nothing_in_the_graph():
    proto = check(lambda x: x / math.sqrt(int(x.size(-1))), TOKENS)
    assert len(op_types(proto)) == 1


def test_a_number_that_is_only_logged_changes_nothing():
    log = []

    def model(x):
        log.append(f"{len(x)} rows with the mean {x.mean().item():.2f}")
        return x.relu()

    assert op_types(check(model, TOKENS)) == ["Relu"]


def test_values_through_numpy_are_refused_with_the_line():
    def model(x):
        return x + torch.from_numpy(np.tanh(x.numpy()))

    line = model.__code__.co_firstlineno + 1
    with pytest.raises(symport.ExportError, match=rf"test_numbers\.py:{line}.*symport\.opaque"):
        export(model, TOKENS)


def clipped_in_place(x):
    y = x.relu()
    y.numpy()[y.numpy() > 9] = 9
    return y


ONLY_FAR_AWAY = {
    "numpy_clip": lambda x: torch.from_numpy(np.clip(x.numpy(), -20, 20)),
    "numpy_write": clipped_in_place,
    "numpy_branch": lambda x: x * 2 if x.numpy().max() > 50 else x + 1,
    "list_branch": lambda x: x * 2 if min(x[:, 0, 0].tolist()) < -50 else x + 1,
}


@pytest.mark.parametrize("model", ONLY_FAR_AWAY.values(), ids=ONLY_FAR_AWAY)
def test_python_that_acts_only_on_values_unlike_the_examples_is_refused(model):
    with pytest.raises(symport.ExportError, match=r"test_numbers\.py:\d"):
        export(model, TOKENS)


def test_a_test_for_finite_numbers_is_a_branch():
    result = symport.export(
        lambda x: x + 1 if math.isfinite(x.sum().item()) else x[:1], torch.ones(2)
    )
    assert result(torch.tensor([3.0, torch.inf]))[0].tolist() == [3]


def test_integers_that_were_computed_on_another_thread_are_no_constant():
    def model(ids):
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: ids * 2).result() + 1

    with pytest.raises(symport.ExportError, match="outside PyTorch"):
        export(model, ints(6))


def test_a_pooling_kernel_as_large_as_a_dynamic_axis():
    def model(x):
        whole, rows = x.shape[2:], (x.size(2), 2)
        return functional.avg_pool2d(x, whole), functional.max_pool2d(x, rows)

    check(model, floats("n", 3, "h", "w"))


def test_without_verification_a_fixed_number_is_refused_all_the_same():
    with pytest.raises(symport.ExportError, match=r"test_numbers\.py.*symport cannot record"):
        export(lambda x: x * np.cbrt(x.size(0)), TOKENS, verify=False)


@pytest.mark.parametrize("items", [[0, 1, 2, 3, 4, 6, 8, 12], [1, 1, 1, 1, 1, 0.5, 0.25], range(9)])
def test_each_item_of_a_list_that_an_input_picks(items):
    result = symport.export(lambda x, i: x * items[i], (torch.ones(1), torch.tensor(1)))
    for i in range(-len(items), len(items)):
        assert result(torch.ones(1), torch.tensor(i))[0].item() == items[i]


def test_a_function_that_an_input_picks_from_a_list():
    items = [torch.sin] * 9 + [torch.cos]
    x = torch.ones(1)
    result = symport.export(lambda x, i: items[i](x), (x, torch.tensor(1)))
    for i in range(-10, 10):
        torch.testing.assert_close(result(x, torch.tensor(i))[0], items[i](x))


def test_a_list_of_any_length_that_python_searches():
    ids, axes = torch.tensor([5, 9, 7, 8]), {"x": [0]}
    with pytest.raises(symport.ExportError, match=r"test_numbers\.py.*steps"):
        symport.export(lambda x: x + x.tolist().count(2), ids, dynamic_axes=axes)


def test_a_row_that_python_changes_is_changed_in_the_tensor_made_of_the_list():
    def model(x):
        rows = x.tolist()
        rows[0][1] = 7.0
        return torch.tensor(rows)

    assert symport.export(model, torch.ones(2, 2))(torch.zeros(2, 2))[0].tolist() == [
        [0, 7],
        [0, 0],
    ]


@pytest.mark.parametrize("draw", [lambda: random.random(), lambda: np.random.rand()])
def test_a_uniform_number_from_python_is_drawn_in_the_file(draw):
    result = symport.export(lambda x: x + draw(), torch.zeros(1))
    drawn = {result(torch.zeros(1))[0].item() for _ in range(9)}
    assert len(drawn) > 5 and all(0 <= x < 1 for x in drawn)


@pytest.mark.parametrize("draw", [lambda: random.randint(0, 999), lambda: np.random.randn()])
def test_any_other_random_number_from_python_is_refused(draw):
    with pytest.raises(symport.ExportError, match=r"test_numbers\.py:\d+: forward draws random"):
        symport.export(lambda x: x if draw() < 998 else -x, torch.ones(3))


def test_an_export_makes_no_sequence_of_a_tensor():
    def model(x):
        return x[int(x.size(0) / 2)] * torch.tensor([torch.tensor(3)])

    result = symport.export(model, torch.ones(4), dynamic_axes={"x": [0]})
    assert result(torch.arange(10.0))[0].tolist() == [15]
    assert "__getitem__" not in vars(torch.Tensor)
    assert torch.tensor([torch.tensor(1), torch.nn.Parameter(torch.tensor(2.0))]).tolist() == [1, 2]
