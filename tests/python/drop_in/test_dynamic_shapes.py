import dataclasses

import pytest
import symport
import torch
from support import Fn, declared_shape
from torch import nn
from torch.export import Dim

N, T = Dim("n"), Dim("t")


def shapes(model, args, dynamic_shapes, **options):
    result = symport.export(model, args, dynamic_shapes=dynamic_shapes, **options)
    return [declared_shape(value) for value in result.model_proto.graph.input]


def ones(*sizes):
    return torch.ones(sizes)


@dataclasses.dataclass
class Pair:
    first: torch.Tensor
    second: torch.Tensor


def named(x, y=None, z=None):
    return x.sum() + y.sum() + z.sum()


def starred(x, *rest, **more):
    return sum(tensor.sum() for tensor in (x, *rest, *more.values()))


def nested(parts, pair):
    return parts["a"][0].sum() + parts["a"][1].sum() + pair.first.sum() + pair.second.sum()


def test_by_name_and_in_the_order_of_the_signature():
    kwargs = {"z": ones(4), "y": ones(3)}
    for spec in ({"x": {0: N}, "y": (T,), "z": None}, [(N,), {-1: "t"}, {0: Dim.STATIC}]):
        assert shapes(named, ones(2), spec, kwargs=kwargs) == [["n"], [4], ["t"]]


@pytest.mark.parametrize(
    "spec",
    [
        {"x": None, "rest": ((N,),), "more": {"k": {0: T}}},
        (None, ({0: N},), {"k": {0: T}}),
        (None, {0: N}, (T,)),
        {"input_1": {0: N}, "k": {0: T}},
    ],
)
def test_star_arguments(spec):
    assert shapes(starred, (ones(2), ones(3)), spec, kwargs={"k": ones(4)}) == [[2], ["n"], ["t"]]


def test_containers():
    args = {"a": [ones(2), ones(3)]}, Pair(ones(4), ones(5))
    spec = {"parts": {"a": [None, {0: N}]}, "pair": [{0: T}, (5,)]}
    assert shapes(nested, args, spec) == [[2], ["n"], ["t"], [5]]


def test_shapes_collection():
    args, collection = (ones(2), ones(3), ones(4)), torch.export.ShapesCollection()
    collection[args[1]] = {0: N}
    assert shapes(named, args, collection) == [[2], ["n"], [4]]


def test_derived_dims_are_verified_together():
    def model(x, y, z):
        return torch.cat([x, x]) + y + z[1:].sum(), torch.cat([z, z]), x + z[1:]

    args = torch.randn(3), torch.randn(6), torch.randn(4)
    result = symport.export(model, args, dynamic_shapes=((N,), (2 * N,), (N + 1,)))
    assert not result.unverified_axes and "2*n=8, n=4, n + 1=5" in dict(result.verified)
    assert declared_shape(result.model_proto.graph.output[1]) == ["2*(n + 1)"]
    other = torch.randn(5), torch.randn(10), torch.randn(6)
    torch.testing.assert_close(result(*other), model(*other))


def test_a_multiple_of_a_size_that_no_input_has():
    result = symport.export(lambda x: x.view(-1, 7).sum(0), ones(14), dynamic_shapes=((7 * N,),))
    assert not result.unverified_axes
    assert result(ones(35))[0].tolist() == [5] * 7


def test_only_sizes_in_the_range_are_run():
    seen = []

    def model(x):
        seen.append(x.detach())
        return x.sin()

    result = symport.export(model, ones(4), dynamic_shapes=((Dim("n", min=2, max=4),),))
    assert set(map(len, seen)) == {3, 4} and not result.unverified_axes


def test_a_branch_outside_the_range_is_kept():
    def model(x):
        return x.sin() if x.size(0) > 1 else x.cos()

    result = symport.export(model, ones(4), dynamic_shapes=((Dim("n", min=2, max=4),),))
    for x in (ones(1), ones(2)):
        torch.testing.assert_close(result(x)[0], model(x))


def test_auto_is_static_where_the_model_fixes_it():
    model = nn.Linear(4, 3)
    assert shapes(model, ones(2, 4), ((Dim.AUTO, Dim.AUTO),)) == [["input_dim_0", 4]]
    assert shapes(model, ones(2, 4), ({0: Dim.DYNAMIC},)) == [["input_dim_0", 4]]
    with pytest.raises(symport.ExportError, match=r"input_dim_1 is Dim\.DYNAMIC"):
        shapes(model, ones(2, 4), ({1: Dim.DYNAMIC},))


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"w": {0: N}}, "'w'"),
        (({0: N},), "1 entries"),
        (({1: N}, None, None), "axis 1"),
        (((N, T), None, None), "tuple of 1"),
        ((N, None, None), "needs a dict"),
        (({0: 5}, None, None), "fixes axis 0 of 'x' at 5"),
        (({0: 1.5}, None, None), "not a Dim"),
        (({0: Dim("n", min=3)}, None, None), "is 2 in the example"),
        ((None, {0: 2 * N}, None), "is 3 in the example"),
        (({0: N}, None, {0: 3 * N + 1}), "does not allow"),
        (({0: N}, {0: N}, None), "one size"),
    ],
)
def test_mistakes(spec, words):
    with pytest.raises(symport.ExportError, match=words):
        shapes(named, (ones(2), ones(3), ones(4)), spec)


def test_a_number_cannot_be_dynamic():
    with pytest.raises(symport.ExportError, match="as a tensor"):
        shapes(Fn(torch.mul), (ones(2), 3), (None, Dim.DYNAMIC))
