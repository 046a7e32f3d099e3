import pytest
import torch
import torch.nn.functional as F
from support import (
    check,
    export,
    floats,
    op_types,
    row,
    run,
    stock_session,
    table,
    uniform,
)
from torch import nn

torch.manual_seed(0)
IMAGE = floats("n", 4, "h", "w")
TOKENS = floats("n", "t", 6)
CHANNELS = floats(4)


def trained(module):
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 2)
    return module


def functional_batch_norm(*tensors):
    return torch.ops.aten._native_batch_norm_legit_functional(*tensors, True, 0.1, 1e-5)


test_normalization = table(
    row("batch", trained(nn.BatchNorm2d(4)), IMAGE),
    row("batch_of_vectors", trained(nn.BatchNorm1d(4, affine=False)), floats("n", 4)),
    row("batch_statistics", trained(nn.BatchNorm2d(4, track_running_stats=False)), IMAGE),
    row("batch_functional", functional_batch_norm, IMAGE, *[CHANNELS] * 3, uniform(4)),
    row("instance", trained(nn.InstanceNorm2d(4, affine=True)), IMAGE),
    row("instance_tracked", trained(nn.InstanceNorm2d(4, track_running_stats=True)), IMAGE),
    row("group", trained(nn.GroupNorm(2, 4)), IMAGE),
    row("layer", trained(nn.LayerNorm(6)), TOKENS),
    row("layer_dynamic", lambda x: F.layer_norm(x, x.shape[1:]), TOKENS),
    row("native_layer", lambda x: torch.native_layer_norm(x, [6], None, None, 1e-3), TOKENS),
    row("rms", trained(nn.RMSNorm(6)), TOKENS),
    row("rms_without_weight", lambda x: F.rms_norm(x, [6], eps=0.1), TOKENS),
    row("weight_norm", lambda v, g: torch._weight_norm(v, g, 1), IMAGE, floats(1, 4, 1, 1)),
    row("local_response", lambda x: F.local_response_norm(x, 3, 0.5), IMAGE),
    row(
        "double_precision",
        trained(nn.Sequential(nn.BatchNorm1d(4), nn.GroupNorm(2, 4), nn.LayerNorm(3))).double(),
        floats("n", 4, 3, dtype=torch.float64),
        tolerance=1e-11,
    ),
)


def test_dropout_in_eval_mode_leaves_no_node():
    assert op_types(check(nn.Sequential(nn.Dropout(), nn.Dropout2d(), nn.ReLU()), IMAGE)) == [
        "Relu"
    ]


@pytest.mark.parametrize(
    "dropout", [F.dropout, F.dropout2d, F.alpha_dropout, F.feature_alpha_dropout]
)
def test_dropout_in_training_draws_on_each_run(dropout):
    session = stock_session(export(lambda x: dropout(x, 0.25, True), floats("n", 50, 1, 2)))
    ones = torch.ones(200, 50, 1, 2)
    (first,), (second,) = run(session, ones), run(session, ones)
    torch.testing.assert_close(first.unique(), dropout(ones, 0.25, True).unique())
    assert (first == first.min()).float().mean() == pytest.approx(0.25, abs=0.03)
    assert not torch.equal(first, second)
    whole_channels = dropout in (F.dropout2d, F.feature_alpha_dropout)
    assert torch.equal(first[..., 0], first[..., 1]) == whole_channels


def test_equal_elements_are_not_refused_for_the_noise_that_eager_makes_of_them():
    level = floats(2, 4, 1).map(lambda x: x * 3)
    proto = export(lambda x: F.group_norm(x, 4), level)
    (got,) = run(stock_session(proto), level.tensor({}))
    assert got.abs().max() < 1e-3


def test_batch_norm_passes_an_empty_vector_on():
    check(lambda x: F.batch_norm(x, x, x), floats(0))
