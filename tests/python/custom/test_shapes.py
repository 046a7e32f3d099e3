"""Where the shapes of a custom node's results come from."""

import itertools
import math
import re

import pytest
import symport
import torch
from custom_support import (
    ROWS,
    check_custom,
    expects_custom_nodes,
    function,
    output_shapes,
    through_numpy,
)
from support import bools, export, floats

pytestmark = expects_custom_nodes
_numbers = itertools.count()


def operator(kernel, fake=None):
    def hidden(x: torch.Tensor) -> torch.Tensor:
        return kernel(through_numpy(x)).clone()

    made = torch.library.custom_op(f"shapes_test::op{next(_numbers)}", hidden, mutates_args=())
    if fake:
        made.register_fake(fake)
    return made


def size_at(declared, n):
    return eval(declared, {"n": n, "floor": math.floor})


def pairs(x):
    """n * (n + 1) // 2 rows, which no fit finds."""
    return x[torch.triu_indices(len(x), len(x))[0]]


@pytest.mark.parametrize(
    ("kernel", "shape"),
    [
        (lambda x: x.T, ["t", "n"]),
        (lambda x: torch.cat([x[:, 0], x[0]]), ["n + t"]),
        (lambda x: x.flatten(), ["n*t"]),
        (lambda x: x[:, 1::2], ["n", "floor(t/2)"]),
        (lambda x: x.new_ones(3 * len(x) + 2, 7), ["3*n + 2", 7]),
    ],
)
def test_axes_are_fitted(kernel, shape):
    proto = check_custom(symport.opaque(kernel), floats("n", "t"))
    assert output_shapes(proto) == [shape]


@pytest.mark.parametrize("kernel", [pairs, lambda x: x[:8], lambda x: x[: max(len(x) - 3, 1)]])
def test_axis_that_fits_nothing_has_a_name_of_its_own(kernel):
    ((rows, _),) = output_shapes(check_custom(symport.opaque(kernel), ROWS))
    assert re.fullmatch(r"[a-z]\d+", rows)


def test_count_of_a_mask_is_not_taken_for_fixed():
    chosen = symport.opaque(lambda mask: mask.nonzero())
    assert isinstance(output_shapes(check_custom(chosen, bools(12)))[0][0], str)


def test_fake_kernel_comes_before_fitting():
    op = operator(pairs, lambda x: x.new_empty(x.size(0) * (x.size(0) + 1) // 2, x.size(1)))
    ((rows, columns),) = output_shapes(check_custom(op, ROWS))
    assert ([size_at(rows, n) for n in (1, 4, 9)], columns) == ([1, 10, 45], 6)


def test_fake_kernel_knows_of_a_dependence_on_data_that_no_run_shows():
    def fake(x):
        return x.new_empty(torch.library.get_ctx().new_dynamic_size())

    ((count,),) = output_shapes(check_custom(operator(lambda x: x[x < 100], fake), floats(5)))
    assert isinstance(count, str)


def test_false_fake_kernel_is_passed_over():
    op = operator(lambda x: x.repeat(2, 1), lambda x: x.new_empty(x.size(0) + 3, 6))
    assert output_shapes(check_custom(op, ROWS)) == [["2*n", 6]]


def test_rule_comes_first():
    op = operator(pairs, lambda x: x.new_empty(torch.library.get_ctx().new_dynamic_size(), 6))
    symport.register_symbolic(op, None, shapes=lambda x: (x.shape[0] * (x.shape[0] + 1) // 2, None))
    ((rows, columns),) = output_shapes(check_custom(op, ROWS))
    assert size_at(rows, 9) == 45
    assert isinstance(columns, str)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda x: (3, 6), "gives 3 for axis 0 of result 0"),
        (lambda x: x.shape[:1], r"gives \[n\] for result 0"),
        (lambda x: [x.shape, x.shape], "returns 1 .* gives 2"),
        (lambda x: "n", "must give a shape"),
        (lambda x: x.size(0), r"raises AttributeError at .*test_shapes.py:\d+"),
    ],
)
def test_false_rule_is_an_error(rule, message):
    negate = symport.opaque(lambda x: -x)
    symport.register_symbolic(negate, None, shapes=rule)
    with pytest.raises(symport.ExportError, match=message):
        export(negate, ROWS)


def test_set_type_gives_what_no_run_can_show():
    """Forward takes only the example's size, so nothing can be fitted."""

    def symbolic(g, x):
        return g.op("vendor::Shift", x).setType(x.type())

    shift = function(lambda x: x + torch.ones(3, 6), symbolic)
    assert output_shapes(export(shift.apply, ROWS, verify=False)) == [["n", 6]]


@pytest.mark.parametrize("sizes", [[6, 6], [None, 5], [None]])
def test_false_set_type_is_passed_over(sizes):
    def symbolic(g, x):
        return g.op("vendor::Twice", x).setType(x.type().with_sizes(sizes))

    twice = function(lambda x: x.repeat(2, 1), symbolic)
    assert output_shapes(check_custom(twice.apply, ROWS)) == [["2*n", 6]]


def test_bundled_kernel_keeps_its_own_rule_under_a_symbolic():
    def symbolic(g, boxes, scores, threshold):
        return g.op("vendor::Nms", boxes, scores, threshold)

    apart = floats(4, 4).map(lambda _: torch.arange(16.0).view(4, 4))
    symport.register_symbolic(torch.ops.symport.nms, symbolic)
    try:
        proto = check_custom(lambda b, s: torch.ops.symport.nms(b, s, 0.9), apart, floats(4))
    finally:
        symport.register_symbolic(torch.ops.symport.nms, None)
    assert isinstance(output_shapes(proto)[0][0], str)
