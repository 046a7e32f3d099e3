"""Arguments and results of any structure, and the names and shapes that the file declares."""

import collections
import dataclasses
import io

import onnx
import pytest
import symport
import torch
from support import declared_shape, export, floats, stock_session
from torch import nn

Pair = collections.namedtuple("Pair", ["left", "right"])


@dataclasses.dataclass
class Boxes:
    corners: torch.Tensor
    scores: torch.Tensor | None = None


def exported(model, args, **options):
    symport.export(model, args, file := io.BytesIO(), **options)
    return onnx.load_from_string(file.getvalue())


def names(values):
    return [value.name for value in values]


def test_nested_arguments_and_results_are_named_by_their_keys():
    class Model(nn.Module):
        def forward(self, batch, pair, boxes, nothing, gain, *, bias):
            assert isinstance(pair, Pair) and nothing is None
            total = batch["a"] + 2 * batch["b"][1] + 3 * pair.right + 4 * boxes.corners
            return {"total": total * gain + bias, "loss": None, "boxes": Boxes(-bias)}

    a, b0, b1, left, right, corners, bias = values = torch.randn(7, 2)
    args = {"a": a, "b": [b0, b1]}, Pair(left, right), Boxes(corners), None, 0.5
    proto = exported(Model(), args, kwargs={"bias": bias})
    inputs = ["batch_a", "batch_b_0", "batch_b_1", "pair_left", "pair_right", "boxes_corners"]
    assert names(proto.graph.input) == [*inputs, "bias"]
    assert names(proto.graph.output) == ["total", "boxes_corners_"]
    got = stock_session(proto).run(None, dict(zip([*inputs, "bias"], values.numpy(), strict=True)))
    torch.testing.assert_close(torch.from_numpy(got[0]), Model()(*args, bias=bias)["total"])


def test_an_input_or_a_weight_may_be_an_output_and_one_result_may_be_two():
    layer = nn.Linear(2, 2)

    def model(x):
        y = x.relu()
        return x, y, y, layer.bias

    x = torch.randn(2)
    got = stock_session(exported(model, x)).run(None, {"x": x.numpy()})
    torch.testing.assert_close([torch.from_numpy(each) for each in got], list(model(x)))


def test_declared_shapes_are_expressions_of_the_users_axes():
    def model(x):
        return x.flatten(0, 1), torch.cat([x, x[:, :1]], 1).mT, x[x > 0], x.sum(1)

    shapes = [declared_shape(value) for value in export(model, floats("n", "t", 4)).graph.output]
    assert shapes[0] == ["n*t", 4]
    assert shapes[1][:2] == ["n", 4] and "t" in shapes[1][2]
    assert shapes[2][0] not in ("n", "t") and isinstance(shapes[2][0], str)
    assert shapes[3] == ["n", 4]


def test_a_size_among_the_results_is_an_output():
    proto = export(lambda x: (x + 1, x.size(0)), floats("n", 4))
    assert stock_session(proto).run(None, {"in0": torch.ones(7, 4).numpy()})[1] == 7


def test_a_transformers_cache_goes_in_and_out():
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(n_layer=1, n_head=2, n_embd=8, vocab_size=20, n_positions=32)
    model = transformers.GPT2LMHeadModel(config).eval()

    def step(length, past):
        with torch.no_grad():
            cache = model(torch.randint(20, (2, past))).past_key_values
        return {"input_ids": torch.randint(20, (2, length)), "past_key_values": cache}

    inputs = ["ids", "keys", "values"]
    axes = {"ids": {1: "length"}, "keys": {2: "past"}, "values": {2: "past"}}
    proto = exported(model, (), kwargs=step(2, 3), input_names=inputs, dynamic_axes=axes)
    given = step(1, 7)
    layer = given["past_key_values"].layers[0]
    tensors = given["input_ids"], layer.keys, layer.values
    got = stock_session(proto).run(
        None, {k: v.numpy() for k, v in zip(inputs, tensors, strict=True)}
    )
    assert names(proto.graph.output)[0] == "logits"
    assert [each.shape for each in got] == [(2, 1, 20), (2, 2, 8, 4), (2, 2, 8, 4)]
    torch.testing.assert_close(torch.from_numpy(got[0]), model(**given).logits)


class Slotted:
    __slots__ = ("__hidden", "points", "unset")

    def __init__(self, points, hidden):
        self.points, self.__hidden = points, hidden

    def total(self):
        return self.points + self.__hidden


def test_an_object_with_slots_is_taken_apart():
    result = symport.export(lambda cloud: cloud.total(), Slotted(torch.ones(2), torch.ones(2)))
    other = Slotted(torch.rand(2), torch.rand(2))
    assert len(result.inputs) == 2
    torch.testing.assert_close(result(other)[0], other.total())


def test_a_graph_object_is_taken_apart_although_it_can_be_called():
    data = pytest.importorskip("torch_geometric.data")

    def model(graph):
        return data.Data(x=graph.x[graph.edge_index[0]] * 2)

    def graph(nodes):
        return data.Data(x=torch.randn(nodes, 2), edge_index=torch.randint(nodes, (2, 5)))

    result, other = symport.export(model, graph(4)), graph(4)
    assert len(result.inputs) == 2
    torch.testing.assert_close(result(other), (model(other).x,))


def test_a_function_among_the_arguments_keeps_its_tensors():
    class Shift:
        def __init__(self):
            self.by = torch.ones(2)

        def __call__(self, x):
            return x + self.by

    assert symport.export(lambda x, shift: shift(x), (torch.ones(2), Shift())).inputs == ["x"]


def test_one_label_on_two_axes_is_checked():
    args, axes = (torch.randn(3, 4), torch.randn(3, 4)), {"x": {0: "n"}, "y": {0: "n"}}
    result = symport.export(lambda x, y: x[: len(y)], args, dynamic_axes=axes)
    assert result(torch.ones(5, 4), torch.ones(5, 4))[0].shape == (5, 4)
    with pytest.raises(Exception, match=r"y.shape\[0\] == x.shape\[0\], as both are called n"):
        result(torch.ones(5, 4), torch.ones(2, 4))


def test_axes_for_an_output_that_is_an_input_passed_through_are_refused():
    def model(features):
        return {**features, "twice": features["ids"] * 2}

    with pytest.raises(symport.ExportError, match="the input 'features_ids' passed through"):
        symport.export(model, ({"ids": torch.ones(2, 5)},), dynamic_axes={"ids": {0: "batch"}})


def test_an_output_keeps_an_inputs_label_through_a_broadcast():
    def model(x, positions):
        return x + positions[-x.size(0) :]

    axes = {"x": {0: "length"}, "positions": {0: "total"}, "y": {0: "length"}}
    exported = symport.export(
        model, (torch.ones(5), torch.ones(8)), output_names=["y"], dynamic_axes=axes
    )
    assert exported.model_proto.graph.output[0].type.tensor_type.shape.dim[0].dim_param == "length"
