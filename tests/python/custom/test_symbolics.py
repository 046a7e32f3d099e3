"""Symbolics that were written for torch.onnx.export."""

import contextlib
import random

import numpy as np
import onnx
import pytest
import symport
import torch
import torch.nn.functional as F
from custom_support import (
    ROWS,
    attributes,
    check_custom,
    check_standard,
    custom_nodes,
    custom_ops,
    expects_custom_nodes,
    function,
    output_shapes,
    report_of,
    through_numpy,
)
from support import Fn, declared_shape, export, floats, op_types, run, stock_session
from torch import nn, tensor
from torch.onnx import symbolic_helper, symbolic_opset9, symbolic_opset11
from torch.onnx._internal.torchscript_exporter import jit_utils, symbolic_opset13, utils

pytestmark = expects_custom_nodes


@contextlib.contextmanager
def registered(name, symbolic, opset=9):
    torch.onnx.register_custom_op_symbolic(name, symbolic, opset)
    try:
        yield
    finally:
        torch.onnx.unregister_custom_op_symbolic(name, opset)


def constant(g, value):
    return g.op("Constant", value_t=tensor(value))


@pytest.mark.parametrize("container", [tuple, list])
@pytest.mark.parametrize("count", [{}, {"outputs": 2}])
def test_node_with_two_outputs(container, count):
    top = function(
        lambda x: container(x.max(1)), lambda g, x: g.op("any.domain-name::Top", x, **count)
    )

    def model(x):
        best, where = top.apply(x)
        return best[:, None] * x, where

    proto = check_custom(model, ROWS)
    (node,) = custom_nodes(proto)
    assert (node.domain, node.op_type, len(node.output)) == ("any.domain-name", "Top", 2)
    assert output_shapes(proto) == [["n", 6], ["n"]]
    assert [declared_shape(x) for x in proto.graph.value_info if x.name == node.output[0]] == [
        ["n"]
    ]


@pytest.mark.parametrize("count", [1, 2, 4])
def test_wrong_count_of_outputs_names_both(count):
    three = function(lambda x: (-x, x * 2, x * 3), lambda g, x: g.op("a::B", x, outputs=count))
    with pytest.raises(
        symport.ExportError, match=f"returns 3 tensors, but its symbolic gives {count}"
    ):
        export(three.apply, ROWS)


def test_attributes_of_every_kind():
    def symbolic(g, x, window, mode):
        given = {"window_i": window, "on_i": True, "gain_f": 2, "range_f": [0.5, 1.5], "no_i": None}
        given |= {"mode_s": mode, "axes_s": ["y", "x"], "blob_s": b"\xff\x00"}
        given |= {
            "table_t": torch.eye(2),
            "one_z": tensor([7]),
            "rows_t": [tensor([1]), tensor(2.0)],
        }
        return g.op("vendor::Sample", x, None, tensor(3), **given)

    sample = function(lambda x, *_: x * 2, symbolic)
    proto = check_custom(
        lambda x: sample.apply(x, (3, 5), "near"), ROWS, custom_opsets={"vendor": 3}
    )
    (node,) = custom_nodes(proto)
    found = attributes(node)
    assert onnx.numpy_helper.to_array(found.pop("table")).tolist() == [[1, 0], [0, 1]]
    assert onnx.numpy_helper.to_array(found.pop("one")).tolist() == 7
    assert [onnx.numpy_helper.to_array(x).tolist() for x in found.pop("rows")] == [[1], 2.0]
    numbers = {"window": [3, 5], "on": 1, "gain": 2.0, "range": [0.5, 1.5]}
    assert found == {**numbers, "mode": b"near", "axes": [b"y", b"x"], "blob": b"\xff\x00"}
    assert [bool(name) for name in node.input] == [True, False, True]
    assert {each.domain: each.version for each in proto.opset_import}["vendor"] == 3


@pytest.mark.parametrize("opset", [11, 13, 18, 23])
def test_helpers_and_stock_symbolics(opset):
    def forward(x, mask, axis, gain):
        return (through_numpy(x).masked_fill(mask > 0, -9).softmax(axis) * gain).sum(0)[None]

    @symbolic_helper.parse_args("v", "v", "i", "f")
    def symbolic(g, x, mask, axis, gain):
        assert (g.opset, x.type().scalarType()) == (opset, "Float")
        assert symbolic_helper._get_tensor_sizes(x) == [None, 6]
        hidden = symbolic_opset9.gt(g, mask, constant(g, 0))
        x = symbolic_opset9.masked_fill(g, x, hidden, constant(g, -9))
        x = g.op("Mul", symbolic_opset9.softmax(g, x, axis), constant(g, int(gain)))
        total = symbolic_helper._reducesum_helper(g, x, axes_i=[0], keepdims_i=0)
        return symbolic_opset11.unsqueeze(g, total, 0)

    made = function(forward, symbolic)
    check_standard(lambda *xs: made.apply(*xs, 1, tensor(2.0)), ROWS, ROWS, opset_version=opset)


OLD_FORMS = {
    "Squeeze": (
        lambda x: x[None],
        lambda g, x: g.op("Squeeze", g.op("Unsqueeze", x, axes_i=[0, 1]), axes_i=[0]),
    ),
    "ReduceMax": (lambda x: x.amax(1), lambda g, x: g.op("ReduceMax", x, axes_i=[1], keepdims_i=0)),
    "Split": (
        lambda x: x.split([1, 3], 1),
        lambda g, x: g.op("Split", x, split_i=[1, 3], axis_i=1),
    ),
    "Slice": (
        lambda x: x[:, 1:3],
        lambda g, x: g.op("Slice", x, starts_i=[1], ends_i=[3], axes_i=[1]),
    ),
    "Clip": (lambda x: x.clamp(max=0.5), lambda g, x: g.op("Clip", x, max_f=0.5)),
    "TopK": (lambda x: x.topk(2), lambda g, x: g.op("TopK", x, k_i=2, outputs=2)),
    "Pad": (
        lambda x: F.pad(x, (1, 0), value=2),
        lambda g, x: g.op("Pad", x, pads_i=[0, 0, 0, 1, 0, 0, 0, 0], value_f=2),
    ),
    "Upsample": (
        lambda x: F.interpolate(x, scale_factor=2),
        lambda g, x: g.op("Upsample", x, constant(g, [1.0, 1, 2, 2])),
    ),
}


@pytest.mark.parametrize("name", OLD_FORMS)
def test_forms_of_old_opsets_are_written_for_any(name):
    for opset in (11, 20):
        check_standard(function(*OLD_FORMS[name]).apply, floats("n", 4, 3, 5), opset_version=opset)


@pytest.mark.parametrize(("opset", "axes"), [(12, 2), (13, 1)])
def test_softmax_means_what_it_does_in_the_chosen_opset(opset, axes):
    softmax = function(
        lambda x: x.flatten(1, axes).softmax(1).view_as(x),
        lambda g, x: g.op("Softmax", x, axis_i=1),
    )
    check_standard(softmax.apply, floats("n", 3, 4), opset_version=opset)


def branch(g, x, otherwise):
    positive = g.op("Greater", g.op("ReduceSum", x, keepdims_i=0), constant(g, 0.0))
    result, (yes, no), _ = jit_utils.add_op_with_blocks(g, "If", positive, n_blocks=2)
    utils._add_output_to_block(yes.block, yes.op("Exp", x))
    utils._add_output_to_block(no.block, no.op(otherwise, x))
    return result


@pytest.mark.parametrize(
    ("otherwise", "check"), [("Neg", check_standard), ("a::Neg", check_custom)]
)
def test_if_with_blocks(otherwise, check):
    made = function(lambda x: x.exp() if x.sum() > 0 else -x, lambda g, x: branch(g, x, otherwise))
    assert op_types(check(lambda x: (made.apply(x), made.apply(-x)), ROWS)).count("If") == 2


def test_loop_with_a_block():
    def forward(x):
        for _ in range(len(x)):
            x = x.sin()
        return x

    def symbolic(g, x):
        count = symbolic_opset11.size(g, x, constant(g, 0))
        result, (body,), _ = jit_utils.add_op_with_blocks(g, "Loop", count, constant(g, True), x)
        _, going, carried = (utils._add_input_to_block(body.block) for _ in range(3))
        utils._add_output_to_block(body.block, body.op("Identity", going))
        utils._add_output_to_block(body.block, body.op("Sin", carried))
        return result

    assert output_shapes(check_standard(function(forward, symbolic).apply, ROWS)) == [["n", 6]]


def test_stock_symbolic_that_loops_over_a_sequence():
    made = function(
        lambda x, counts: x.repeat_interleave(counts, 0),
        lambda g, x, counts: symbolic_opset13.repeat_interleave(g, x, counts, constant(g, 0)),
    )
    check_standard(lambda x: made.apply(x, (x[:, 0] > 0) + 1) + 1, ROWS)


def test_symbolic_attached_after_the_class_was_made_and_taken_off_again():
    made = function(lambda x: -x)
    made.symbolic = lambda g, x: g.op("vendor::Neg", x)
    assert custom_ops(check_custom(made.apply, ROWS)) == ["vendor::Neg"]
    made.symbolic = None
    assert op_types(check_standard(made.apply, ROWS)) == ["Neg"]


def test_sizes_and_lists_of_tensors_as_arguments():
    def symbolic(g, parts, rows, width, shape):
        joined = g.op("Concat", *parts, axis_i=0)
        return g.op("vendor::Fold", joined, rows, width_i=width, last_i=shape[1])

    fold = function(lambda parts, rows, width, _: torch.cat(parts).view(rows, 2 * width), symbolic)
    proto = check_custom(lambda x: fold.apply([x, -x], x.size(0), x.size(1), x.shape), ROWS)
    assert attributes(*custom_nodes(proto)) == {"width": 6, "last": 6}
    assert output_shapes(proto) == [["n", 12]]


def test_constant_argument_is_stored_once():
    table = torch.randn(6, 40)
    product = function(torch.mm, lambda g, x, table: g.op("vendor::Product", x, table))
    assert len(check_custom(lambda x: product.apply(x, table), ROWS).graph.initializer) == 1


def test_size_that_only_an_attribute_holds_is_refused():
    mark = function(lambda x, _: x, lambda g, x, rows: g.op("vendor::Mark", x, rows_i=rows))
    with pytest.raises(symport.ExportError, match=r"rows_i of vendor::Mark.*as an input"):
        check_custom(lambda x: mark.apply(x.exp(), len(x)), ROWS)


def test_probes_keep_regions_inside_a_smaller_batch():
    def forward(x, regions):
        return x[regions[:, 0].long()] + regions[:, 1:2]

    regions = tensor([[2, 0.5, 1, 4, 4], [0, 1.5, 2, 3, 6]])
    pool, axes = symport.opaque(forward), {"x": {0: "n"}}
    report = report_of(pool, torch.randn(3, 6), regions, input_names=["x"], dynamic_axes=axes)
    assert "n=1" in dict(report.verified)


def test_symbolic_that_returns_its_input_or_leaves_out_what_is_not_used():
    made = function(lambda x: (x, None, x.sum()), lambda g, x: (x, None, None))
    assert op_types(check_standard(lambda x: made.apply(x)[0].exp(), ROWS)) == ["Exp"]
    with pytest.raises(symport.ExportError, match="None for result 1, which the model uses"):
        export(lambda x: made.apply(x)[2], ROWS)


@pytest.mark.parametrize("op", ["Relu", "vendor::Relu"])
def test_symbolic_of_a_function_that_works_in_place(op):
    class Relu(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            return x.relu_()

        @staticmethod
        def symbolic(g, x):
            return g.op(op, x)

    def model(x):
        y = -x
        row = y[0]
        return Relu.apply(y) + 1, row

    assert "Identity" not in op_types(check_custom(model, ROWS))


def test_standard_nodes_around_custom_ones_are_written_as_they_are():
    def symbolic(g, x, step):
        steps = g.op("vendor::Quantize", g.op("Div", x, constant(g, step)))
        return g.op("Unsqueeze", g.op("Mul", steps, constant(g, step)), axes_i=[0])

    quantize, linear = (
        function(lambda x, step: ((x / step).round() * step)[None], symbolic),
        nn.Linear(6, 2),
    )
    for opset in (11, 20):
        model = Fn(lambda x: linear(quantize.apply(x, 0.5)), linear)
        proto = check_custom(model, ROWS, opset_version=opset)
        assert op_types(proto)[:4] == ["Div", "Quantize", "Mul", "Unsqueeze"]
        assert output_shapes(proto) == [[1, "n", 2]]


def test_element_type_that_the_symbolic_declares_is_cast_to_forwards():
    def symbolic(g, x):
        return g.op("vendor::Best", x).setType(x.type().with_dtype(torch.int32).with_sizes([None]))

    assert op_types(check_custom(function(lambda x: x.argmax(1), symbolic).apply, ROWS)) == [
        "Best",
        "Cast",
    ]


def test_registration_for_a_library_operator_by_opset(native):
    def at(version):
        @symbolic_helper.parse_args("v", "f")
        def symbolic(g, x, threshold):
            return g.op(f"vendor::Above{version}", x, threshold_f=threshold, outputs=2)

        return registered("native::above", symbolic, version)

    with at(9), at(17):
        for opset, op in ((16, "vendor::Above9"), (17, "vendor::Above17")):
            proto = check_custom(
                lambda x: torch.ops.native.above(x, 0.5), ROWS, opset_version=opset
            )
            assert (custom_ops(proto), attributes(proto.graph.node[0])) == (
                [op],
                {"threshold": 0.5},
            )


def test_symbolic_gives_the_new_value_of_an_out_buffer(native):
    def model(x):
        torch.ops.native.running_sum(x, sums := torch.empty_like(x))
        return sums

    with registered("native::running_sum", lambda g, x, out: g.op("CumSum", x, constant(g, 1))):
        assert op_types(check_standard(model, ROWS)) == ["CumSum"]


def test_registration_over_aten_operators():
    def gelu(g, x, approximate):
        assert symbolic_helper._maybe_get_const(approximate, "s") == "none"
        return g.op("com.microsoft::Gelu", x)

    def add(g, x, other, alpha):
        return g.op("Sum", x, g.op("Mul", g.op("CastLike", other, x), alpha))

    def model(x):
        return F.gelu(x + 2).relu_().view(x.size(0) + 0, 2, 3).split(1, 1)

    with (
        registered("aten::gelu", gelu),
        registered("::relu", lambda g, x: g.op("vendor::Relu", x)),
        registered("aten::add", add),
        registered("aten::view", symbolic_opset9.view),
        registered("aten::split", symbolic_opset13.split),
    ):
        proto = check_custom(model, ROWS)
    assert custom_ops(proto) == ["com.microsoft::Gelu", "vendor::Relu"]
    assert output_shapes(proto) == [["n", 1, 3]] * 2
    assert custom_ops(check_standard(model, ROWS)) == []


def test_registration_for_all_functions():
    def symbolic(g, *args, **kwargs):
        return g.op(f"vendor::{kwargs['name']}", args[0], gain_f=args[1])

    with registered("prim::PythonOp", symbolic, 1):
        scale = function(torch.mul)
        assert custom_ops(check_custom(lambda x: scale.apply(x, 2.0), ROWS)) == ["vendor::Made"]


def test_symbolic_that_disagrees_with_forward_is_caught():
    wrong = function(torch.sigmoid, lambda g, x: g.op("HardSigmoid", x))
    with pytest.raises(symport.MismatchError, match=r"Made at .*test_symbolics\.py:\d+"):
        export(lambda x: wrong.apply(x * 3), ROWS)


def test_verification_goes_on_past_a_foreign_node():
    foreign = function(torch.exp, lambda g, x: g.op("vendor::Exp", x))
    wrong = function(torch.floor, lambda g, x: g.op("Ceil", x))
    report = report_of(lambda x: foreign.apply(x).floor(), torch.randn(4))
    assert not report.is_verified and "agrees with PyTorch on the rest" in report.runtime
    assert any("were not run" in note for note in report.notes)
    with pytest.raises(symport.MismatchError):
        export(lambda x: wrong.apply(foreign.apply(x)), ROWS)


PLACEHOLDERS = {
    "torch": lambda x: torch.rand(len(x)),
    "empty": lambda x: x.new_empty(len(x)),
    "numpy": lambda x: tensor(np.random.rand(len(x))).float(),
    "python": lambda x: torch.full([len(x)], random.random()),
}


@pytest.mark.parametrize("source", PLACEHOLDERS)
def test_random_forward_is_no_oracle(source):
    made = function(
        PLACEHOLDERS[source], lambda g, x: g.op("ReduceMax", x, axes_i=[1], keepdims_i=0)
    )
    x = torch.randn(5, 6)
    assert any("Made" in note and "not compared" in note for note in report_of(made.apply, x).notes)
    proto = export(lambda x: made.apply(x) + 1, ROWS)
    torch.testing.assert_close(run(stock_session(proto), x), [x.amax(1) + 1])


@pytest.mark.parametrize("source", ["torch", "empty"])
def test_session_does_not_pass_off_placeholders_as_results(source):
    made = function(PLACEHOLDERS[source], lambda g, x: g.op("TRT::Score", x))
    proto = export(lambda x: made.apply(x) + 1, ROWS)
    assert output_shapes(proto) == [["n"]]
    with pytest.raises(Exception, match="TRT:Score"):
        symport.session(proto.SerializeToString())


def test_standard_operator_without_a_reference_kernel_is_reported():
    def symbolic(g, x):
        return g.op("CenterCropPad", x, constant(g, [2]), axes_i=[1])

    crop = function(lambda x: x[:, 2:4], symbolic)
    assert op_types(check_standard(crop.apply, ROWS)) == ["CenterCropPad"]
    assert any("no reference kernel" in x for x in report_of(crop.apply, torch.randn(2, 6)).notes)


@pytest.mark.parametrize(
    ("symbolic", "message"),
    [
        (
            lambda g, x: g.op("Neg", x, axis=1),
            r"ValueError at .*test_symbolics.py:\d+: Invalid attr",
        ),
        (lambda g: None, "TypeError.*1 positional argument"),
        (lambda g, x: None, "returns None"),
        (lambda g, x: g.op("Negate", x), 'g.op."vendor::Negate"'),
        (lambda g, x: g.op("Shape", x), r"int64\[2\] where PyTorch gives float32\[3, 6\]"),
        (lambda g, x: g.op("Transpose", x, perm_i=[0, 5]), "Transpose"),
        (lambda g, x: g.op("vendor::Neg", x), 'vendor::Neg, and custom_ops="forbid"'),
    ],
)
def test_faulty_symbolic_is_a_clear_error(symbolic, message):
    with pytest.raises(symport.ExportError, match=message):
        export(function(torch.neg, symbolic).apply, ROWS, custom_ops="forbid")
