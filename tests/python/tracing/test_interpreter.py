"""Code that one Python compiles or runs unlike another. The files are not verified, so no probe
makes up for what the trace has missed."""

import builtins
import collections
import contextlib
import itertools
import sys
import threading

import pytest
import symport
import torch
from support import Fn, check, count_of, export, floats

X = floats("n", "t", 4)
SIZES = [{"n": n, "t": t} for n, t in [(2, 5), (1, 1), (3, 2), (3, 3), (4, 8), (2, 12), (2, 30)]]
Key = collections.namedtuple("Key", "count kind")


def a_comprehension_that_hides_a_variable(x):
    h = x[:, 0]
    for t in range(x.size(1)):
        h = h.tanh() + sum([h * t for h in (x[:, t], x[:, 0])]) + h
    return h


def a_comprehension_whose_name_is_used_again(x):
    h = x[:, 0]
    for t in range(x.size(1)):
        h = h * 0.5 + sum([name * x[:, t] for name in (1, 2)])
        name = object()
        h = h + (name is None)
    return h


def a_comprehension_that_hides_a_free_variable(x):
    row = x[:, 0]

    def inner():
        return torch.stack([row.sin() for row in x.unbind(1)]) + row

    return inner()


def a_comprehension_amid_an_expression(x):
    h = x[:, 0]
    return torch.add(h, torch.stack([h := h.tanh() + row for row in x.unbind(1)])), h


def a_comprehension_in_a_generator(x):
    def parts():
        for scale in (1, 2):
            yield torch.stack([row * scale for row in x.unbind(1)])

    return [*parts()]


def a_loop_in_a_generator(x):
    def parts(h):
        yield h
        for row in x.unbind(1):
            h = h.tanh() + row
        yield h

    return [*parts(x[:, 0])]


def a_tuple_of_a_generator(x):
    rows = tuple(row.sin() for row in x.unbind(1))
    return torch.stack(rows) / len(rows)


def a_list_of_a_generator(x):
    rows = list(row.sin() for row in x.unbind(1))
    return torch.stack(rows) / len(rows)


def a_tuple_of_a_map(x):
    return torch.stack(tuple(map(torch.sin, x.unbind(1))))


def a_tuple_of_a_range(x):
    return torch.stack([x[:, t].sin() for t in tuple(range(x.size(1)))])


def a_tuple_of_a_tensor(x):
    return torch.stack([row.sin() for row in tuple(x)])


def an_iterator_in_a_variable(x):
    h, numbers = x[:, 0], iter(range(100))
    for t in numbers:
        h = h.tanh() + x[:, t]
        if t + 1 >= x.size(1):
            break
    return h


def stars(x):
    pairs = [(row.sin(), row.cos()) for row in x.unbind(1)]
    sines, cosines = zip(*pairs, strict=True)
    return torch.stack((x[:, 0], *sines)), torch.stack([*cosines, x[:, 0]])


def a_way_out_by_any(x):
    h = x[:, 0].abs()
    for row in x.unbind(1):
        h = h + row.abs()
        if any(part.max() > 6 for part in (h[0], h[-1])):
            break
    return h


def a_loop_in_handlers(x):
    h = x[:, 0]
    try:
        raise KeyError
    except KeyError:
        with torch.no_grad():
            for row in x.unbind(1):
                with contextlib.suppress(KeyError):
                    h = h.tanh() + row * {}["none"]
                try:
                    h = h + {}["none"]
                except KeyError:
                    h = h.tanh() + row
    return h


def a_test_of_a_variable_that_may_be_unset(x):
    if x.dim() == 3:
        t, h = 0, x[:, 0]
    while t < x.size(1) and h is not None:
        h, t = h.tanh() + x[:, t], t + 1
    return h


def a_list_that_grows_under_its_reader(x):
    rows = [x[:, 0]]
    for first in rows:
        for row in x.unbind(1):
            rows.append(row + first)
        break
    return torch.stack(rows)


def a_list_that_grows_under_a_generator(x):
    def grow(rows):
        for row in x.unbind(1):
            rows.append(row.sin())

    rows = [x[:, 0], x[:, 0] * 2]
    turns = (1 for _ in rows)
    scale = next(turns)
    grow(rows)
    return torch.stack(rows) * (scale + next(turns))


def a_step_that_calls_its_own_function(x, is_inner=False):
    if is_inner:
        return x.tanh()
    h = x[:, 0]
    for row in x.unbind(1):
        h = a_step_that_calls_its_own_function(h, True) + row
    return h


def a_function_that_another_thread_runs_too(x):
    if x is None:
        return None
    h = x[:, 0]
    for row in x.unbind(1):
        _run_on_a_thread()
        h = h.tanh() + row
    return h


def _run_on_a_thread():
    thread = threading.Thread(target=a_function_that_another_thread_runs_too, args=[None])
    thread.start()
    thread.join()


def warmed(function):
    """The interpreter has then put its short cuts into the code."""
    for _ in range(20):
        function(torch.ones(2, 5, 4))
    return function


@pytest.mark.parametrize(
    "function",
    [
        a_comprehension_that_hides_a_variable,
        a_comprehension_whose_name_is_used_again,
        a_comprehension_that_hides_a_free_variable,
        a_comprehension_amid_an_expression,
        a_comprehension_in_a_generator,
        a_loop_in_a_generator,
        a_tuple_of_a_generator,
        a_list_of_a_generator,
        a_tuple_of_a_map,
        a_tuple_of_a_range,
        a_tuple_of_a_tensor,
        an_iterator_in_a_variable,
        stars,
        a_way_out_by_any,
        a_loop_in_handlers,
        a_test_of_a_variable_that_may_be_unset,
        a_list_that_grows_under_its_reader,
        a_list_that_grows_under_a_generator,
        a_step_that_calls_its_own_function,
        a_function_that_another_thread_runs_too,
    ],
)
def test_a_loop_is_rolled(function):
    assert count_of(check(warmed(function), X, sizes=SIZES, verify=False), "Loop") > 0


def test_a_step_that_is_too_long_for_a_short_jump():
    lines = ["def f(x):", " h, t = x[:, 0], 0", " while t < x.size(1):", "  for row in x:"]
    lines += ["   h = h * 0.99 + row[t] * 0.01"] * 12 + ["  t += 1", " return h"]
    exec("\n".join(lines), scope := {})
    check(scope["f"], X, sizes=SIZES, verify=False)


def test_a_function_that_is_defined_again():
    """As in a notebook. Its code is equal to the first one's, and is another object."""
    source = "def f(x):\n h = x[:, 0]\n for row in x.unbind(1):\n  h = h.tanh() + row\n return h"
    for _ in range(2):
        exec(source, scope := {})
        check(scope["f"], X, sizes=SIZES, verify=False)


def test_a_generators_place_in_a_list_is_state():
    def function(x):
        scales = (scale for scale in [1] * 20 + [2] * 20)
        h = x[:, 0]
        for row in x.unbind(1):
            h = h + row * next(scales)
        return h

    with pytest.raises(symport.ExportError, match="`scales"):
        export(function, X, sizes=[{"n": 2, "t": 9}], verify=False)


def test_an_iterator_that_is_read_after_its_loop_is_not_copied():
    def function(x):
        numbers = iter(range(100))
        for t in numbers:
            if t + 1 >= x.size(1):
                break
        return x * next(numbers)

    with contextlib.suppress(symport.ExportError):
        check(function, X, sizes=SIZES, verify=False)


def test_a_count_keeps_its_place_in_a_loop_that_is_written_out():
    def function(x):
        for count in (100, 3):
            for i, j in zip(itertools.count(1, 2), range(count), strict=False):
                x = x.tanh() + i * 0.01 + j * 0.02
        return x

    check(function, X, verify=False)


def a_tuple_in_two_tables(x):
    key = (x.size(1), "rows")
    return x * {(5, "rows"): 2}.get(key, 1) + {(8, "rows"): 3}.get(key, 0)


def a_named_tuple_in_two_tables(x):
    key = Key(x.size(1), "rows")
    return x * {(5, "rows"): 2}.get(key, 1) + {(8, "rows"): 3}.get(key, 0)


def a_shape_in_two_tables(x):
    key = x.shape[1:]
    return x * {(5, 4): 2}.get(key, 1) + {(8, 4): 3}.get(key, 0)


def a_literal_of_small_keys(x):
    return x * {2: 3, 8: 4, 12: 5}.get(x.size(1), 1)


def a_count_of_different_sizes(x):
    return x * len({size for size in x.shape[:2]})


def a_count_of_different_items(x):
    sizes = {"n": x.size(0), "t": x.size(1)}
    return x * len({sizes[name] for name in "nt"})


def a_text_that_is_the_first_constant(x, table={"8": 3}):  # noqa: B006
    return x * table.get("%d" % x.size(1), 1)  # noqa: UP031


def numbers_of_built_ins(x):
    t = x.size(1)
    return x * int(t / 2) + float(t) * (3, 1, 4)[t % 3] + [2, 7][t % 2] + (t in range(2, 9, 3))


def a_handler_on_one_line(x):
    t, scales = x.size(1), (1, 2, 3, 4, 5, 6)
    with contextlib.suppress(IndexError): x = x * scales[t]  # noqa: E701  # fmt: skip
    return x


def a_variable_that_differs_beneath_a_comprehension(x):
    k = 2 if x.size(1) > 4 else 3
    parts = [x * k if x.size(0) > k else x for k in (1, 2)]
    return parts[0] + parts[1] * k


@pytest.mark.parametrize(
    "function",
    [
        a_tuple_in_two_tables,
        a_named_tuple_in_two_tables,
        a_shape_in_two_tables,
        a_literal_of_small_keys,
        a_count_of_different_sizes,
        a_count_of_different_items,
        a_text_that_is_the_first_constant,
        numbers_of_built_ins,
        a_handler_on_one_line,
        a_variable_that_differs_beneath_a_comprehension,
    ],
)
def test_a_number_is_followed(function):
    check(warmed(function), X, sizes=SIZES, verify=False)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="a slice has no hash")
def test_a_slice_as_a_key():
    table = {slice(0, 8): 3}
    check(lambda x: x * table.get(slice(0, x.size(1)), 1), X, sizes=SIZES, verify=False)


@pytest.mark.skipif(sys.version_info < (3, 15), reason="there is no frozendict")
def test_a_frozendict_as_a_key():
    table = {builtins.frozendict(t=8): 3}
    check(
        lambda x: x * table.get(builtins.frozendict(t=x.size(1)), 1), X, sizes=SIZES, verify=False
    )


@pytest.mark.skipif(sys.version_info < (3, 15), reason="there is no frozendict")
def test_what_a_frozendict_holds_is_put_back():
    def forward(x):
        model.logs["calls"].append(1)
        return x.sin()

    model = Fn(forward)
    model.logs = builtins.frozendict(calls=[])
    export(model, X)
    assert model.logs["calls"] == []


def test_the_interpreter_is_left_as_it_was():
    def tools():
        return [sys.monitoring.get_tool(i) for i in range(6)] if hasattr(sys, "monitoring") else []

    before = sys.gettrace(), tools()
    export(stars, X)
    assert (sys.gettrace(), tools()) == before
