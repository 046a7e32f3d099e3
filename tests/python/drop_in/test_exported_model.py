"""An ExportedModel saves what was verified, and runs on nothing but what it is given."""

import io

import numpy as np
import onnx
import pytest
import symport
import torch
from support import stock_session
from torch import nn

X = torch.linspace(-1, 1, 24).reshape(2, 3, 4)


def ports(file):
    return [x.name for x in onnx.load_from_string(file.getvalue()).graph.input]


def answer(file, **feed):
    session = stock_session(onnx.load_from_string(file.getvalue()))
    return torch.from_numpy(session.run(None, {k: x.numpy() for k, x in feed.items()})[0])


@pytest.mark.parametrize(
    "write", [lambda x: x.data.mul_(2), lambda x: x.detach().numpy().put(0, 5)]
)
def test_a_write_that_pytorch_does_not_count_is_noticed(write):
    net, tables = nn.Linear(4, 4), {"shift": torch.ones(4)}
    for tensor, name in ((net.weight, "'net.weight'"), (tables["shift"], "a tensor that")):
        exported = symport.export(lambda x: net(x) + tables["shift"], X)
        exported.save(io.BytesIO())
        write(tensor)
        with pytest.raises(symport.ExportError, match=f"{name}.* has changed"):
            exported.save(io.BytesIO())


@pytest.mark.parametrize(
    "option", [{"include_initializers": False}, {"keep_initializers_as_inputs": True}]
)
def test_weights_that_become_inputs_are_those_of_the_state_dict(option):
    net = nn.Sequential(nn.Conv1d(3, 3, 1), nn.BatchNorm1d(3), nn.Linear(4, 4))
    exported = symport.export(net, X)
    exported.save(file := io.BytesIO(), **option)
    weights = {k: x for k, x in net.state_dict().items() if x.is_floating_point()}
    assert ports(file) == ["input", *weights]
    torch.testing.assert_close(answer(file, input=X, **weights), net.eval()(X))
    net[1].eps = 1.0
    with pytest.raises(symport.ExportError, match=r"'1\.eps' has changed"):
        exported.save(io.BytesIO(), **option)


def test_without_params_a_file_has_no_weight_of_any_module_and_keeps_other_tensors():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain, self.shift = nn.Parameter(torch.rand(4)), torch.rand(4)
            self.register_buffer("scale", torch.rand(4), persistent=False)

        def forward(self, x):
            return far["layer"](near(x)) * far["gain"] * self.gain * self.scale + self.shift

    near = nn.Linear(4, 4, bias=False)
    far = {"layer": nn.Linear(4, 4, bias=False), "gain": nn.Parameter(torch.rand(4))}
    symport.export(net := Net(), X, file := io.BytesIO(), export_params=False)
    weights = [x.detach() for x in (net.gain, near.weight, far["layer"].weight, far["gain"])]
    assert ports(file) == ["x", "gain", "near.weight", "Linear_2.weight", "weight"]
    assert not any(x.numpy().tobytes() in file.getvalue() for x in weights)
    feed = dict(zip(ports(file), [X, *weights], strict=True))
    torch.testing.assert_close(answer(file, **feed), net(X))


def test_quantized_weights_are_not_stored_in_a_file_without_params():
    net = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(4, 4)))
    with pytest.raises(symport.ExportError, match=r"export_params=False.*'0\._packed_params"):
        symport.export(net, X, io.BytesIO(), export_params=False)


def mixed(x, parts, gain=1.0, shift=None):
    return (x + parts["a"] - parts["b"]) * gain + shift


PARTS = {"a": X.sin(), "b": X.cos()}


@pytest.fixture(scope="module")
def exported():
    return symport.export(mixed, (X, PARTS), kwargs={"shift": X.exp(), "gain": 2.0})


def test_arguments_and_keys_go_by_name(exported):
    turned = {"b": X * 3, "a": X * 5}
    wanted = (mixed(X, turned, 2.0, -X),)
    torch.testing.assert_close(exported(shift=-X, gain=2.0, parts=turned, x=X), wanted)
    torch.testing.assert_close(exported(X, turned, 2.0, -X), wanted)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"gain": 2.0}, "'shift' is missing"),
        ({"gain": 2.0, "shfit": X}, "no argument 'shfit'"),
        ({"gain": 3.0, "shift": X}, "'gain' is 3.0, and the graph has the example's 2.0"),
        ({"shift": X}, "'gain' is 1.0"),
        ({"gain": 2.0, "shift": np.ones(4)}, "torch.from_numpy"),
        ({"gain": 2.0, "shift": X, "parts": {"a": X, "c": X}}, "has the parts"),
    ],
)
def test_nothing_is_filled_in_from_the_example(exported, keywords, cause):
    with pytest.raises(TypeError, match=cause):
        exported(**{"x": X, "parts": PARTS} | keywords)


def test_tensors_alone_are_the_graphs_inputs():
    exported = symport.export(lambda x, pair: x + pair[0] - pair[1], (X, (X, X)))
    torch.testing.assert_close(exported(X, X * 2, X * 5)[0], X * -2)


def test_numbers_and_arrays_among_the_results_are_outputs():
    exported = symport.export(lambda x: {"y": x + 1, "more": (3, np.arange(2.0), True)}, X)
    assert exported.outputs == ["y", "more_0", "more_1", "more_2"]
    assert [x.tolist() for x in exported(X)[1:]] == [3, [0, 1], True]


def test_a_result_that_numpy_computes_is_refused():
    with pytest.raises(symport.ExportError):
        symport.export(lambda x: (x + 1, np.tanh(x.numpy())), X, verify=False)
