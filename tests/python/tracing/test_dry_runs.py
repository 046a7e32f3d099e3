"""A trace leaves out large products, until their numbers could show."""

import functools
import io

import onnx
import pytest
import symport
import torch
from support import Fn, run, stock_session
from torch import nn

torch.manual_seed(0)
LAYER, X = nn.Linear(128, 128), torch.randn(16, 128)


def exported(function, x=X, layer=LAYER, **options):
    options |= {"verify": False, "input_names": ["in0"]}
    symport.export(Fn(function, layer), x, file := io.BytesIO(), **options)
    return stock_session(onnx.load_from_string(file.getvalue()))


@pytest.mark.parametrize(
    ("layer", "x"), [(LAYER, X), (nn.Conv2d(8, 16, 3, 2), torch.randn(2, 8, 33, 40))]
)
def test_a_large_layer_is_not_computed(layer, x):
    seen = []
    session = exported(lambda x: (seen.append(y := layer(x)), y.relu())[1], x, layer)
    assert len(seen) == 1 and not seen[0].any()
    torch.testing.assert_close(run(session, x)[0], layer(x).relu())


def another_rank(x):
    y = LAYER(x)
    return y if y.abs().max() > 0.1 else y.sum()


def through_a_buffer(x):
    kept = torch.zeros(16, 128)
    kept[0] = LAYER(x)[0]
    return kept if kept.any() else kept.sum()


def by_a_count(x):
    rows = (LAYER(x) > 0).nonzero()
    return rows if rows.size(0) > 0 else rows.sum()


def where_zeros_would_raise(x):
    return x[torch.div(1, (LAYER(x).abs().sum(1) > 0).long(), rounding_mode="floor")]


@pytest.mark.parametrize(
    "function", [another_rank, through_a_buffer, by_a_count, where_zeros_would_raise]
)
@pytest.mark.filterwarnings("ignore::symport.ExportWarning")
def test_the_example_decides_where_the_numbers_show(function):
    torch.testing.assert_close(run(exported(function), X)[0], function(X))


def test_state_that_zeros_would_leave_alone_is_noticed():
    class Running(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(128))

        def forward(self, x):
            self.total += LAYER(x).sum(0)
            return x + self.total

    with pytest.raises(symport.ExportError, match="total"):
        symport.export(Running(), X, verify=False)


def test_a_cache_outside_the_model_gets_true_numbers():
    table = functools.cache(lambda: LAYER(X))
    exported(lambda x: x + table())
    torch.testing.assert_close(table(), LAYER(X))
