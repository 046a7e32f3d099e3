"""Models that take a gradient in forward."""

import io

import pytest
import symport
import torch
import torch.nn.functional as F
from support import Fn, check, export, floats, row, run, stock_session, table
from torch import nn

IMAGE = floats("n", 4, "h", "w")
POINTS = floats("n", "t", 4)


def gradient(function):
    def forward(x):
        with torch.enable_grad():
            x = x.detach().requires_grad_()
            return torch.autograd.grad(function(x).square().sum(), x)[0]

    return Fn(forward, *([function] if isinstance(function, nn.Module) else []))


def layers(*modules):
    return gradient(nn.Sequential(*modules))


torch.manual_seed(0)
LINEAR = nn.Linear(4, 4)
BILINEAR, LSTM = nn.Bilinear(4, 4, 2), nn.LSTM(4, 3)
ATTENTION = nn.MultiheadAttention(4, 2, batch_first=True).eval()


def second_order(x):
    with torch.enable_grad():
        x = x.clone().requires_grad_()
        (first,) = torch.autograd.grad(F.silu(LINEAR(x)).sum(), x, create_graph=True)
        return torch.autograd.grad(first.square().sum(), x)[0]


def by_backward(x):
    with torch.enable_grad():
        x = x.clone().requires_grad_()
        LINEAR(x).sin().mean().backward()
        return x.grad


def distances(p):
    return gradient(lambda x: torch.cdist(x, x.detach().flip(1)[:, 1:], p).sum(2))


def case(name, model, spec):
    return row(name, model, spec, opsets=[20], tolerance=1e-3)


test_gradients = table(
    case("dense", layers(nn.Linear(4, 5), nn.GELU(), nn.LayerNorm(5), nn.Linear(5, 1)), POINTS),
    case("convolution", layers(nn.Conv2d(4, 3, 3, 2), nn.BatchNorm2d(3), nn.ReLU()), IMAGE),
    case("pooling", layers(nn.MaxPool2d(2), nn.Upsample(scale_factor=2)), IMAGE),
    case("attention", gradient(lambda x: ATTENTION(x, x, x)[0]), POINTS),
    case("pairs", gradient(lambda x: (x[:, :, None] - x[:, None] + 1).norm(dim=-1)), POINTS),
    case("indexing", gradient(lambda x: torch.cat([x[:, 1:], x[:, [0, 0]]], 1).mean(1)), POINTS),
    case("bilinear", gradient(lambda x: BILINEAR(x, x.tanh())), floats("n", 4)),
    case("lstm", gradient(lambda x: LSTM(x)[0]), floats(3, "n", 4)),
    case("gru", layers(nn.GRUCell(4, 3), nn.Tanh()), floats("n", 4)),
    case("in_place", gradient(lambda x: F.silu((x + 1).mul_(x), inplace=True).sin_()), POINTS),
    case("in_a_view", gradient(lambda x: (x * 2)[:, 1:].pow_(2).cumsum(1)), POINTS),
    *(case(f"cdist_{p}", distances(p), POINTS) for p in (0.5, 1, 2, 3, torch.inf)),
    case("second_order", Fn(second_order, LINEAR), POINTS),
    case("backward", Fn(by_backward, LINEAR), POINTS),
    case("func_grad", Fn(torch.func.grad(lambda x: LINEAR(x).tanh().sum()), LINEAR), POINTS),
    case("vmap", Fn(torch.vmap(lambda x: LINEAR(x).outer(x)), LINEAR), floats("n", 4)),
    case("jacobians", Fn(torch.vmap(torch.func.jacrev(lambda x: LINEAR(x).tanh())), LINEAR),
         floats("n", 4)),
)  # fmt: skip


@pytest.mark.parametrize("asks_itself", [True, False])
def test_forward_may_count_on_gradients_being_enabled(asks_itself):
    def force(x):
        if asks_itself:
            x.requires_grad_()
        return -torch.autograd.grad(LINEAR(x).tanh().sum(), x, create_graph=True)[0]

    spec = POINTS.map(lambda x: x.requires_grad_(not asks_itself))
    session = stock_session(export(Fn(force, LINEAR), spec, custom_ops="forbid"))
    x = torch.randn(4, 9, 4)
    torch.testing.assert_close(run(session, x)[0], force(x.clone().requires_grad_()))


def test_the_models_own_gradients_stay_as_they_were():
    LINEAR.weight.grad, LINEAR.bias.grad = torch.ones(4, 4), None
    symport.export(Fn(by_backward, LINEAR), torch.randn(2, 4), io.BytesIO())
    assert LINEAR.weight.grad.eq(1).all()
    assert LINEAR.bias.grad is None


def test_a_gradient_that_cannot_be_taken_raises_as_in_pytorch():
    with pytest.raises(RuntimeError, match="does not require grad"):
        check(lambda x: torch.autograd.grad(x.sum(), x), POINTS)
