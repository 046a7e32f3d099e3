import inspect

import onnx
import pytest
import symport
import torch
from symport import testing
from symport.testing import assert_exports
from torch import nn

X = torch.linspace(-2, 2, 12).reshape(3, 4)
DYNAMIC = {"input_names": ["x"], "dynamic_axes": {"x": {0: "n"}}}


def test_each_opset_and_size_is_run():
    seen = set()

    def model(x):
        seen.add(int(x.size(0)))
        return nn.functional.layer_norm(x, [4])

    reports = assert_exports(model, X, opsets=[13, 20], sizes=[{"n": 40}], **DYNAMIC)
    assert [report.opset for report in reports] == [13, 20] and 40 in seen


def stages(x):
    y = x.exp() + 1
    y = y.sin()
    return (y * 3).tanh()


@pytest.fixture
def runtime_with_a_wrong_sine(monkeypatch):
    """A file that ONNX Runtime computes otherwise than the export verified."""

    def export(model, args, path, **options):
        report = symport.export(model, args, path, **options)
        proto = onnx.load(path)
        next(node for node in proto.graph.node if node.op_type == "Sin").op_type = "Cos"
        onnx.save(proto, path)
        return report

    monkeypatch.setattr(testing, "export", export)


def test_a_failure_names_the_node_and_its_line(runtime_with_a_wrong_sine):
    line = inspect.getsourcelines(stages)[1] + 2
    with pytest.raises(AssertionError, match=rf"(?s)opset 17.*aten::sin at .*exports\.py:{line}\."):
        assert_exports(stages, X, opsets=[17], **DYNAMIC)


def test_a_size_that_the_export_never_saw():
    class Long(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * (2 if len(x) > 30 else 1))
        symbolic = staticmethod(lambda g, x: g.op("Identity", x))

    model = Long.apply
    with pytest.raises(AssertionError, match=r"differs  n=31: 'output' is off"):
        assert_exports(model, X, sizes=[{"n": 5}, {"n": 31}], **DYNAMIC)


def test_a_refusal_is_a_failure():
    with pytest.raises(AssertionError, match=r"(?s)does not export.*exports\.py"):
        assert_exports(lambda x: symport.opaque(torch.sin)(x), X, custom_ops="forbid")


def test_an_axis_that_cannot_vary_is_a_failure():
    with pytest.raises(AssertionError, match="No other size could be run of: n"):
        assert_exports(lambda x: X.T @ x, X, **DYNAMIC)


def test_dynamic_shapes_with_rules():
    n, auto = torch.export.Dim("n", max=4), torch.export.Dim.AUTO
    shapes = {0: n, 1: auto}, {0: 2 * n}
    args = X, torch.cat([X, X])
    (report,) = assert_exports(lambda x, y: x.repeat(2, 1) * y, args, dynamic_shapes=shapes)
    assert "2*n=8, n=4, x_dim_1=4" in dict(report.verified)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.half, torch.cfloat, torch.bool])
def test_element_types_reach_the_runtime(dtype):
    def model(x, scalar):
        return x * scalar, scalar

    args = X.to(dtype).T, torch.tensor(3).to(dtype)
    assert_exports(model, args, verify="onnxruntime", **DYNAMIC)
    torch.testing.assert_close(
        symport.export(model, args)(*args), tuple(symport._C.as_stored(model(*args)))
    )


def test_an_unknown_axis_is_a_mistake():
    with pytest.raises(ValueError, match="'batch' is not among"):
        assert_exports(stages, X, sizes=[{"batch": 2}], **DYNAMIC)


@pytest.mark.parametrize(
    "option",
    [{"opsets": 17}, {"opsets": []}, {"sizes": {"n": 2}}, {"optional_sizes": [{"n": -1}]}],
)
def test_an_option_of_the_wrong_form_is_a_mistake(option):
    with pytest.raises(ValueError, match=f"^{next(iter(option))} must be like"):
        assert_exports(stages, X, **option, **DYNAMIC)


def test_a_destination_is_a_mistake():
    with pytest.raises(ValueError, match="takes no f"):
        assert_exports(stages, X, f="model.onnx")


def test_outputs_are_paired_by_the_names_that_they_were_given():
    assert_exports(lambda x: {"a": x.sin(), "b": x.cos()}, X, output_names=["b", "a"])


def test_custom_nodes_state_numbers_and_random_outputs():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.ones(()))

        def forward(self, x, *, gain):
            self.calls += 1
            return (
                symport.opaque(torch.sin)(x) * self.calls * gain,
                torch.rand_like(x),
                x.size(0),
                7,
            )

    with pytest.warns(symport.ExportWarning):
        (report,) = assert_exports(Counting(), X, kwargs={"gain": X[0]}, state="io", **DYNAMIC)
    assert report.inputs == ["x", "gain", "calls"] and len(report.outputs) == 5


@pytest.mark.parametrize("model", [torch.rand_like, lambda x: x[x > 1e6], lambda x: x * torch.nan])
def test_a_comparison_of_nothing_is_a_failure(model):
    with pytest.raises(AssertionError, match="No value could be compared"):
        assert_exports(model, X, verify=False, **DYNAMIC)


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: nn.functional.dropout(x, 0.01, training=True),
        lambda x: torch.where(torch.rand_like(x) < 0.01, 0, x),
        lambda x: torch.multinomial((x * 3).softmax(1), 1).float(),
        lambda x: (x * 3 + torch.randn_like(x)).argmax(1, keepdim=True).float(),
    ],
)
def test_rare_draws_excuse_the_elements_that_they_reach(draw):
    def model(x):
        return torch.cat([x.cos(), draw(x)], 1)

    assert_exports(model, X, sizes=[{"n": 500}], **DYNAMIC)


def test_a_draw_excuses_no_other_element(runtime_with_a_wrong_sine):
    with pytest.raises(AssertionError, match="differs from PyTorch"):
        assert_exports(lambda x: torch.cat([x.sin(), torch.rand_like(x)]), X)


def test_a_seeded_draw_excuses_nothing(runtime_with_a_wrong_sine):
    def model(x):
        return x.sin() + torch.rand(3, 4, generator=torch.Generator().manual_seed(3))

    with pytest.raises(AssertionError, match="differs from PyTorch"):
        assert_exports(model, X)
