"""Operators of torch.library and TORCH_LIBRARY."""

import pytest
import torch
from custom_support import (
    ROWS,
    attributes,
    check_custom,
    check_standard,
    custom_nodes,
    custom_ops,
    expects_custom_nodes,
    output_shapes,
    through_numpy,
)
from support import floats

pytestmark = [expects_custom_nodes, pytest.mark.usefixtures("native")]
ops = torch.ops.native


def test_composite_operators_are_inlined():
    weight = torch.randn(12, 12)
    check_standard(lambda x: ops.gated_cell(ops.swish(x, 1.5), x, weight), ROWS)


def test_python_kernel_of_torch_calls_is_inlined():
    @torch.library.custom_op("operators_test::accumulate", mutates_args=["total"])
    def accumulate(x: torch.Tensor, total: torch.Tensor, gain: float) -> torch.Tensor:
        total.add_(x, alpha=gain)
        return x.square()

    def model(x):
        total = x.cos()
        return accumulate(x, total, 0.5), total

    check_standard(model, ROWS)


def test_scalar_arguments_become_attributes():
    @torch.library.custom_op("operators_test::pick", mutates_args=())
    def pick(x: torch.Tensor, columns: list[int], how: str, flip: bool) -> list[torch.Tensor]:
        picked = getattr(torch, how)(through_numpy(x)[:, columns])
        return [picked.flip(0) if flip else picked, picked.argmax(1)]

    proto = check_custom(lambda x: pick(x, [4, 1], "exp", True), ROWS)
    (node,) = custom_nodes(proto)
    given = {"operator": b"operators_test::pick", "columns": [4, 1], "how": b"exp", "flip": 1}
    assert given.items() <= attributes(node).items()
    assert output_shapes(proto) == [["n", 2], ["n"]]


def test_pointer_kernels_that_write_to_their_arguments():
    def model(x):
        y, sums = x * 2, torch.empty_like(x)
        row = y[0]
        ops.clip_(y, 0.7)
        ops.running_sum(y, sums)
        return sums, row

    proto = check_custom(model, ROWS)
    assert custom_ops(proto) == ["ai.symport::Operator"] * 2
    assert output_shapes(proto) == [["n", 6], [6]]


def test_results_of_two_types_whose_size_depends_on_values():
    shapes = output_shapes(check_custom(lambda x: ops.above(x, 0.1), floats(7, 6)))
    assert all(isinstance(size, str) for (size,) in shapes)


def test_operator_that_also_returns_a_number():
    @torch.library.custom_op("operators_test::widths", mutates_args=())
    def widths(x: torch.Tensor) -> tuple[torch.Tensor, int]:
        return through_numpy(x).exp(), x.shape[1]

    def model(x):
        y, width = widths(x)
        return y / width

    check_custom(model, ROWS)
