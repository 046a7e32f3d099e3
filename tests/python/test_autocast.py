"""Models that run under torch.autocast, or that otherwise pass through a 16-bit type."""

import pytest
import symport
import torch
from support import Fn, check, floats, op_types, tensors
from symport.testing import assert_exports
from torch import nn

STEPS, ROWS = floats("t", "n", 8), floats("n", 8)

# Autocast has no rule for these, and acts on their parts.
COMPOSITES = {
    "rnn": (lambda: nn.RNN(8, 4), STEPS),
    "gru": (lambda: nn.GRU(8, 4, 2, bidirectional=True), STEPS),
    "lstm_cell": (lambda: nn.LSTMCell(8, 4), ROWS),
    "gru_cell": (lambda: nn.GRUCell(8, 4), ROWS),
    "mixed_arguments": (lambda: nn.Sequential(nn.Linear(8, 8), nn.GRU(8, 4)), STEPS),
}


def autocast(layers):
    def forward(x):
        with torch.autocast("cpu"):
            return [y.float() for y in tensors(layers(x))]

    return Fn(forward, layers)


@pytest.mark.parametrize("name", COMPOSITES)
def test_composites(name):
    make, spec = COMPOSITES[name]
    check(autocast(make()), spec, tolerance=2e-2, custom_ops="forbid")


def test_a_recurrent_layer_stays_one_node():
    assert op_types(check(autocast(nn.GRU(8, 4)), STEPS, tolerance=2e-2)).count("GRU") == 1


def test_autocast_around_the_export():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.Linear(8, 4)).eval()
    x = torch.randn(3, 8)
    with torch.autocast("cpu"):
        exported = symport.export(model, x, verify="onnxruntime")
        wanted = model(x)
    assert wanted.dtype == torch.bfloat16
    torch.testing.assert_close(exported(x), (wanted,), rtol=2e-2, atol=2e-2)


def test_conformance_allows_for_the_types_inside_the_model():
    torch.manual_seed(0)
    assert_exports(autocast(nn.GRU(8, 4)), torch.randn(5, 2, 8))
    assert_exports(lambda x: (x.half().exp() * 3).float(), torch.randn(5, 8))
