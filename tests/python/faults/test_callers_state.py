"""An export leaves the model, its inputs, PyTorch and other exports as they were."""

import copy
import gc
import io
import random
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import symport
import torch
from support import Fn
from torch import nn

X = torch.linspace(-1, 1, 12).reshape(3, 4)


def test_modes_statistics_gradients_and_inputs_are_kept():
    model = nn.Sequential(nn.ELU(inplace=True), nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())
    model[3].eval()
    model[1].bias.requires_grad_(False)
    model(X.clone()).square().sum().backward()
    x = X.clone()

    def state():
        tensors = [(t.requires_grad, t.grad) for t in model.parameters()]
        return copy.deepcopy([x, tensors, model.state_dict(), [m.training for m in model]])

    before = state()
    for training in torch.onnx.TrainingMode.__members__.values():
        symport.export(model, x, io.BytesIO(), training=training)
        torch.testing.assert_close(state(), before, rtol=0, atol=0)
    assert torch.is_grad_enabled()


def test_generators_are_kept():
    def states():
        return torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()

    before = states()
    symport.export(lambda x: x + torch.rand_like(x), X, io.BytesIO())
    assert states() == before


def test_the_models_own_error_arrives_as_itself_and_unpatches_pytorch():
    error = KeyError("from the model")

    def fail(x):
        raise error

    before = dict(vars(torch.Tensor)), dict(vars(nn.Module))
    with pytest.raises(KeyError) as caught:
        symport.export(fail, X, io.BytesIO(), in_onnx_export=True)
    assert caught.value is error and (vars(torch.Tensor), vars(nn.Module)) == before
    assert not torch.jit.is_tracing() and not torch.onnx.is_in_onnx_export()
    assert torch.equal(symport.export(torch.neg, X)(X)[0], -X)


def test_threads_export_and_run_at_once():
    inside, finished = threading.Event(), threading.Event()

    def waiting(x):
        inside.set()
        finished.wait(10)
        return x * 2

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(symport.export, waiting, X, opset_version=13)
        inside.wait(10)
        second = pool.submit(symport.export, torch.neg, X, opset_version=18)
        assert type(X[0, 0].item()) is float and not torch.jit.is_tracing()
        finished.set()
    assert (first.result().opset, second.result().opset) == (13, 18)
    assert torch.equal(first.result()(X)[0], X * 2) and torch.equal(second.result()(X)[0], -X)


def test_a_report_does_not_keep_the_model():
    layer = nn.Linear(4, 4)
    weight = weakref.ref(layer.weight.untyped_storage())
    report = symport.export(Fn(layer, layer), X, io.BytesIO())
    del layer
    gc.collect()
    assert weight() is None and report.verified


def test_a_module_that_a_function_closes_over_is_left_as_it_was():
    class Shrinking(torch.nn.Linear):
        window = 3

        def forward(self, x):
            self.window = min(self.window, len(x))
            return super().forward(x[: self.window])

    model, x = Shrinking(2, 2), torch.randn(5, 2)
    model(x).sum().backward()
    symport.export(lambda x: model(x), x, dynamic_axes={"x": [0]})
    assert model.window == 3 and type(model.window) is int
    assert model.weight.grad is not None


def test_a_module_that_a_function_closes_over_keeps_its_weights_and_its_mode():
    model = nn.Sequential(nn.Embedding(9, 4, max_norm=0.1), nn.BatchNorm1d(4))
    before = copy.deepcopy(model.state_dict())
    exported = symport.export(lambda ids: model(ids), ids := torch.arange(5))
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert model[1].training
    torch.testing.assert_close(exported(ids)[0], model.eval()(ids))
