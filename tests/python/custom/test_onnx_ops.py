"""Nodes that a model writes with torch.onnx.ops.symbolic and symbolic_multi_out."""

import io

import onnx
import pytest
import support
import symport
import torch
from custom_support import (
    ROWS,
    attributes,
    custom_nodes,
    expects_custom_nodes,
    output_shapes,
    report_of,
)
from torch.onnx.ops import symbolic, symbolic_multi_out

X = torch.linspace(-1, 1, 12).reshape(2, 6)


def like(x, op, attrs=None, inputs=(), **options):
    return symbolic(op, (x, *inputs), attrs, dtype=x.dtype, shape=x.shape, **options)


def run(proto, x):
    return support.run(support.stock_session(proto), x)


def test_standard_node_under_the_hook():
    def model(x):
        if torch.onnx.is_in_onnx_export():
            return like(x, "LeakyRelu", {"alpha": 0.25}, version=16) + 1
        return torch.nn.functional.leaky_relu(x, 0.25) + 1

    with symport.hook():
        torch.onnx.export(support.Fn(model), (X,), file := io.BytesIO(), input_names=["in0"])
    proto = onnx.load_from_string(file.getvalue())
    assert support.op_types(proto) == ["LeakyRelu", "Add"]
    torch.testing.assert_close(run(proto, X), [model(X)])
    assert not like(X, "Relu").any()


def test_a_node_is_held_to_the_code_that_it_stands_for():
    def model(x):
        return like(x, "Abs") if torch.onnx.is_in_onnx_export() else x.relu()

    with pytest.raises(symport.MismatchError, match="Check the Abs"):
        report_of(model, X, in_onnx_export=True)


def test_another_route_for_export_is_exported_and_named():
    def model(x):
        return x.softmax(1) if torch.onnx.is_in_onnx_export() else x + 0

    with pytest.warns(symport.ExportWarning, match="another answer on the example"):
        proto = support.export(model, ROWS, in_onnx_export=True)
    torch.testing.assert_close(run(proto, X), [X.softmax(1)])


def test_what_follows_a_standard_node_sees_its_values():
    def model(x):
        clipped = like(x, "Clip", inputs=(None, torch.tensor(0.5), None))
        return clipped[clipped > 0]

    proto = support.export(model, ROWS, custom_ops="forbid")
    torch.testing.assert_close(run(proto, X), [X.clamp(max=0.5)[X > 0]])
    assert symport.export(model, X)(X)[0].numel() == 6


def test_several_outputs_in_the_form_of_an_older_opset():
    def model(x):
        shape = (x.size(0), 2)
        return symbolic_multi_out(
            "ai.onnx::TopK", (x,), {"k": 2}, dtypes=(x.dtype, 7), shapes=(shape, shape), version=1
        )

    proto = support.export(model, ROWS)
    assert output_shapes(proto) == [["n", 2], ["n", 2]]
    torch.testing.assert_close(run(proto, X), list(X.topk(2)))


@expects_custom_nodes
@pytest.mark.parametrize("through_program", [False, True])
def test_vendors_node_is_written_as_given(through_program):
    given = {"i": 3, "f": 0.5, "s": "é", "b": True, "is": [1, 2], "fs": [1.5], "ss": ["a", "b"]}
    notes = {"name": "mine", "layer": "7"}

    def model(x):
        wide, count = symbolic_multi_out(
            "com.acme::Widen",
            (x, None, x.relu(), None),
            given,
            dtypes=(torch.float32, torch.int32),
            shapes=((2 * x.size(0), 6), ()),
            version=4,
            metadata_props=notes,
        )
        return wide.tanh(), count

    if through_program:
        axes = {"args": ({0: torch.export.Dim("n")},)}
        model = torch.export.export(support.Fn(model), (X,), dynamic_shapes=axes)
    report = symport.export(
        model, X, file := io.BytesIO(), input_names=["x"], dynamic_axes={"x": {0: "n"}}
    )
    proto = onnx.load_from_string(file.getvalue())
    onnx.checker.check_model(proto, full_check=True)
    (node,) = custom_nodes(proto)
    assert (node.domain, node.op_type) == ("com.acme", "Widen")
    assert [bool(name) for name in node.input] == [True, False, True]
    assert attributes(node) == given | {"s": "é".encode(), "ss": [b"a", b"b"]}
    assert {entry.key: entry.value for entry in node.metadata_props} == notes
    assert {entry.domain: entry.version for entry in proto.opset_import}["com.acme"] == 4
    assert output_shapes(proto) == [["2*n", 6], []]
    assert "not compared" in str(report)


@expects_custom_nodes
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.bool])
def test_vendors_node_is_never_said_to_agree(dtype):
    report = report_of(lambda x: symbolic("acme::Op", (x,), dtype=dtype, shape=x.shape), X)
    assert "Not verified" in str(report) and "agrees" not in str(report)


@expects_custom_nodes
def test_node_of_onnx_runtime_is_not_held_to_its_placeholder():
    def model(x):
        hashed = symbolic(
            "com.microsoft::MurmurHash3",
            (x.int(),),
            {"positive": 0},
            dtype=torch.int32,
            shape=x.shape,
        )
        return hashed, x.relu()

    assert "not compared" in str(report_of(model, X))


def test_metadata_of_a_standard_node():
    proto = support.export(lambda x: like(x, "Relu", metadata_props={"a": "b"}), ROWS)
    assert [(x.key, x.value) for x in proto.graph.node[0].metadata_props] == [("a", "b")]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x: like(x, "Mystery"), "Give the node a domain"),
        (lambda x: like(x, "IsNaN"), "declares torch.float32 .* gives torch.bool"),
        (lambda x: like(x, "acme::Op", {"rows": x.size(0)}), "attribute rows .* is fixed"),
        (lambda x: like(like(x, "a::A", version=1), "a::B", version=2), "a file has one"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(symport.ExportError, match=message):
        support.export(model, ROWS)
