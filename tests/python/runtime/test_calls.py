import collections
import json

import pytest
import torch
from symport._calls import FunctionCall, MissingFunction, qualified_name

Pair = collections.namedtuple("Pair", "left right")


def capture(function, *args, **kwargs):
    return FunctionCall.capture(function, args, kwargs, lambda tensor: tensor.dim() == 0)


def test_structure_survives_the_stored_form():
    x, y = torch.ones(2), torch.zeros(3)
    plain = (None, True, 2**60 + 1, 0.1, float("-inf"), "text", torch.half, slice(1, None))
    args = (x, [y, (x,)], {3: torch.Size([1, 2]), "on": torch.device("cpu")}, plain, Pair(x, 1))
    call, tensors = capture(print, *args, layout=torch.channels_last)
    assert [id(tensor) for tensor in tensors] == [id(x), id(y)]
    call.remember()
    rebuilt, kwargs = FunctionCall.restore(print, call.arguments).bind(tensors)
    assert repr(rebuilt) == repr(args)
    assert kwargs == {"layout": torch.channels_last}


def test_run_gives_results_and_then_written_inputs():
    class Step(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, count):
            assert type(count) is int
            return x.add_(count) * 2, None, "text", x.sum()

    x = torch.ones(2)
    call, tensors = capture(Step, x, torch.tensor(3))
    assert [t.tolist() for t in call.run(tensors, [0])] == [[8, 8], 8, [4, 4]]
    assert x.tolist() == [1, 1]


def test_complex_tensors_travel_as_pairs():
    call, _ = capture(lambda z: (z * 1j).conj(), torch.ones(1, dtype=torch.complex64))
    assert call.run([torch.tensor([[1.0, 2.0]])], [])[0].tolist() == [[-2, -1]]


def test_a_device_that_is_missing_here_is_replaced():
    def moved(x, device):
        assert x.device.type == device.type
        return x + 1

    stored = {"args": [{"tensor": [0, "cuda:99"]}, {"device": "cuda:99"}], "kwargs": {}}
    call = FunctionCall.restore(moved, json.dumps(stored))
    assert call.run([torch.ones(1)], [])[0].tolist() == [2]


def test_an_object_of_another_process_is_refused():
    call, _ = capture(print, torch.tanh)
    call.remember()
    assert FunctionCall.restore(print, call.arguments).bind([]) == ((torch.tanh,), {})
    elsewhere = json.dumps({"args": [{"object": ["0-0", "Config"]}], "kwargs": {}})
    with pytest.raises(MissingFunction, match=r"builtins\.print .* Config"):
        FunctionCall.restore(print, elsewhere)


def test_stored_arguments_cannot_name_other_parts_of_torch():
    with pytest.raises(ValueError, match="load"):
        FunctionCall.restore(print, json.dumps({"args": [{"torch": "load"}], "kwargs": {}}))


def test_functions_of_one_name_are_remembered_apart():
    first, second = (capture(lambda: None)[0] for _ in range(2))
    assert [first.remember(), second.remember()] == [first.name, f"{first.name}#2"]
    assert first.remember() == first.name


def test_name_of_an_extension_function(native):
    assert qualified_name(native.softsign) == "native_kernels.softsign"
