"""Functions without a symbolic, and functions marked as opaque."""

import ctypes

import pytest
import symport
import torch
from custom_support import (
    ROWS,
    check_custom,
    check_standard,
    custom_ops,
    expects_custom_nodes,
    function,
    output_shapes,
    report_of,
    through_numpy,
)
from support import Fn, export, floats, ints, op_types
from torch import nn
from torch.autograd import Function
from torch.utils.checkpoint import checkpoint

pytestmark = expects_custom_nodes
KEPT_WHOLE = ["ai.symport::Function"]


def test_extension_of_aten_calls_is_inlined(native):
    step = function(lambda *args: tuple(native.gated_cell(*args)))
    weight = torch.randn(8, 10)
    proto = check_standard(lambda x, state: step.apply(x, state, weight), ROWS, floats("n", 4))
    assert output_shapes(proto) == [["n", 4]] * 2


def test_nested_functions_with_setup_context_and_python_values():
    class Scale(Function):
        @staticmethod
        def forward(x, bias, settings, gain=3.0):
            return x * gain if bias is None else x + bias, None, settings["name"]

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.gain = inputs[3]

    def outer(x):
        y, nothing, name = Scale.apply(x, None, {"name": "sin"})
        assert nothing is None
        return [getattr(torch, name)(y), Scale.apply(y, x, {"name": ""})[0]]

    check_standard(function(outer).apply, ROWS)


@pytest.mark.parametrize("is_native", [False, True])
def test_dirty_argument_is_seen_through_an_earlier_view(native, is_native):
    class Clip(Function):
        @staticmethod
        def forward(ctx, x):
            native.clip_(x, 0.5) if is_native else x.clamp_(-0.5, 0.5)
            ctx.mark_dirty(x)
            return x

    def model(x):
        y = x * 2
        left, before = y[:, :2], y.sum(1)
        return Clip.apply(y) + 1, left, before

    assert custom_ops(check_custom(model, ROWS)) == KEPT_WHOLE * is_native


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointed_block(reentrant):
    block = nn.Sequential(nn.Linear(6, 6), nn.Tanh())

    def model(x):
        skip = x.cos()
        return checkpoint(lambda t: block(t) + skip, x, use_reentrant=reentrant)

    check_standard(Fn(model, block), ROWS)


@pytest.mark.parametrize("verify", [True, False])
def test_pointer_kernel_is_kept_whole_and_its_neighbours_are_not(native, verify):
    softsign, linear = function(native.softsign), nn.Linear(6, 3)
    proto = check_custom(Fn(lambda x: softsign.apply(linear(x), 2.0), linear), ROWS, verify=verify)
    assert op_types(proto) == ["Gemm", "Function"]
    assert output_shapes(proto) == [["n", 3]]


@pytest.mark.parametrize("verify", [True, False])
def test_body_that_holds_only_for_the_example_is_not_trusted(verify):
    """The extension reads a value through a pointer, which leaves no sign in the trace."""

    def forward(x):
        return x / ctypes.c_float.from_address(x.data_ptr()).value

    check_custom(function(forward).apply, ROWS, verify=verify)


def test_kernel_fills_the_callers_buffer(native):
    fill = function(native.running_sum)

    def model(x):
        sums = torch.zeros_like(x)
        fill.apply(x, sums)
        return sums - x

    assert custom_ops(check_custom(model, ROWS)) == KEPT_WHOLE


def test_size_that_depends_on_values_is_never_the_examples(native):
    above = function(native.above)

    def model(x):
        values, positions = above.apply(x, 0.0)
        return values / values.size(0), positions

    first, second = output_shapes(check_custom(model, floats(8, 6)))
    assert isinstance(first[0], str)
    assert isinstance(second[0], str)


def test_only_the_inner_function_is_kept_whole():
    class Inner(Function):
        @staticmethod
        def forward(ctx, x):
            return through_numpy(x).exp()

    proto = check_custom(function(lambda x: Inner.apply(x.sin()).cos()).apply, ROWS)
    assert op_types(proto) == ["Sin", "Function", "Cos"]


def test_dynamic_size_reaches_a_whole_function_as_a_number():
    def forward(x, shape, count):
        return through_numpy(x).sum(0).expand(shape) / count

    whole = function(forward)
    proto = check_custom(lambda x: whole.apply(x, x.shape, x.size(0) + 1), ROWS)
    assert output_shapes(proto) == [["n", 6]]


def test_number_that_python_computes_from_the_inputs_follows_them():
    def forward(x, index, settings):
        sums = torch.zeros(settings["groups"]).index_add(0, index, through_numpy(x)[:, 0])
        return sums * settings["gain"], x.new_ones(settings["rows"], settings["columns"])

    whole = function(forward)

    def model(x, index):
        groups = index.max().item() + 1
        settings = {"groups": groups, "gain": 1 / len(x), "rows": 2 * len(x), "columns": 7}
        return whole.apply(x, index, settings)

    assert output_shapes(check_custom(model, ROWS, ints("n")))[1][0] == "2*n"


@pytest.mark.parametrize("verify", [True, False])
def test_whole_function_may_close_over_constants_only(verify):
    def adding(other):
        return symport.opaque(lambda y: y + other)

    check_custom(adding(torch.ones(6)), ROWS, verify=verify)
    with pytest.raises(symport.ExportError, match="'other' from the code around it"):
        export(lambda x: adding(x.tanh())(x), ROWS, verify=verify)


@pytest.mark.parametrize("verify", [True, False])
def test_whole_function_may_not_read_a_traced_tensor_from_a_container(verify):
    shelf = {}
    add = symport.opaque(lambda y: y + shelf["other"])

    def model(x):
        shelf["other"] = x.tanh()
        return add(x)

    line = model.__code__.co_firstlineno + 2
    with pytest.raises(
        symport.ExportError, match=rf"functions\.py:{line}: .*none of its arguments"
    ):
        export(model, ROWS, verify=verify)


def test_unmarked_extension_function_is_refused_with_the_way_out(native):
    with pytest.raises(symport.ExportError, match=r"test_functions\.py:\d+.*symport\.opaque"):
        export(lambda x: native.softsign(x, 1.0) + x, ROWS)


def test_opaque_function_is_one_node(native):
    softsign = symport.opaque(native.softsign)
    shift = symport.opaque(lambda x, *, by: {"moved": x + by})
    proto = check_custom(lambda x: shift(softsign(x, 0.5), by=x)["moved"], ROWS)
    assert op_types(proto) == ["Function", "Function"]


def test_forbidding_custom_nodes_names_the_call(native):
    with pytest.raises(symport.UnsupportedError, match=r"Made at .*test_functions.py:\d+.*forbid"):
        export(lambda x: function(native.softsign).apply(x, 1.0), ROWS, custom_ops="forbid")


def test_report_says_how_to_run_or_replace_each_custom_node(native):
    softsign = symport.opaque(native.softsign)
    with pytest.warns(symport.ExportWarning, match="symport.session"):
        report = report_of(lambda x: softsign(x, 1.0), torch.randn(3))
    (line,) = report.custom_nodes
    assert line.startswith("ai.symport::Function for native_kernels.softsign at ")
    assert "symport.register_symbolic" in str(report)


@expects_custom_nodes
def test_kernel_that_takes_only_plain_sizes_leaves_the_others_traced():
    def launch(x):
        if type(x.numel()) is not int:
            raise TypeError("a tensor stands where a number is expected")
        return through_numpy(x)

    def model(x):
        y = kernel.apply(x)
        return (y if y.size(0) > 9 else -y) * y.size(0) ** -0.5

    kernel = function(launch)
    check_custom(model, ROWS, sizes=[{"n": 3}, {"n": 1}, {"n": 30}])
